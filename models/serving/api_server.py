"""Binds the socket of the HTTP API and runs its server."""

import socket

import uvicorn
from starlette.types import ASGIApp

from ...data_contracts.errors import RehearError
from .origin_check import is_loopback

# This exceeds the usual 60 s of a load balancer, which could otherwise reuse a connection that is being closed.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_TIMEOUT_SECONDS = 60


def bind_socket(host: str, port: int, token: str | None) -> socket.socket:
    if not token and not is_loopback(host):
        raise RehearError(f"--host {host} is not a loopback address; set REHEAR_API_TOKEN to a secret for the clients")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RehearError(f"cannot listen on --host {host} --port {port}: {error.strerror}") from error
    # asyncio sets this only on sockets that it creates. Without it, each response's body waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_server(app: ASGIApp) -> uvicorn.Server:
    """Create a server that completes its pending requests on SIGTERM or SIGINT."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        ws="none",
        lifespan="on",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
