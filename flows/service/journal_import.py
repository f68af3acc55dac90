"""Imports run journals into Prefect's database, in the server's process.

It uses Prefect's database functions, because the REST API would replace the ids and timestamps of the runs.
"""

# mypy cannot resolve the return type of Prefect's `db_injector` decorator.
# mypy: disable-error-code="attr-defined"

import asyncio
import json
import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import Any
from uuid import UUID

from fastapi import APIRouter, FastAPI
from filelock import FileLock, Timeout
from prefect.server import models
from prefect.server.database import provide_database_interface
from prefect.server.events.schemas.events import ReceivedEvent
from prefect.server.schemas import actions, core, states
from prefect.server.services.task_run_recorder import record_bulk_task_run_events
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncSession

from ...data_contracts.atomic_files import atomic_write
from .run_journal import LOCK_FILE, RECORDS_FILE, get_journal_root

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 2
_EVENT_BATCH_SIZE = 200  # SQLite limits the number of parameters in a statement
_IMPORTED_COUNT_FILE = "imported-count"

type _Record = tuple[str, Any]


def create_import_router() -> APIRouter:
    """Return a router whose lifespan imports journals, including those of commands that are still running."""

    @asynccontextmanager
    async def run_import_task(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(_poll_journals())
        yield
        task.cancel()
        await asyncio.wait([task])

    return APIRouter(lifespan=run_import_task)


async def _poll_journals() -> None:
    while True:
        for path in sorted(get_journal_root().glob(f"*/{RECORDS_FILE}")):
            with suppress(OperationalError, OSError):  # a locked database or a full disk: the next poll retries
                await _import_journal(path.parent)
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


async def _import_journal(directory: Path) -> None:
    """Import the new records. If the command has exited, mark its unfinished runs as crashed and delete the journal."""
    has_exited, count_path, records = False, directory / _IMPORTED_COUNT_FILE, list[_Record]()
    with suppress(Timeout), FileLock(directory / LOCK_FILE).acquire(blocking=False):
        has_exited = True
    for line in (directory / RECORDS_FILE).read_bytes().splitlines():
        with suppress(ValueError):  # a write in progress, a kill or a full disk leaves a partial line
            records.append(json.loads(line))
    new_records = records[int(count_path.read_text()) if count_path.exists() else 0 :]
    imports = [(_import_resources, new_records), (_import_task_run_events, new_records)] if new_records else []
    if has_exited:
        last_write_time = datetime.fromtimestamp((directory / RECORDS_FILE).stat().st_mtime, UTC)
        exits = [("exits", (value["run"]["id"], last_write_time)) for kind, value in records if kind == "flow_runs"]
        imports.append((_import_resources, exits))
    for import_records, batch in imports:
        try:
            await import_records(batch)
        except OperationalError:
            raise
        except Exception:  # the run was deleted in the UI, or an interrupted import has committed this batch
            logger.exception("skipped %d records of %s", len(batch), directory)
    if has_exited:
        shutil.rmtree(directory)
    elif new_records:
        with atomic_write(count_path) as temporary_path:
            temporary_path.write_text(str(len(records)))


async def _import_task_run_events(records: list[_Record]) -> None:
    events = (ReceivedEvent(**value) for kind, value in records if kind == "task_run_events")
    for batch in batched(events, _EVENT_BATCH_SIZE, strict=False):
        await record_bulk_task_run_events(list(batch))


async def _import_resources(records: list[_Record]) -> None:
    async with provide_database_interface().session_context(begin_transaction=True, with_for_update=True) as session:
        for kind, value in records:
            await _import_resource(session, kind, value)


async def _import_resource(session: AsyncSession, kind: str, value: Any) -> None:
    match kind:
        case "flow_runs":
            flow = await models.flows.create_flow(session, core.Flow(name=value["flow"]))
            await models.flow_runs.create_flow_run(session, core.FlowRun(**value["run"] | {"flow_id": flow.id}))
        case "flow_run_states":
            state = states.State(**value["state"])
            await models.flow_runs.set_flow_run_state(session, UUID(value["flow_run_id"]), state, force=True)
        case "task_runs":
            await models.task_runs.create_task_run(session, core.TaskRun(**value))
        case "artifacts":
            artifact = await models.artifacts.create_artifact(session, core.Artifact(**value))
            artifact.created = datetime.fromisoformat(value["created"])  # type: ignore[assignment]
        case "artifact_updates":
            update = actions.ArtifactUpdate(**value["update"])
            await models.artifacts.update_artifact(session, UUID(value["id"]), update)
        case "logs":
            for batch in models.logs.split_logs_into_batches([actions.LogCreate(**log) for log in value]):
                await models.logs.create_logs(session, batch)
        case "exits":
            run = await models.flow_runs.read_flow_run(session, UUID(value[0]))
            if run and run.state_type not in states.TERMINAL_STATES:
                state = states.Crashed(message="The process exited. Rerun the command to resume.", timestamp=value[1])
                await models.flow_runs.set_flow_run_state(session, run.id, state, force=True)
