import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory

import pytest

pytest.importorskip("wyoming")

from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event
from wyoming.info import Describe
from wyoming.server import AsyncEventHandler, AsyncServer

from rehear.models import Pipeline
from rehear.models.serving.wyoming import serve_proxy
from support.adapters import EXAMPLES_DIRECTORY, TIMEOUT_SECONDS

INFO = Event("info", {"asr": [{"name": "fake"}], "unknown": 1})


class FakeRecogniser(AsyncEventHandler):
    """Transcribes audio as UTF-8. The text `disconnect` closes the connection, and `hang` gets no response."""

    async def handle_event(self, event):
        if Describe.is_type(event.type):
            await self.write_event(INFO)
        elif AudioChunk.is_type(event.type):
            self.text = event.payload.decode()
        elif AudioStop.is_type(event.type) and self.text != "hang":
            if self.text == "disconnect":
                return False
            await self.write_event(Event("transcript", {"text": self.text, "unknown": 1}))
        return True


@pytest.fixture
def uris():
    """Return the recogniser's and the proxy's URI. `tmp_path` can exceed the length limit of a socket path."""
    with TemporaryDirectory() as directory:
        yield f"unix://{directory}/recogniser", f"unix://{directory}/proxy"


@asynccontextmanager
async def connect_client(uris, *, has_recogniser=True):
    server, client = AsyncServer.from_uri(uris[0]), AsyncClient.from_uri(uris[1])
    if has_recogniser:
        await server.start(FakeRecogniser)
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while True:
            with suppress(FileNotFoundError, ConnectionRefusedError):
                await client.connect()
                break
            await asyncio.sleep(0.02)
        yield client
    await client.disconnect()
    await server.stop()


async def transcribe_text(client, text, **request):
    audio_format = {"rate": 16000, "width": 2, "channels": 1}
    chunk = AudioChunk(audio=text.encode(), **audio_format)
    for message in (Transcribe(**request), AudioStart(**audio_format), chunk, AudioStop()):
        await client.write_event(message.event())
    return await client.read_event()


def run_client(uris, script, *, has_recogniser=True, **options):
    async def run_proxy_and_client():
        pipeline = Pipeline.from_names(["Naturita"])
        proxy = asyncio.create_task(serve_proxy(pipeline, *uris, timeout_seconds=TIMEOUT_SECONDS, **options))
        async with connect_client(uris, has_recogniser=has_recogniser) as client:
            result = await script(client)
        proxy.cancel()
        return result

    return asyncio.run(run_proxy_and_client())


def test_proxy_relays_info_and_corrects_each_transcript(uris):
    async def describe_and_transcribe(client):
        await client.write_event(Describe().event())
        return [await client.read_event(), *[await transcribe_text(client, text) for text in ("to Naturitta", "yes")]]

    info, first, second = run_client(uris, describe_and_transcribe)
    assert (info, first.data, second.data["text"]) == (INFO, {"text": "to Naturita", "unknown": 1}, "yes")


@pytest.mark.parametrize(
    ("request_fields", "text", "expected"),
    [
        ({"transcript_names": ["Kelverton"]}, "to Kelvertun", "to Kelverton"),
        ({"transcript_names": [7]}, "to Naturitta", "to Naturita"),
        ({"language": "de"}, "nach Naturitta", "nach Naturitta"),
    ],
)
def test_proxy_applies_request_names_and_language(uris, request_fields, text, expected):
    assert run_client(uris, lambda client: transcribe_text(client, text, **request_fields)).data["text"] == expected


@pytest.mark.parametrize(("text", "timeout_seconds"), [("disconnect", 10 * TIMEOUT_SECONDS), ("hang", 0.05)])
def test_proxy_closes_connection_when_recogniser_fails(uris, text, timeout_seconds):
    event = run_client(uris, lambda client: transcribe_text(client, text), upstream_timeout_seconds=timeout_seconds)
    assert event is None


def test_proxy_closes_connection_when_recogniser_is_unreachable(uris, caplog):
    assert run_client(uris, lambda client: client.read_event(), has_recogniser=False) is None
    assert "FileNotFoundError" in caplog.text


def test_wyoming_example_corrects_transcript(uris, tmp_path):
    (names_path := tmp_path / "names.txt").write_text("Naturita\n\n")

    async def transcribe_once():
        async with connect_client(uris) as client:
            return await transcribe_text(client, "to Naturitta")

    arguments = [names_path, uris[0], "--uri", uris[1], "--timeout-seconds", str(TIMEOUT_SECONDS)]
    with subprocess.Popen([sys.executable, EXAMPLES_DIRECTORY / "wyoming_proxy.py", *arguments]) as process:
        try:
            assert asyncio.run(transcribe_once()).data["text"] == "to Naturita"
        finally:
            process.terminate()
    assert process.returncode == 0
