"""Starts or connects to the Prefect server that records a run."""

import json
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from ...data_contracts.errors import RehearError
from ...tasks.execution.subprocesses import start_subprocess, stop_subprocess
from .run_journal import open_run_journal

_STARTUP_TIMEOUT_SECONDS = 180


class PrefectServerError(RehearError):
    pass


@contextmanager
def connect_prefect_server() -> Iterator[None]:
    """Connect to the server at PREFECT_API_URL, or else to that of `rehear serve`, or else to a run journal."""
    with ExitStack() as stack:
        if not get_current_settings().api.url:
            # Ray workers report from other processes, so they need a server. Its password excludes other local users.
            settings = stack.enter_context(
                start_server("127.0.0.1", 0, secrets.token_hex(16), temporary=True)
                if os.environ.get("REHEAR_RAY")
                else open_run_journal()
            )
            stack.enter_context(apply_prefect_settings(settings))
        with get_client(sync_client=True) as client:
            url = client.api_url
            if error := client.api_healthcheck():
                raise RehearError(f"the Prefect server at {url} is unreachable: {error}")
        try:
            yield
        except (httpx.TransportError, PrefectHTTPStatusError, RuntimeError) as error:
            if not isinstance(cause := error.__cause__ if isinstance(error, RuntimeError) else error, httpx.HTTPError):
                raise
            status = cause.response.status_code if isinstance(cause, httpx.HTTPStatusError) else None
            reason = (
                "requires a password in PREFECT_API_AUTH_STRING"
                if status == 401
                else f"returned HTTP {status}"
                if status
                else "has stopped"
            )
            raise PrefectServerError(
                f"the Prefect server at {url} {reason}. Completed steps are cached; rerun the same command to resume"
            ) from error
        finally:
            # Drain now: at interpreter exit the server or journal may be closed, and queued records would be lost.
            EventsWorker.drain_all(timeout=5)
            APILogWorker.drain_all(timeout=5)


@contextmanager
def start_server(host: str, port: int, password: str | None, *, temporary: bool) -> Iterator[dict[str, str]]:
    """Start a Prefect server and yield its client settings. A `temporary` server has no UI and no scheduler."""
    state_directory = get_current_settings().home
    state_directory.mkdir(parents=True, exist_ok=True)
    state_directory.chmod(0o700)
    auth_settings = {"PREFECT_SERVER_API_AUTH_STRING": f"rehear:{password}"} if password else {}
    environment = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(state_directory / "ui"),
        **auth_settings,
    }
    with ExitStack() as stack:
        # Serialize startup, because two servers that create the same database concurrently both fail.
        with (
            FileLock(state_directory / "start.lock"),
            (state_directory / "server.log").open("ab") as log_file,
            TemporaryDirectory(prefix="rehear-") as temporary_directory,
        ):
            status_path = Path(temporary_directory, "status.json")
            arguments = [host, str(port), str(status_path), "temporary" if temporary else "persistent"]
            process = start_subprocess(f"{__package__}.asgi_app", arguments, environment, log_file=log_file)
            stack.callback(stop_subprocess, process)
            _wait_for_startup(process, status_path.exists, log_file.name)
            if "error" in (status := json.loads(status_path.read_bytes())):
                raise RehearError(f"cannot listen on {host}, port {port}: {status['error']}; pass a different --port")
            client_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            url = f"http://{f'[{client_host}]' if ':' in client_host else client_host}:{status['port']}/api"
            _wait_for_startup(process, lambda: _is_healthy(url), log_file.name)
        yield {"PREFECT_API_URL": url, **({"PREFECT_API_AUTH_STRING": f"rehear:{password}"} if password else {})}


@contextmanager
def apply_prefect_settings(settings: Mapping[str, str]) -> Iterator[None]:
    """Apply `settings` to this process and its subprocesses until the context exits."""
    previous_values = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        with temporary_settings(dict(settings)):  # type: ignore[arg-type]
            yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(previous_values)


def _wait_for_startup(process: subprocess.Popen[bytes], is_ready: Callable[[], bool], log_path: str) -> None:
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        has_failed = process.poll() is not None or time.monotonic() > deadline
        if is_ready():
            return
        if has_failed:
            raise RehearError(f"the Prefect server failed to start; see {log_path}")
        time.sleep(0.1)


def _is_healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", timeout=2, trust_env=False).is_success
    except httpx.TransportError:
        return False
