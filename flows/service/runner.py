"""Implements `rehear serve`: starts a Prefect server, registers every flow as a deployment and executes runs."""

import asyncio
import os
import signal
import sys
from contextlib import ExitStack, suppress
from typing import Any

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from ...data_contracts.errors import RehearError
from ...models.serving.origin_check import is_loopback
from ...tasks.execution.server_discovery import acquire_server_lock, write_server_settings
from ...tasks.store.artifact_store import Store
from ...tasks.store.garbage_collection import iterate_lease_start_times
from .prefect_server import apply_prefect_settings, connect_prefect_server, start_server

_WEEKLY_CRON = "0 3 * * 1"
# Heavy steps already wait for CPU core locks. This limit bounds the number of waiting processes.
_MAX_CONCURRENT_RUNS = 4
_MIN_PASSWORD_LENGTH = 8


def serve_deployments(host: str, port: int, password: str | None) -> None:
    """Serve the deployments on `host` and `port` until SIGINT or SIGTERM."""
    if not is_loopback(host) and not password:
        raise RehearError(
            f"--host {host} requires a password in REHEAR_PASSWORD: any client of the server can execute code"
        )
    if password and len(password) < _MIN_PASSWORD_LENGTH:
        raise RehearError(f"REHEAR_PASSWORD must have at least {_MIN_PASSWORD_LENGTH} characters")
    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(acquire_server_lock())
        settings = {}
        if not get_current_settings().api.url:
            settings = stack.enter_context(start_server(host, port, password, temporary=False))
            stack.enter_context(apply_prefect_settings(settings))
        stack.enter_context(connect_prefect_server())
        from ..deployments import DEPLOYED_FLOWS

        # Forward the per-step log lines to the run's log in the UI.
        os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "rehear")

        runner = Runner(limit=_MAX_CONCURRENT_RUNS, query_seconds=2, pause_on_shutdown=False)
        with get_client(sync_client=True) as client:
            if settings and not any(iterate_lease_start_times(Store())):
                _mark_runs_crashed(client)
            for flow in DEPLOYED_FLOWS:
                runner.add_deployment(_build_deployment(flow, client))
            ui_url = settings["PREFECT_API_URL"].removesuffix("/api") if settings else get_current_settings().ui_url
        write_server_settings(settings)
        print(ui_url, flush=True)
        login_hint = " Log in as rehear:PASSWORD." if settings and password else ""
        print(f"Start a flow from the Deployments page.{login_hint} Press Ctrl-C to stop.", file=sys.stderr, flush=True)
        asyncio.run(_run_until_signal(runner))


async def _run_until_signal(runner: Runner) -> None:
    """Run `runner` until SIGINT or SIGTERM, then cancel active runs while the server can still record their state."""
    stop_event, loop = asyncio.Event(), asyncio.get_running_loop()
    runner_task = asyncio.create_task(runner.start())
    await asyncio.sleep(0)  # let the runner install its signal handler, which the loop below replaces
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        # `loop.add_signal_handler` is not implemented on Windows.
        signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(stop_event.set))
    await asyncio.wait([runner_task, asyncio.create_task(stop_event.wait())], return_when=asyncio.FIRST_COMPLETED)
    if runner.started and not runner_task.done():
        await runner.astop()
        await runner_task
    elif runner_task.done():
        runner_task.result()


def _build_deployment(flow: Flow[..., Any], client: SyncPrefectClient) -> RunnerDeployment:
    """Build the deployment of `flow`. An existing one retains every setting that the UI can edit."""
    deployment = RunnerDeployment.from_flow(
        flow,
        flow.name,
        description=(flow.description or "").partition("\n\n")[0],  # the form shows the parameter descriptions
        cron=_WEEKLY_CRON if flow.name == "crawl" else None,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    with suppress(ObjectNotFound):
        existing = client.read_deployment_by_name(deployment.full_name)
        deployment.schedules, deployment.paused = None, existing.paused
        deployment.parameters = {k: v for k, v in existing.parameters.items() if k in flow.parameters.properties}
        # Prefect updates only the parameter schema and the fields that are set. Its runner resets an unset `paused`.
        deployment.model_fields_set.intersection_update({"entrypoint", "parameters", "paused"})
    return deployment


def _mark_runs_crashed(client: SyncPrefectClient) -> None:
    """Mark unfinished runs as crashed. A killed process cannot update its state, which would stay RUNNING."""
    unfinished_filter = FlowRunFilter.model_validate(
        {"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}}
    )
    for run in client.read_flow_runs(flow_run_filter=unfinished_filter):
        client.set_flow_run_state(
            run.id, Crashed(message="The process exited. Retry resumes after the completed steps."), force=True
        )
