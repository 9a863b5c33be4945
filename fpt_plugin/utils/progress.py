"""Progress bars. Every bar in the package comes from :func:`create_progress_bar`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar:20}| {n}/{total_fmt}, {remaining} left{postfix}"
# The minimum time between updates, in seconds.
TERMINAL_INTERVAL = 0.5
LOG_INTERVAL = 30
# A loop that ends sooner, in seconds, prints nothing.
TRACKING_DELAY = 2


class ProgressBar(tqdm):
    """A tqdm bar whose rate and remaining time omit ``excluded_seconds`` of the elapsed time."""

    excluded_seconds = 0.0

    @property
    def format_dict(self) -> dict[str, Any]:
        """The values that tqdm formats."""
        values = super().format_dict
        return values | dict(elapsed=max(values["elapsed"] - self.excluded_seconds, 0))


class _LineProgressBar(ProgressBar):
    """Prints each update as a complete line, without carriage returns or escape sequences."""

    disable: bool

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        self.fp.write(f"{self}\n")
        return True

    def clear(self, nolock: bool = False) -> None:
        """Do nothing: a log has no line to erase."""

    def close(self) -> None:
        # tqdm's own method ends with a newline or a carriage return.
        if not self.disable:
            if self.last_print_t >= self.start_t + self.delay:
                self.display()
            self.disable = True
            self._decr_instances(self)


def create_progress_bar(description: str, total: int | None, **tqdm_options: Any) -> ProgressBar:
    """Return a tqdm bar on stderr. In a pipe or a file, it prints a line every 30 seconds.

    Args:
        description: The text before the bar.
        total: The number of steps.
        **tqdm_options: Other arguments of ``tqdm``, such as ``initial`` and ``disable``.
    """
    is_terminal = sys.stderr.isatty()
    interval = TERMINAL_INTERVAL if is_terminal else LOG_INTERVAL
    # Without smoothing, the remaining time includes pauses, such as those for validation.
    defaults = dict(bar_format=BAR_FORMAT, smoothing=0, miniters=1, mininterval=interval)
    bar_class = ProgressBar if is_terminal else _LineProgressBar
    return bar_class(desc=description, total=total, file=sys.stderr, **defaults | tqdm_options)


def track_progress(
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Yield ``items``, with a progress bar if that takes more than two seconds.

    Args:
        items: Any iterable.
        description: The text before the bar.
        total: The number of items. The default is ``len(items)``.
    """
    yield from create_progress_bar(description, total, iterable=items, delay=TRACKING_DELAY)
