"""A Wyoming proxy that corrects the transcripts of a speech-to-text service. It requires the extra `wyoming`."""

import asyncio
import logging
from functools import partial

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event, async_read_event
from wyoming.info import Describe, Info
from wyoming.server import AsyncEventHandler, AsyncServer

from ..pipeline.pipeline import Pipeline
from .live_dialogue import DEFAULT_TIMEOUT_SECONDS, LiveDialogue

logger = logging.getLogger(__name__)

DEFAULT_URI = "tcp://127.0.0.1:10301"
_CONNECT_TIMEOUT_SECONDS = 10


async def serve_proxy(
    pipeline: Pipeline,
    upstream_uri: str,
    uri: str = DEFAULT_URI,
    *,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    upstream_timeout_seconds: float = 120,
) -> None:
    """Serve until the task is cancelled or the process receives SIGTERM.

    Args:
        pipeline: Corrects each transcript as a dialogue of one turn.
        upstream_uri: The speech-to-text service, as `tcp://HOST:PORT` or `unix://PATH`.
        uri: The address to listen on. Wyoming has no authentication.
        timeout_seconds: The time after which the recogniser's text passes through.
        upstream_timeout_seconds: The time to wait for the service's response before the connection is closed.

    Raises:
        ValueError: A URI is malformed, or `timeout_seconds` is not positive.
    """
    # Reject invalid arguments at startup rather than on each connection.
    AsyncClient.from_uri(upstream_uri)
    LiveDialogue(pipeline, timeout_seconds).start_warm_up()
    handler_factory = partial(_ProxyHandler, pipeline, upstream_uri, timeout_seconds, upstream_timeout_seconds)
    await AsyncServer.from_uri(uri).run(handler_factory)


class _ProxyHandler(AsyncEventHandler):
    """Relays one connection in both directions, and closes it when either side fails or disconnects."""

    def __init__(
        self,
        pipeline: Pipeline,
        upstream_uri: str,
        timeout_seconds: float,
        upstream_timeout_seconds: float,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        super().__init__(reader, writer)
        self._pipeline, self._timeout_seconds = pipeline, timeout_seconds
        self._upstream = AsyncClient.from_uri(upstream_uri, connect_timeout=_CONNECT_TIMEOUT_SECONDS)
        self._upstream_timeout_seconds = upstream_timeout_seconds
        self._request = Transcribe()

    async def run(self) -> None:
        try:
            async with self._upstream, asyncio.timeout(None) as self._deadline, asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._relay_requests()), group.create_task(self._relay_responses())]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
        except* Exception as errors:
            logger.warning("the connection is closed after %r", errors.exceptions[0])
        finally:
            self.writer.close()

    async def handle_event(self, event: Event) -> bool:
        if Transcribe.is_type(event.type):
            self._request = Transcribe.from_event(event)
        elif AudioStop.is_type(event.type) or Describe.is_type(event.type):
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._upstream_timeout_seconds)
        await self._upstream.write_event(event)
        return True

    async def _relay_requests(self) -> None:
        while event := await async_read_event(self.reader):
            await self.handle_event(event)

    async def _relay_responses(self) -> None:
        while event := await self._upstream.read_event():
            if Transcript.is_type(event.type) or Info.is_type(event.type):
                self._deadline.reschedule(None)
            # `data` is edited in place, because `Transcript.from_event` drops unknown keys.
            if Transcript.is_type(event.type) and isinstance(text := event.data.get("text"), str):
                event.data["text"] = await self._correct_text(text, event.data.get("language"))
            await self.write_event(event)

    async def _correct_text(self, text: str, language: object) -> str:
        request = self._request
        # The word frequencies and the time grammar are English, so they would damage other languages.
        if not str(language or request.language or "en").lower().startswith("en"):
            return text
        dialogue = LiveDialogue(self._pipeline, self._timeout_seconds)
        for names in filter(None, (request.transcript_names, request.transcript_terms)):
            try:
                await asyncio.to_thread(dialogue.conversation.add_names, names)
            except Exception as error:  # A client's invalid list must not cost the transcript.
                logger.warning("the request's names are ignored after %s", type(error).__name__)
        return await dialogue.correct_segment([{"text": text}], "", is_final=False)
