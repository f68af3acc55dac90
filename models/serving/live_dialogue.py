"""Runs a `Conversation` beside an event loop, for the voice framework adapters."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ..pipeline.pipeline import Conversation, Pipeline
from ..pipeline.result import Result

logger = logging.getLogger(__name__)

DEFAULT_TIMEOUT_SECONDS = 1.0
WARM_UP_TEXT = "a ticket to zanzibarr"
_MAX_PENDING_SEGMENTS = 64

Hypotheses = Sequence[Mapping[str, Any]]
"""An N-best list, best first. Each item has `text`, and optionally the other fields that `hear` accepts."""


class _Segment(NamedTuple):
    hypotheses: Hypotheses
    output_text: str


class LiveDialogue:
    """Corrects each transcript segment as it arrives, and commits once per turn. No method raises or blocks.

    Attributes:
        conversation: The dialogue, for its `state` and `add_names`.
        last_result: The result of the last committed turn, or None if that turn failed or timed out.
    """

    def __init__(self, source: Pipeline | Conversation, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        if not timeout_seconds > 0:
            raise ValueError(f"timeout_seconds must be positive, got {timeout_seconds}")
        self.conversation = source.start() if isinstance(source, Pipeline) else source
        self.last_result: Result | None = None
        self._timeout_seconds = timeout_seconds
        self._segments: deque[_Segment] = deque(maxlen=_MAX_PENDING_SEGMENTS)
        # One thread keeps the calls in order, even after a timeout. It exits when this object is collected.
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="rehear")

    def start_warm_up(self) -> None:
        """Load the word lists and name indexes in the background, so that the first turn does not time out."""
        self._executor.submit(self.conversation.hear, WARM_UP_TEXT, commit=False)

    async def correct_segment(self, hypotheses: Hypotheses, system: str, *, is_final: bool) -> str:
        """Return the corrected 1-best, or the original on an error or a timeout. The dialogue is not modified."""
        text: str = hypotheses[0]["text"]
        if not text.strip():
            return text
        result = await self._call_hear(hypotheses, system, commit=False)
        text = result.transcript if result else text
        if is_final:
            self._segments.append(_Segment(hypotheses, text))
        return text

    async def commit_turn(self, text: str, system: str) -> Result | None:
        """Commit the turn that the framework aggregated as `text`. Return None on an error or a timeout."""
        self.last_result = None
        self.last_result = await self._call_hear(self._pop_hypotheses(text), system, commit=True)
        return self.last_result

    def _pop_hypotheses(self, text: str) -> Hypotheses:
        """Return the recogniser's hypotheses for the consecutive segments that form `text`, or else `text` itself.

        Earlier segments belong to a turn that the framework discarded, and later ones to the next turn.
        """
        segments, expected = list(self._segments), "".join(text.split())
        self._segments.clear()
        for start in range(len(segments)):
            characters = ""
            for end, segment in enumerate(segments[start:], start + 1):
                characters += "".join(segment.output_text.split())
                if characters == expected:
                    self._segments.extend(segments[end:])
                    return _join_hypotheses([segment.hypotheses for segment in segments[start:end]])
        return [{"text": text}]

    async def _call_hear(self, hypotheses: Hypotheses, system: str, *, commit: bool) -> Result | None:
        try:
            future = asyncio.wrap_future(self._executor.submit(self.conversation.hear, hypotheses, system, commit))
            # A timeout cancels a queued correction, but a commit completes, so that the state includes the turn.
            return await asyncio.wait_for(asyncio.shield(future) if commit else future, self._timeout_seconds)
        except TimeoutError:
            logger.warning("no result within timeout_seconds=%s; the text is unchanged", self._timeout_seconds)
        except Exception as error:  # The message is omitted, because it may quote the caller.
            logger.warning("correction failed with %s; the text is unchanged", type(error).__name__)
        return None


def _join_hypotheses(nbest_lists: Sequence[Hypotheses]) -> Hypotheses:
    """Concatenate the segments' hypotheses rank by rank. A segment without that rank contributes its 1-best."""
    if len(nbest_lists) == 1:
        return nbest_lists[0]
    return [
        {"text": " ".join(nbest[rank if rank < len(nbest) else 0]["text"].strip() for nbest in nbest_lists)}
        for rank in range(max(map(len, nbest_lists)))
    ]
