"""Records a command's flow runs in a journal file, since starting a Prefect server takes longer than a cached run.

Prefect's engine runs unchanged. A loopback endpoint in this process accepts its API requests without orchestration
rules, which no flow of rehear uses. `journal_import` loads the journal into the database of `rehear serve`.
"""

import json
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock
from prefect.events import Event
from prefect.events.worker import EventsWorker, ProcessPoolForwardingEventsClient
from prefect.settings import get_current_settings
from prefect.utilities.names import generate_slug

RECORDS_FILE = "records.jsonl"
LOCK_FILE = "lock"
"""The command holds this lock while it runs, so an unlocked journal is complete."""
_SHUTDOWN_POLL_SECONDS = 0.05


def get_journal_root() -> Path:
    return get_current_settings().home / "journals"


@dataclass(eq=False)
class _Journal:
    path: Path
    resources: dict[str, dict[str, Any]] = field(default_factory=dict)
    write_lock: threading.Lock = field(default_factory=threading.Lock)

    def handle_request(self, method: str, path: list[str], body: Any) -> tuple[HTTPStatus, Any]:
        match method, path:
            case "GET", ["health"]:
                return HTTPStatus.OK, True
            case "GET", ["flows" | "flow_runs" | "task_runs", resource_id] if resource_id in self.resources:
                return HTTPStatus.OK, self.resources[resource_id]
            case "POST", ["flows" | "flow_runs" | "task_runs" | "artifacts" as collection]:
                return HTTPStatus.CREATED, self._create_resource(collection, body)
            case "POST", ["flow_runs", "filter"]:  # a subflow searches for its previous attempt
                return HTTPStatus.OK, []
            case "POST", ["flow_runs", run_id, "set_state"]:
                self.resources[run_id]["state"] = state = _complete_state(body["state"])
                self._append_record("flow_run_states", {"flow_run_id": run_id, "state": state})
                return HTTPStatus.CREATED, {"status": "ACCEPT", "state": state, "details": {"type": "accept_details"}}
            case "PATCH", ["artifacts", artifact_id]:
                self._append_record("artifact_updates", {"id": artifact_id, "update": body})
                return HTTPStatus.OK, None
            case "POST", ["logs"]:
                self._append_record("logs", body)
                return HTTPStatus.CREATED, None
        return HTTPStatus.NOT_FOUND, {"detail": f"the run journal does not implement {method} /{'/'.join(path)}"}

    def put(self, item: tuple[str, Event]) -> None:
        """Implement the queue interface of Prefect's events client. Task runs are reported only as events."""
        if item[1].event.startswith("prefect.task-run."):
            self._append_record("task_run_events", item[1].model_dump(mode="json"))

    def _create_resource(self, collection: str, body: dict[str, Any]) -> dict[str, Any]:
        resource: dict[str, Any] = {"id": str(uuid4()), "created": datetime.now(UTC).isoformat()}
        resource |= {name: value for name, value in body.items() if value is not None}
        if "state" in body:
            resource |= {"state": _complete_state(body["state"]), "name": body.get("name") or generate_slug(2)}
        self.resources[resource["id"]] = resource
        if collection == "flow_runs":  # the database has another id for a flow of the same name
            self._append_record(collection, {"flow": self.resources[body["flow_id"]]["name"], "run": resource})
        elif collection != "flows":
            self._append_record(collection, resource)
        return resource

    def _append_record(self, kind: str, value: object) -> None:
        # A full disk must not fail an API request: the step that needs the space reports it.
        with self.write_lock, suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, value]) + "\n")


def _complete_state(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"id": str(uuid4()), "timestamp": datetime.now(UTC).isoformat()}


@contextmanager
def open_run_journal() -> Iterator[dict[str, str]]:
    """Start a journal, and yield the Prefect client settings that direct requests to it."""
    directory = get_journal_root() / f"{time.time_ns()}-{uuid4().hex}"
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The random prefix denies access to other local users and to web pages.
    journal, path_prefix = _Journal(directory / RECORDS_FILE), f"/{secrets.token_hex(16)}/api"

    class RequestHandler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def send_api_response(self) -> None:
            if not secrets.compare_digest(self.path[: len(path_prefix)].encode(), path_prefix.encode()):
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            path = self.path.removeprefix(path_prefix).strip("/").split("/")
            status, response = journal.handle_request(self.command, path, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(content := json.dumps(response).encode())))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = send_api_response

        def log_message(self, format: str, *args: Any) -> None:
            """Disable the access log on stderr."""

    with FileLock(directory / LOCK_FILE), ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        EventsWorker.set_client_override(ProcessPoolForwardingEventsClient, event_queue=journal)
        try:
            yield {
                "PREFECT_API_URL": f"http://127.0.0.1:{server.server_port}{path_prefix}",
                "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": "false",
                "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
            }
        finally:
            EventsWorker.set_client_override(None)
            server.shutdown()
