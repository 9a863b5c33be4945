"""The progress bar of training and evaluation."""

import logging
import sys
from collections import deque
from contextlib import ExitStack
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from ...utils.progress import create_progress_bar
from ...utils.quiet import suppress_output
from ..metrics import format_metrics
from .feature_cache import FILL_SECONDS_KEY

# The number of iterations over which the displayed loss is averaged.
LOSS_WINDOW = 20
FILLING_STATUS = "plus filling the feature cache"


class _WarningHandler(logging.Handler):
    """Prints log records above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        # Users cannot act on mmengine's warnings about its own deprecations.
        if "deprecated" not in (message := record.getMessage()):
            tqdm.write(message, sys.stderr)


class ProgressBarHook(Hook):
    """Shows a progress bar with the loss and the latest validation metrics.

    Use it as a context manager around the run. In a terminal, the bar and the warnings then
    replace the log, which is still written to the work directory. A pipe or a file gets both.

    Args:
        description: The text before the bar. The default is ``Training`` or ``Evaluating``.
        quiet: Whether to hide the log and its warnings, wherever the output goes.
    """

    priority = "LOWEST"

    def __init__(self, description: str | None = None, quiet: bool = False) -> None:
        self.description = description
        self.quiet = quiet
        self.bar: Any = None
        self.status: dict[str, str] = {}
        self.recent_fill_seconds = deque([0.0], maxlen=LOSS_WINDOW)
        self.is_log_hidden = False
        self.exit_stack = ExitStack()

    def __enter__(self) -> "ProgressBarHook":
        self.is_log_hidden = self.quiet or (sys.stdout.isatty() and sys.stderr.isatty())
        if self.is_log_hidden:
            self.exit_stack.enter_context(suppress_output())
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()
        self.exit_stack.close()

    def _open_bar(self, default_description: str, initial: int, total: int) -> None:
        self._close_bar()
        self.status = {}
        description = self.description or default_description
        self.bar = create_progress_bar(
            description, total, initial=initial, disable=not is_main_process()
        )

    def _close_bar(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def _update_bar(self, increment: int, **status: str) -> None:
        self.status |= status
        self.bar.set_postfix_str(", ".join(filter(None, self.status.values())), refresh=False)
        self.bar.update(increment)

    def before_run(self, runner: Runner) -> None:
        if self.is_log_hidden and not self.quiet and is_main_process():
            runner.logger.addHandler(handler := _WarningHandler(logging.WARNING))
            self.exit_stack.callback(runner.logger.removeHandler, handler)

    def before_train(self, runner: Runner) -> None:
        self._open_bar("Training", runner.iter, runner.max_iters)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        loss = runner.message_hub.get_scalar("train/loss").mean(LOSS_WINDOW)
        # The first steps fill the cache, and at their rate a run would seem to take hours.
        fill_seconds = runner.message_hub.get_info(FILL_SECONDS_KEY, 0.0)
        self.bar.excluded_seconds = fill_seconds
        self.recent_fill_seconds.append(fill_seconds)
        is_filling = fill_seconds > self.recent_fill_seconds[0] and runner.iter + 1 < self.bar.total
        self._update_bar(1, cache=FILLING_STATUS if is_filling else "", loss=f"loss {loss:.3g}")

    def after_val_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        self._update_bar(0, val=f"validating {batch_idx + 1}/{len(runner.val_dataloader)}")
        if self.is_log_hidden and sys.stderr.isatty():
            self.bar.refresh()

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self._update_bar(0, val=format_metrics(metrics or {}))

    def before_test(self, runner: Runner) -> None:
        self._open_bar("Evaluating", 0, len(runner.test_dataloader))

    def after_test_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._update_bar(1)
