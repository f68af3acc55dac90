"""Defines steps: functions that write one artifact and run as Prefect tasks, with the store as their cache."""

import errno
import inspect
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate

from prefect import Task
from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext
from pydantic_core import from_json, to_jsonable_python

from ...data_contracts.artifacts import Artifact, CacheKeyInputs, Source, Workspace
from ...data_contracts.errors import RehearError
from ...models import hardware
from ..store.artifact_store import Store, compute_cache_key
from ..store.code_digest import compute_code_digest
from .data_parallel import run_in_processes
from .progress_artifacts import publish_progress
from .ray_cluster import is_on_cluster, submit_task
from .resources import acquire_cores, release_memory

logger = logging.getLogger(__name__)

# Some libraries report these errors only as message text, without the errno.
_DISK_FULL_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_SUBMISSION_LOCKS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class Step[**P]:
    """Decorates a function as a cached step. Calling the step runs a Prefect task and returns its `Artifact`.

    Args:
        function: Takes a `Workspace`, followed by `Artifact`s, `Source`s and JSON-serializable settings.
        name: The step name in cache keys, labels and pins. Defaults to the name of `function`.
    """

    is_heavy = is_training = False

    def __init__(self, function: Callable[Concatenate[Workspace, P], None], name: str | None = None) -> None:
        self.function: Callable[..., None] = function
        self.name = name or function.__name__
        self.__doc__, self.__module__ = function.__doc__, function.__module__

    @classmethod
    def with_name[**Q](cls, name: str) -> Callable[[Callable[Concatenate[Workspace, Q], None]], Step[Q]]:
        """Return a decorator for a step whose `name` differs from the name of its function."""
        return partial(cls, name=name)  # type: ignore[return-value]

    def __reduce__(self) -> str:
        """Pickle by reference: another process resolves the step as a module attribute."""
        return self.function.__name__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Artifact:
        return self.run(self.name, *args, **kwargs)

    def run(self, label: str, /, *args: P.args, **kwargs: P.kwargs) -> Artifact:
        """Run the step, or reuse its cached artifact.

        Args:
            label: The name of this task run in logs and in the Prefect UI.
            *args: The positional arguments of the function, without the workspace.
            **kwargs: The keyword arguments of the function.

        Returns:
            A reference to the artifact in the store.

        Raises:
            RehearError: The store's disk is full.
            TypeError: An argument is a set, which has no stable cache key.
        """
        bound = inspect.signature(self.function).bind(None, *args, **kwargs)
        bound.apply_defaults()
        arguments = dict(list(bound.arguments.items())[1:])
        key_inputs, store = self.build_cache_key_inputs(arguments), Store()
        key, is_remote = compute_cache_key(key_inputs), is_on_cluster()

        # Prefect derives its dependency graph from the task's arguments.
        def run_task(**_: Any) -> Artifact:
            return self._build_artifact(label, key_inputs, arguments, reserve_cores=not is_remote)

        task = Task(
            run_task,
            name=self.name,
            description=self.__doc__,
            task_run_name=lambda: label,
            cache_policy=StorePolicy(key=key),
            persist_result=True,
            result_serializer="json",
            result_storage=store.ensure_directory("receipts"),
        )
        # Rows that share a step block on this lock, instead of each occupying a Ray worker.
        with _SUBMISSION_LOCKS[key] if is_remote else nullcontext():
            is_cached = store.touch_artifact(key) is not None
            if is_cached:
                logger.info("cached   %s", label)
            elif store.get_artifact_path(key).exists():
                logger.info("running  %s, since its artifact is corrupt", label)
            else:
                logger.info("running  %s%s", label, ", which was interrupted" if store.is_unfinished(key) else "")
            artifact: Artifact = (
                submit_task(task, arguments, is_heavy=self.is_heavy, is_training=self.is_training)
                if is_remote and not is_cached
                else task(**arguments)
            )
        return artifact

    def _build_artifact(
        self, label: str, key_inputs: CacheKeyInputs, arguments: dict[str, Any], *, reserve_cores: bool
    ) -> Artifact:
        def compute_artifact(workspace: Workspace) -> None:
            with publish_progress(label):
                if self.is_training and hardware.get_process_count() > 1:
                    run_in_processes(self._call_function, workspace, arguments, hardware.get_process_count())
                else:
                    self._call_function(workspace, **arguments)
            release_memory()

        store = Store()
        try:
            return store.build_artifact(
                key_inputs,
                compute_artifact,
                partial(acquire_cores, label) if self.is_heavy and reserve_cores else nullcontext,
            ).artifact
        except Exception as error:
            if cause := next((text for text in _DISK_FULL_MESSAGES if text in str(error)), None):
                hint = "Free disk space, for example with rehear store gc, and rerun: finished steps are cached"
                raise RehearError(f"{label}: insufficient disk space in {store.root} ({cause}). {hint}") from error
            raise

    def _call_function(self, workspace: Workspace, **arguments: Any) -> None:
        self.function(workspace, **arguments)

    def build_cache_key_inputs(self, arguments: Mapping[str, Any]) -> CacheKeyInputs:
        inputs: dict[str, str] = {}

        def serialize_argument(value: Any, name: str) -> Any:
            """Return `value` as JSON data, with the digest of each `Artifact` or `Source` moved to `inputs`."""
            if isinstance(value, Artifact | Source):
                inputs[name] = value.digest
                return None
            if isinstance(value, Mapping):
                return {str(key): serialize_argument(item, f"{name}.{key}") for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [serialize_argument(item, f"{name}.{index}") for index, item in enumerate(value)]
            if isinstance(value, set | frozenset):
                raise TypeError(f"{self.name}: {name} is a set, whose order differs between processes")
            return to_jsonable_python(value)

        config = {name: serialize_argument(value, name) for name, value in arguments.items()}
        config = {name: value for name, value in config.items() if name not in inputs}
        return CacheKeyInputs(step=self.name, config=config, inputs=inputs, code=compute_code_digest(self.function))


class HeavyStep[**P](Step[P]):
    """Decorates a step that runs a model and therefore waits for a reservation of CPU cores."""

    is_heavy = True


class TrainingStep[**P](HeavyStep[P]):
    """Decorates a step that trains a model. It requests GPUs on a cluster and may run in several processes."""

    is_training = True


@dataclass
class StorePolicy(CachePolicy):
    """Synchronizes Prefect's cache with the store.

    Prefect reports a task as Cached if a result record exists under the key, so the record is deleted whenever it does
    not match a valid artifact.
    """

    key: str = ""

    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **kwargs: Any
    ) -> str:
        store = Store()
        manifest, record_path = store.touch_artifact(self.key), store.ensure_directory("receipts") / self.key
        try:
            is_valid = manifest is not None and manifest.digest in str(from_json(record_path.read_bytes()))
        except FileNotFoundError, ValueError:
            is_valid = False
        if not is_valid:
            record_path.unlink(missing_ok=True)
        return self.key
