"""The HTTP API. The client holds the dialogue, so the server is stateless and any replica can process any turn."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...data_contracts.errors import RehearError, SizeLimitError
from ...data_contracts.validation import format_error_details
from ..pipeline.pipeline import Pipeline
from .api_access import HEALTH_PATH, METRICS_PATH, OPENAPI_PATH, TURNS_PATH, AccessMiddleware
from .api_metrics import ApiMetrics
from .api_schema import MAX_DIALOGUE_BYTES, MAX_REQUEST_BYTES, ErrorResponse, HealthResponse, TurnRequest, TurnResponse
from .name_reloading import ReloadingPipeline

_POLL_INTERVAL_SECONDS = 0.5
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description}
    for status, description in {
        400: "The body cannot be decoded.",
        401: "The token is missing or incorrect.",
        403: "The request comes from another origin.",
        413: "The request or the dialogue exceeds a size limit.",
        422: "A field is invalid.",
        503: "The queue is full. Retry the same request.",
    }.items()
}


def process_turn(pipeline: Pipeline, turn: TurnRequest) -> TurnResponse:
    conversation = pipeline.start() if turn.dialogue is None else pipeline.resume(turn.dialogue)
    previous_dialogue = turn.dialogue or conversation.to_json()
    names: Any = turn.names or ()
    asr: Any = turn.asr
    try:
        conversation.add_names(names)
    except TypeError as error:
        raise RehearError(str(error)) from error
    result = conversation.hear(asr, turn.system, commit=turn.commit)
    dialogue = conversation.to_json() if turn.commit else previous_dialogue
    if (size := len(json.dumps(dialogue))) > MAX_DIALOGUE_BYTES:
        raise SizeLimitError(f"dialogue: this turn would make it {size:,} bytes; limit: {MAX_DIALOGUE_BYTES:,}")
    return TurnResponse(**vars(result), dialogue=dialogue)


def create_app(source: ReloadingPipeline, *, token: str | None, worker_count: int, max_pending: int) -> FastAPI:
    """Create an application that runs `worker_count` turns in parallel, and accepts up to `max_pending` at a time."""
    metrics, executor, workers = ApiMetrics(source), ThreadPoolExecutor(worker_count), asyncio.Semaphore(worker_count)
    pending_count = 0
    metrics.pending_turns.set_function(lambda: pending_count)

    async def poll_name_lists() -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            await asyncio.to_thread(source.reload_names)

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        polling = asyncio.create_task(poll_name_lists())
        with executor:
            yield
        polling.cancel()

    app = FastAPI(
        title="rehear",
        version="1",
        openapi_url=OPENAPI_PATH,
        # The documentation pages would load scripts from a third party, and telemetry logs would quote requests.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={RequestValidationError: _reject_invalid_body, RehearError: _reject_invalid_turn},
        lifespan=manage_lifespan,
    )
    app.add_middleware(AccessMiddleware, token=token, metrics=metrics)
    # This only declares the scheme in the OpenAPI schema. `AccessMiddleware` checks the token.
    security = [Security(HTTPBearer(auto_error=False))] if token else []

    @app.post(
        TURNS_PATH,
        operation_id="create_turn",
        responses=_ERROR_RESPONSES,
        dependencies=security,
        max_body_size=MAX_REQUEST_BYTES,
    )
    async def create_turn(turn: TurnRequest, request: Request) -> TurnResponse:
        """Correct one user turn and update the dialogue state. A request has no side effects, so it can be retried."""
        nonlocal pending_count
        if pending_count >= max_pending:
            raise HTTPException(503, f"overloaded: {max_pending} turns are pending", {"Retry-After": "1"})
        pending_count, start_time = pending_count + 1, time.monotonic()
        try:
            async with workers:
                # Processing turns whose clients have timed out would prolong an overload.
                if await request.is_disconnected():
                    raise HTTPException(499, "the client closed the connection")
                response = await asyncio.wrap_future(executor.submit(process_turn, source.pipeline, turn))
        finally:
            pending_count -= 1
        metrics.record_turn(response, time.monotonic() - start_time, is_committed=turn.commit)
        return response

    @app.get(HEALTH_PATH, operation_id="get_health")
    async def get_health() -> HealthResponse:
        """Report that the model and the name lists are loaded."""
        return HealthResponse(name_count=source.name_count, invalid_name_lists=len(source.invalid_paths))

    @app.get(METRICS_PATH, operation_id="get_metrics", response_class=PlainTextResponse, dependencies=security)
    async def get_metrics() -> Response:
        """Return the metrics in the Prometheus text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _reject_invalid_body(_: Request, error: RequestValidationError) -> Response:
    """Replace FastAPI's response, which repeats the input and fails to serialize NaN or a lone surrogate in it."""
    if isinstance(error.body, bytes):
        return _create_error_response("expected the header 'Content-Type: application/json'", 422)
    return _create_error_response(format_error_details(error.errors()), 422)


async def _reject_invalid_turn(_: Request, error: RehearError) -> Response:
    return _create_error_response(str(error), 413 if isinstance(error, SizeLimitError) else 422)


def _create_error_response(detail: str, status_code: int) -> Response:
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, status_code)
