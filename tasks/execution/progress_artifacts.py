"""Publishes a step's progress as a Prefect progress artifact."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from ...models import progress

_UPDATE_INTERVAL_SECONDS = 5


@contextmanager
def publish_progress(label: str) -> Iterator[None]:
    """Publish progress updates for `label`, starting after `_UPDATE_INTERVAL_SECONDS`, so short steps have none."""
    artifact_id: UUID | None = None
    next_update_time = time.monotonic() + _UPDATE_INTERVAL_SECONDS

    def update_progress(description: str, fraction: float) -> None:
        nonlocal artifact_id, next_update_time
        if time.monotonic() >= next_update_time:
            next_update_time = float("inf")
            # An unreachable server must not abort training. After one failure, no further update is sent.
            with suppress(Exception):
                if artifact_id:
                    update_progress_artifact(artifact_id, 100 * fraction, f"{label}: {description}", _sync=True)  # type: ignore[call-arg]
                else:
                    artifact_id = create_progress_artifact(
                        100 * fraction, description=f"{label}: {description}", _sync=True
                    )  # type: ignore[call-arg,assignment]
                next_update_time = time.monotonic() + _UPDATE_INTERVAL_SECONDS

    token = progress.progress_callback.set(update_progress)
    try:
        yield
    finally:
        progress.progress_callback.reset(token)
    if artifact_id and next_update_time < float("inf"):
        next_update_time = 0
        update_progress("done", 1)
