"""Runs steps on Ray if REHEAR_RAY is set. Scheduling is delegated to Ray."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from importlib.util import find_spec
from typing import Any

from prefect import Task
from prefect.context import FlowRunContext
from prefect.task_runners import TaskRunner

from ...data_contracts.errors import RehearError
from ...data_contracts.paths import get_home_directory, get_store_directory
from ...models import hardware

_MAX_THREAD_COUNT = 64


def create_task_runner() -> TaskRunner[Any] | None:
    """Return the task runner for a flow decorator. REHEAR_RAY is `local` or a cluster address."""
    if not (address := os.environ.get("REHEAR_RAY")):
        return None
    if not find_spec("prefect_ray"):
        raise RehearError("REHEAR_RAY requires the ray extra: in rehear's source directory, run pip install '.[ray]'")
    worker_variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("REHEAR_", "HF_HUB_")) and name not in ("REHEAR_RAY", "REHEAR_PASSWORD")
    }
    worker_variables |= {
        "REHEAR_STORE": str(get_store_directory()),
        "REHEAR_HOME": str(get_home_directory()),
        "OMP_NUM_THREADS": str(hardware.get_thread_count()),
    }
    options: dict[str, Any] = {
        "runtime_env": {"env_vars": worker_variables},
        "logging_level": "ERROR",
        "log_to_driver": False,
    }
    if address == "local":
        # Ray's ports allow arbitrary code execution. These variables bind them to loopback and require a token.
        security_variables = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        os.environ.update({name: value for name, value in security_variables.items() if name not in os.environ})
        options |= {"include_dashboard": False, "num_cpus": hardware.get_core_count()}
    from prefect_ray import RayTaskRunner  # Ray reads these variables at import time

    runner: TaskRunner[Any] = RayTaskRunner(address, options)
    return runner


def is_on_cluster() -> bool:
    context = FlowRunContext.get()
    return bool(context) and type(context and context.task_runner).__name__ == "RayTaskRunner"


def submit_task[R](task: Task[Any, R], arguments: Mapping[str, Any], *, is_heavy: bool, is_training: bool) -> R:
    """Run `task` on Ray, with a CPU per thread if `is_heavy` and an available GPU per process if `is_training`."""
    import ray
    from prefect_ray.context import remote_options

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpu_count, gpu_count = (max(node.get(resource, 0) for node in nodes) for resource in ("CPU", "GPU"))
    requested = {
        "num_cpus": min(hardware.get_thread_count() if is_heavy else 1, cpu_count),
        "num_gpus": min(hardware.get_process_count(), gpu_count) if is_training else 0,
    }
    with remote_options(**requested, scheduling_strategy="SPREAD"):
        result: R = task.submit(**arguments).result()
    return result


def map_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `function` over `items`: sequentially without Ray, or with one thread per item that waits for Ray tasks."""
    if not is_on_cluster():
        return list(map(function, items))
    executor = ThreadPoolExecutor(_MAX_THREAD_COUNT)
    try:
        return [future.result() for future in [executor.submit(copy_context().run, function, item) for item in items]]
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
