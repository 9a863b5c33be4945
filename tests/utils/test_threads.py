import threading

import pytest

from fpt_plugin.utils.threads import QUEUE_SIZE, prefetch, run_in_background


def test_prefetch_runs_ahead_by_a_bounded_number_of_items():
    produced = []
    is_ahead = threading.Event()

    def produce_items():
        for index in range(100):
            produced.append(index)
            if index == QUEUE_SIZE:
                is_ahead.set()
            yield index

    items = prefetch(produce_items())
    assert next(items) == 0 and is_ahead.wait(10)
    items.close()
    assert len(produced) == QUEUE_SIZE + 1


def test_prefetch_raises_an_error_at_its_position():
    items = prefetch(1 / x for x in (1, 2, 0, 4))
    assert [next(items), next(items)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(items)


@pytest.mark.parametrize("call_count", [1, 10])
def test_background_calls_run_in_order_and_their_errors_are_raised(call_count):
    calls = []
    with run_in_background() as submit:
        for index in range(call_count):
            submit(calls.append, index)
    assert calls == list(range(call_count))
    with pytest.raises(ZeroDivisionError), run_in_background() as submit:
        for index in range(call_count):
            submit(divmod, 1, index)
