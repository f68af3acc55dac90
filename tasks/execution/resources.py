"""Limits heavy steps, across all runs, to this machine's cores and memory, and releases memory between steps."""

import ctypes
import gc
import logging
import os
import platform
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import ceil

import psutil
from filelock import FileLock, Timeout

from ...data_contracts.paths import get_home_directory
from ...models import hardware

logger = logging.getLogger(__name__)

# Peak memory of GPT-2 training, the maximum of any step on a CPU.
_MAX_STEP_MEMORY_BYTES = 8 * 2**30


def compute_core_reservation(core_count: int, thread_count: int, memory_bytes: int) -> int:
    """Return the number of cores that a step reserves: `thread_count`, or more if memory is the tighter limit."""
    return min(core_count, max(thread_count, ceil(core_count * _MAX_STEP_MEMORY_BYTES / memory_bytes)))


@contextmanager
def acquire_cores(label: str) -> Iterator[None]:
    """Block until the step's cores are reserved. Each is a file lock, which the OS releases if the run is killed."""
    lock_directory, core_count = get_home_directory() / "cores" / socket.gethostname(), hardware.get_core_count()
    lock_directory.mkdir(parents=True, exist_ok=True)
    memory_bytes = min([psutil.virtual_memory().total, *hardware.read_memory_limits()])
    required_count = compute_core_reservation(core_count, hardware.get_thread_count(), memory_bytes)
    # Reserve all cores if runs share a GPU, because concurrent steps would exhaust its memory.
    if hardware.get_device() == "cuda" and "CUDA_VISIBLE_DEVICES" not in os.environ:
        required_count = core_count
    locks = [FileLock(lock_directory / str(core)) for core in range(core_count)]
    admission_lock, is_logged = FileLock(lock_directory / "gate"), False
    with ExitStack() as core_stack:
        # Only the holder of `admission_lock` acquires cores, so two steps cannot deadlock on partial reservations.
        with ExitStack() as admission_stack:
            while sum(lock.is_locked for lock in locks) < required_count:
                with suppress(Timeout):
                    admission_stack.enter_context(admission_lock.acquire(blocking=False))
                for lock in locks if admission_lock.is_locked else ():
                    if not lock.is_locked and sum(core_lock.is_locked for core_lock in locks) < required_count:
                        with suppress(Timeout):
                            core_stack.enter_context(lock.acquire(blocking=False))
                if sum(lock.is_locked for lock in locks) < required_count:
                    if not is_logged:
                        logger.info("queued   %s, until another run's step has finished", label)
                    is_logged = True
                    time.sleep(0.25)
        yield


def release_memory() -> None:
    """Return a finished step's memory to the OS, so that a flow's peak memory is that of its largest step.

    Training disables glibc's malloc trimming, and a model's hooks and optimizer form reference cycles.
    """
    if "torch" in sys.modules:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
