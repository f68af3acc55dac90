import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

pytest.importorskip("pipecat")

from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline as PipecatPipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator, LLMUserAggregatorParams
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.tests.utils import run_test
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pydantic import BaseModel

from rehear.models.serving.pipecat import RehearProcessor, extract_hypotheses
from support.adapters import EXAMPLES_DIRECTORY, TIMEOUT_SECONDS, RecordingConversation

ALTERNATIVES = [{"transcript": "to Naturitta", "confidence": 0.8}, {"transcript": "to nature eater", "confidence": 0.1}]
NBEST_TEXTS = [alternative["transcript"] for alternative in ALTERNATIVES]


class ScriptRunner(FrameProcessor):
    """Awaits `script(self)` when a `TextFrame` arrives, so that a test can order frames by events."""

    def __init__(self, script):
        super().__init__()
        self._script = script

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if type(frame) is frames.TextFrame:
            await self._script(self)
        else:
            await self.push_frame(frame, direction)


class DeepgramMessage(BaseModel):
    channel: dict


def make_final(text, result=None):
    return frames.TranscriptionFrame(text, "caller", "", result=result)


def run_frames(processors, frames_to_send):
    """Return the texts of the frames that leave the pipeline downstream."""
    run = run_test(PipecatPipeline(processors), frames_to_send=frames_to_send, start_timeout=TIMEOUT_SECONDS)
    return [frame.text for frame in asyncio.run(run)[0] if isinstance(frame, frames.TextFrame)]


def run_script(script, *processors):
    trigger = frames.TextFrame("start")
    trigger.interruptible = False
    return run_frames([ScriptRunner(script), *processors], [trigger])


def test_processor_corrects_final_and_eager_frames_without_commit():
    conversation = RecordingConversation()
    frame_types = (frames.InterimTranscriptionFrame, frames.EagerTranscriptionFrame, frames.TranscriptionFrame)
    texts = run_frames(
        [RehearProcessor(conversation, timeout_seconds=TIMEOUT_SECONDS)],
        [frame_type("to Naturitta", "caller", "") for frame_type in frame_types],
    )
    assert texts == ["to Naturitta", "to Naturita", "to Naturita"]
    assert [commit for _, _, commit in conversation.calls] == [False, False]


def test_turn_commits_once_with_nbest_and_bot_utterance():
    conversation, context, results = RecordingConversation(), LLMContext(), asyncio.Queue()
    parameters = LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies())
    aggregator = LLMUserAggregator(context, params=parameters)
    processor = RehearProcessor(conversation, aggregator, timeout_seconds=TIMEOUT_SECONDS)
    processor.add_event_handler("on_result", lambda _, result: results.put_nowait(result))

    async def play_turn(runner):
        await processor.queue_frame(frames.LLMContextAssistantTurnFrame("Where to?", ""), FrameDirection.UPSTREAM)
        await runner.push_frame(frames.ProposedUserStartedSpeakingFrame())
        await runner.push_frame(make_final("a ticket"))
        await runner.push_frame(make_final("to Naturitta", {"alternatives": ALTERNATIVES}))
        await runner.push_frame(frames.ProposedUserStoppedSpeakingFrame())
        await asyncio.wait_for(results.get(), TIMEOUT_SECONDS)

    run_script(play_turn, processor, aggregator)
    assert context.messages == [{"role": "user", "content": "a ticket to Naturita"}]
    expected_call = ([f"a ticket {text}" for text in NBEST_TEXTS], "Where to?", True)
    assert [call for call in conversation.calls if call[-1]] == [expected_call]
    assert processor.dialogue.last_result.transcript == "a ticket to Naturita"


@pytest.mark.parametrize(
    ("first_type", "system_type", "expected"),
    [
        (frames.TranscriptionFrame, frames.InterruptionFrame, ["to Naturita", "please"]),
        (frames.EagerTranscriptionFrame, frames.UserTurnResponseCancelFrame, ["please"]),
    ],
)
def test_system_frame_during_correction_drops_only_withdrawn_transcript(first_type, system_type, expected):
    conversation = RecordingConversation(is_blocked=True)
    processor = RehearProcessor(conversation, timeout_seconds=TIMEOUT_SECONDS)

    @processor.event_handler("on_after_process_frame")
    def release_correction(_, frame):
        if isinstance(frame, system_type):
            conversation.is_released.set()

    async def interrupt_correction(runner):
        await runner.push_frame(first_type("to Naturitta", "caller", ""))
        await runner.push_frame(make_final("please"))
        await asyncio.to_thread(conversation.is_called.wait, TIMEOUT_SECONDS)
        await runner.push_frame(system_type())

    assert run_script(interrupt_correction, processor) == expected


@pytest.mark.parametrize("is_blocked", [True, False])
def test_timeout_or_error_passes_text_through(is_blocked):
    conversation = RecordingConversation(None if is_blocked else RuntimeError(), is_blocked=is_blocked)
    processor = RehearProcessor(conversation, timeout_seconds=0.01 if is_blocked else TIMEOUT_SECONDS)
    assert run_frames([processor], [make_final("to Naturitta")]) == ["to Naturitta"]
    conversation.is_released.set()


@pytest.mark.parametrize(
    "result",
    [
        DeepgramMessage(channel={"alternatives": ALTERNATIVES}),
        {"Alternatives": [{"Transcript": text} for text in NBEST_TEXTS], "IsPartial": False},
        type("GoogleResult", (), {"to_dict": staticmethod(lambda _: {"alternatives": ALTERNATIVES})})(),
        SimpleNamespace(result=SimpleNamespace(json=json.dumps({"NBest": [{"Lexical": t} for t in NBEST_TEXTS]}))),
    ],
)
def test_extract_hypotheses_reads_nbest_only_for_matching_text(result):
    assert [hypothesis["text"] for hypothesis in extract_hypotheses("to Naturitta", result)] == NBEST_TEXTS
    assert extract_hypotheses("Naturitta", result) == [{"text": "Naturitta"}]


@pytest.mark.parametrize("result", [None, object(), [1], {"RecognitionStatus": "Error"}])
def test_extract_hypotheses_ignores_unknown_result(result):
    assert extract_hypotheses("yes", result) == [{"text": "yes"}]


def test_pipecat_example_prints_corrected_context():
    command = [sys.executable, EXAMPLES_DIRECTORY / "pipecat_bot.py"]
    completed = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True)
    assert "'content': 'A ticket to Naturita, please.'" in completed.stdout
