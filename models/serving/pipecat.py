"""A Pipecat frame processor that corrects transcription frames. It requires the extra `pipecat`."""

import json
import logging
from typing import Any

from pipecat.frames.frames import (
    EagerTranscriptionFrame,
    Frame,
    LLMContextAssistantTurnFrame,
    ProposedUserStoppedSpeakingFrame,
    TranscriptionFrame,
    UserTurnResponseCancelFrame,
)
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator, UserTurnStoppedMessage
from pipecat.processors.frame_processor import FrameCallback, FrameDirection, FrameProcessor

from ...data_contracts.readers.vendors.responses import expand_response
from ..pipeline.pipeline import Conversation, Pipeline
from .live_dialogue import DEFAULT_TIMEOUT_SECONDS, Hypotheses, LiveDialogue

logger = logging.getLogger(__name__)


class RehearProcessor(FrameProcessor):
    """Corrects final and eager transcripts. Insert it between the STT service and the user aggregator.

    The event `on_result(processor, result)` follows each committed turn.

    Args:
        source: A pipeline, or a dialogue from `Pipeline.start` or `Pipeline.resume`.
        user_aggregator: The aggregator whose turns are committed. Without it, no state is tracked.
        timeout_seconds: The time after which the recogniser's text passes through.
    """

    def __init__(
        self,
        source: Pipeline | Conversation,
        user_aggregator: LLMUserAggregator | None = None,
        *,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        super().__init__()
        self.dialogue = LiveDialogue(source, timeout_seconds)
        self.dialogue.start_warm_up()
        self._system_utterance = ""
        self._last_cancel_frame_id = -1
        self._register_event_handler("on_result")
        if user_aggregator:
            user_aggregator.add_event_handler("on_user_turn_stopped", self._commit_turn)

    async def queue_frame(
        self, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM, callback: FrameCallback | None = None
    ) -> None:
        # An interruption would otherwise drop the frames that are queued behind a correction in progress.
        if isinstance(frame, TranscriptionFrame | ProposedUserStoppedSpeakingFrame | LLMContextAssistantTurnFrame):
            frame.interruptible = False
        await super().queue_frame(frame, direction, callback)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextAssistantTurnFrame):
            self._system_utterance = frame.text
        elif isinstance(frame, UserTurnResponseCancelFrame) and direction is FrameDirection.DOWNSTREAM:
            self._last_cancel_frame_id = frame.id
        # Eager frames are corrected too, because a difference from the final text cancels the speculative response.
        elif isinstance(frame, TranscriptionFrame | EagerTranscriptionFrame) and direction is FrameDirection.DOWNSTREAM:
            frame.text = await self.dialogue.correct_segment(
                extract_hypotheses(frame.text, frame.result),
                self._system_utterance,
                is_final=isinstance(frame, TranscriptionFrame),
            )
            if isinstance(frame, EagerTranscriptionFrame) and frame.id < self._last_cancel_frame_id:
                return  # Its cancellation, a system frame, overtook it during the correction.
        await self.push_frame(frame, direction)

    async def _commit_turn(self, aggregator: object, strategy: object, message: UserTurnStoppedMessage) -> None:
        if message.content and (result := await self.dialogue.commit_turn(message.content, self._system_utterance)):
            await self._call_event_handler("on_result", result)


def extract_hypotheses(text: str, vendor_result: object) -> Hypotheses:
    """Return the N-best list of `vendor_result` if its 1-best is `text`, and otherwise `text` alone."""
    try:
        hypotheses = expand_response(_convert_to_record(vendor_result))
        # With diarization, several frames share one result, and a previous processor may have edited `text`.
        if isinstance(hypotheses, list) and hypotheses and hypotheses[0]["text"].split() == text.split():
            return [hypotheses[0] | {"text": text}, *hypotheses[1:]]
    except Exception as error:  # An STT service may attach any object.
        logger.debug("frame.result is ignored after %s", type(error).__name__)
    return [{"text": text}]


def _convert_to_record(vendor_result: Any) -> Any:
    if hasattr(vendor_result, "model_dump"):  # pydantic, as in Deepgram's SDK
        return vendor_result.model_dump(mode="json", exclude_none=True)
    if hasattr(type(vendor_result), "to_dict"):  # proto-plus, as in Google's SDK, defines it on the metaclass
        return type(vendor_result).to_dict(vendor_result)
    if isinstance(payload := getattr(getattr(vendor_result, "result", None), "json", None), str):  # Azure's event
        return json.loads(payload)
    return vendor_result
