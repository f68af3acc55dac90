"""Detects the device, precision and resource limits. It imports torch only if a GPU driver is installed."""

import ctypes
import os
import platform
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path
from typing import Literal

from ..data_contracts.config.training import Precision
from ..data_contracts.errors import RehearError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
# libgomp's default of 300,000 spins lasts milliseconds, and is spent at every barrier if two threads share a core.
_OPENMP_SPIN_COUNT = 1000


@cache
def get_device() -> str:
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@cache
def detect_precision() -> Precision:
    """Return bfloat16 if the device supports it natively, else float32. T5 overflows in float16, so it is unused."""
    if get_device() == "cuda":
        import torch

        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        cpuinfo = Path("/proc/cpuinfo")
        has_bfloat16 = cpuinfo.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpuinfo.read_text().split())
    return "bfloat16" if has_bfloat16 else "float32"


def resolve_precision(requested: Precision | Literal["auto"]) -> Precision:
    return detect_precision() if requested == "auto" else requested


def get_core_count() -> int:
    """Return the number of usable cores: the CPU affinity's size, or a lower cgroup CPU quota, rounded up."""
    quotas = _read_cgroup_values("cpu", v1_files=["cpu.cfs_quota_us", "cpu.cfs_period_us"], v2_file="cpu.max")
    return min([_get_affinity_size(), *(ceil(quota / period) for quota, period in quotas)])


def read_memory_limits() -> list[int]:
    """Return the memory limits, in bytes, of this process's cgroup and of its ancestors."""
    limits = _read_cgroup_values("memory", v1_files=["memory.limit_in_bytes"], v2_file="memory.max")
    return [limit for (limit,) in limits]


def _get_affinity_size() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _read_cgroup_values(controller: str, v1_files: list[str], v2_file: str) -> Iterator[list[int]]:
    """Yield the integers in a limit's files, for this process's cgroup and each ancestor that sets the limit."""
    memberships = []
    with suppress(OSError):
        memberships = os.fsdecode(_CGROUP_MEMBERSHIP_PATH.read_bytes()).splitlines()
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount, names = (_CGROUP_ROOT / controller, v1_files) if controllers else (_CGROUP_ROOT, [v2_file])
        # A container may have its own cgroup mounted as the root. Then only that ancestor's directory exists.
        for path in (relative_path := Path(group.lstrip("/")), *relative_path.parents):
            with suppress(OSError):
                fields = [field for name in names for field in (mount / path / name).read_text().split()]
                if fields and all(map(str.isdecimal, fields)):  # `max` and -1 mean unlimited
                    yield list(map(int, fields))


def configure_openmp() -> None:
    """Limit OpenMP's threads to the CPU quota and shorten their spin-wait, unless the environment sets either."""
    torch = sys.modules.get("torch")
    if not os.environ.get("OMP_NUM_THREADS") and (core_count := get_core_count()) < _get_affinity_size():
        os.environ["OMP_NUM_THREADS"] = str(core_count)
        if torch:
            torch.set_num_threads(min(core_count, torch.get_num_threads()))
    if not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys():
        os.environ["GOMP_SPINCOUNT"] = str(_OPENMP_SPIN_COUNT)
        if torch and sys.platform == "linux":
            threading.Thread(target=_hold_idle_openmp_team, daemon=True).start()


def _hold_idle_openmp_team() -> None:
    """Shorten the spin-wait of a libgomp that has already read its environment, and that has no API to change it.

    libgomp spins only 100 times while it has more threads than there are CPUs. The team sleeps until this thread exits.
    """
    with suppress(OSError):  # torch was built with another OpenMP runtime
        libgomp = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
        libgomp.GOMP_parallel(libgomp.omp_get_thread_num, None, _get_affinity_size() + 1, 0)
        threading.Event().wait()


def get_thread_count() -> int:
    return _read_positive_int_variable("OMP_NUM_THREADS", get_core_count())


def get_process_count() -> int:
    """Return the number of data-parallel training processes, one per GPU in use."""
    return _read_positive_int_variable("REHEAR_PROCESSES", 1)


def get_checkpoint_interval_seconds() -> int:
    return _read_positive_int_variable("REHEAR_CHECKPOINT_SECONDS", 300)


def _read_positive_int_variable(variable_name: str, default: int) -> int:
    value = os.environ.get(variable_name, "").partition(",")[0].strip() or str(default)
    if not value.isdecimal() or not int(value):
        raise RehearError(f"{variable_name} must be a positive integer, got '{value}'")
    return int(value)


def disable_malloc_trimming() -> None:
    """Make glibc reuse large freed blocks. By default it unmaps them, so each step page-faults its tensors again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
