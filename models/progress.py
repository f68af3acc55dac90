"""Creates progress bars that show the estimated remaining time."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from threading import RLock
from typing import Any

from tqdm import tqdm

# The default lock is a named semaphore, which starts a resource tracker process that warns if a run is killed.
tqdm.set_lock(RLock())

progress_callback: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress_callback", default=None)
"""The callback receives a bar's description and its completed fraction on every update."""


class _CallbackProgressBar(tqdm):  # type: ignore[type-arg]
    def update(self, n: Any = 1) -> bool | None:
        is_displayed = super().update(n)
        if (callback := progress_callback.get()) and self.total and not self.disable:
            callback(self.desc, min(1, self.n / self.total))
        return is_displayed


def create_progress_bar(description: str, total: int | None, unit: str, initial_count: int = 0) -> "tqdm[Any]":
    # Refresh less often if stderr is not a terminal, because each refresh adds a line to the log file.
    interval_seconds = 0.2 if sys.stderr.isatty() else 30
    return _CallbackProgressBar(
        desc=description,
        total=total,
        initial=initial_count,
        unit=f" {unit}",
        mininterval=interval_seconds,
        maxinterval=interval_seconds * 2,
        delay=min(interval_seconds, 10),
        smoothing=0.05,
        leave=False,
        disable=os.environ.get("RANK", "0") != "0",
    )
