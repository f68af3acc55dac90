"""Serves Prefect and the reports behind an origin check, in a subprocess."""

import base64
import json
import secrets
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...data_contracts.atomic_files import atomic_write
from ...data_contracts.paths import get_home_directory
from ...models.serving.origin_check import get_rejection_reason
from ...tasks.execution.server_discovery import REPORTS_PATH
from ...tasks.execution.subprocesses import watch_parent_process

# These headers prevent clickjacking: a page that frames the UI could make the user start a run.
_DENY_FRAMING_HEADERS = [(b"content-security-policy", b"frame-ancestors 'none'"), (b"x-frame-options", b"DENY")]


@dataclass(frozen=True)
class OriginCheckMiddleware:
    app: ASGIApp
    allow_any_host: bool
    """Is true if a password is set, because a DNS rebinding request must then authenticate like any other."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_DENY_FRAMING_HEADERS]
            await send(message)

        app = self.app
        if scope["type"] != "lifespan":
            headers, is_data_path = Headers(scope=scope), scope["path"].startswith(("/api", REPORTS_PATH))
            if reason := get_rejection_reason(headers, is_data_path=is_data_path, allow_any_host=self.allow_any_host):
                app = PlainTextResponse(reason, 403) if scope["type"] == "http" else WebSocketClose(1008)
        await app(scope, receive, send_with_headers)


@dataclass(frozen=True)
class BasicAuthMiddleware:
    """Requires HTTP Basic authentication for `app`, because Prefect's password protects only its API."""

    app: ASGIApp
    credentials: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        authorization = Headers(scope=scope).get("authorization", "").encode()
        is_authorized = secrets.compare_digest(authorization, b"Basic " + base64.b64encode(self.credentials.encode()))
        challenge = PlainTextResponse("Log in as rehear.", 401, {"WWW-Authenticate": 'Basic realm="rehear"'})
        await (self.app if is_authorized else challenge)(scope, receive, send)


def _bind_socket(host: str, port: int, status_path: Path) -> socket.socket:
    """Listen, and write the port or the error to `status_path`. On Windows, a socket cannot be passed by `pass_fds`."""

    def write_status(**status: object) -> None:
        with atomic_write(status_path) as temporary_path:
            temporary_path.write_text(json.dumps(status), "utf-8")

    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        write_status(error=(error.strerror or str(error)).partition(" (while")[0])
        raise
    write_status(port=listener.getsockname()[1])
    return listener


def main(host: str, port: int, status_path: Path, *, temporary: bool) -> None:
    listener = _bind_socket(host, port, status_path)
    watch_parent_process()
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    from .journal_import import create_import_router

    secret = get_current_settings().server.api.auth_string
    prefect_app = create_app(ephemeral=temporary, final=True)
    if not temporary:
        prefect_app.include_router(create_import_router())
    reports = StaticFiles(directory=get_home_directory() / "reports")
    prefect_app.router.routes.insert(
        0, Mount(REPORTS_PATH, BasicAuthMiddleware(reports, secret.get_secret_value()) if secret else reports)
    )
    app = OriginCheckMiddleware(prefect_app, allow_any_host=bool(secret))
    config = uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), temporary=sys.argv[4] == "temporary")
