import re
import sys

import pytest

from fpt_plugin.utils import progress
from fpt_plugin.utils.progress import create_progress_bar, track_progress


def test_a_log_gets_only_complete_lines(capsys):
    with create_progress_bar("Outer", 2, mininterval=0) as outer:
        for _ in create_progress_bar("Inner", 2, iterable=range(2), mininterval=0):
            outer.update()
            outer.write("record", sys.stderr)
    *lines, remainder = capsys.readouterr().err.split("\n")
    assert remainder == "" and lines.count("record") == 2 and lines[-1].startswith("Outer 100%")
    for line in lines:
        assert re.fullmatch(r"record|(Outer|Inner) +\d+%\|.{20}\| \d/2, \S+ left", line)


def test_a_terminal_gets_one_updated_line(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(create_progress_bar("Reading", 3, iterable=range(3), mininterval=0))
    output = capsys.readouterr().err
    assert output.count("\n") == 1 and output.count("\r") > 3


@pytest.mark.parametrize("excluded_seconds, expected", [(0, "15:00 left"), (90, "01:30 left")])
def test_the_remaining_time_omits_the_excluded_seconds(excluded_seconds, expected):
    with create_progress_bar("Training", 10) as bar:
        bar.update()
        bar._time = lambda: bar.start_t + 100.001
        bar.excluded_seconds = excluded_seconds
        assert str(bar).endswith(expected)


@pytest.mark.parametrize("delay, is_shown", [(3600, False), (0, True)])
def test_only_a_slow_loop_is_shown(capsys, monkeypatch, delay, is_shown):
    monkeypatch.setattr(progress, "TRACKING_DELAY", delay)
    assert list(track_progress("abc", "Reading")) == ["a", "b", "c"]
    output = capsys.readouterr().err
    assert ("3/3" in output) if is_shown else output == ""
