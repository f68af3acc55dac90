"""Checks each API request's origin, token and size before its body is read, and counts responses."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .api_metrics import ApiMetrics
from .api_schema import MAX_REQUEST_BYTES
from .origin_check import get_rejection_reason

TURNS_PATH, HEALTH_PATH, METRICS_PATH, OPENAPI_PATH = PATHS = "/v1/turns", "/health", "/metrics", "/openapi.json"


@dataclass(frozen=True)
class AccessMiddleware:
    app: ASGIApp
    token: str | None
    metrics: ApiMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.responses.labels(scope["path"] if scope["path"] in PATHS else "", message["status"]).inc()
            await send(message)

        rejection = self._check_request(scope) if scope["type"] == "http" else None
        await (rejection or self.app)(scope, receive, count_and_send)

    def _check_request(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        # With a token, a DNS rebinding request must authenticate like any other, so any Host header is allowed.
        if reason := get_rejection_reason(headers, is_data_path=True, allow_any_host=bool(self.token)):
            return JSONResponse({"detail": reason}, 403)
        # A load balancer's health check cannot always send a header.
        if self.token and scope["path"] != HEALTH_PATH and not _has_token(headers, self.token):
            detail = "expected the header 'Authorization: Bearer TOKEN', with the server's REHEAR_API_TOKEN"
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # The route enforces the same limit, also on a chunked body, but its response is not JSON in this case.
        if (size := int(headers.get("content-length", 0))) > MAX_REQUEST_BYTES:
            return JSONResponse({"detail": f"the body has {size:,} bytes; limit: {MAX_REQUEST_BYTES:,}"}, 413)
        return None


def _has_token(headers: Headers, expected_token: str) -> bool:
    scheme, _, token = headers.get("authorization", "").encode("latin-1").partition(b" ")
    return scheme.lower() == b"bearer" and secrets.compare_digest(token.strip(), expected_token.encode())
