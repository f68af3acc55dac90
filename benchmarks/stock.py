"""Provides the baseline trainer arguments and the process isolation that the training benchmarks share."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from rehear.models import hardware


def get_trainer_arguments(batch_size: int) -> dict[str, Any]:
    """Return the arguments for one epoch of `transformers.Trainer`, with its performance options enabled."""
    return {
        "num_train_epochs": 1,
        "per_device_train_batch_size": batch_size,
        "train_sampling_strategy": "group_by_length",
        "bf16": hardware.detect_precision() == "bfloat16",
        "use_cpu": hardware.get_device() == "cpu",
        "optim": "adamw_torch_fused",
        "save_strategy": "no",
        "disable_tqdm": True,
    }


def run_in_subprocess(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function` in a new process, because rehear's trainer changes the process-wide malloc settings."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as executor:
        return executor.submit(function, *args, **kwargs).result()
