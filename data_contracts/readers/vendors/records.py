"""The vendor-independent form of a response."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...dialogues import Hypothesis


class Word(NamedTuple):
    text: str
    confidence: float | None = None
    speaker: str | None = None
    channel: str | None = None
    start: float | None = None
    """The start time of the word's utterance, which is set only to interleave several channels."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A segment is one speaker's stretch of speech. Segments compare by identity."""

    hypotheses: tuple[Hypothesis, ...]
    is_system: bool = False
    """Whether the response attributes the speech to the agent."""
    channel: str | None = None
    start: float | None = None


class Field(NamedTuple):
    """A field refers to `record[key]` in the document."""

    record: dict[str, Any]
    key: str


@dataclass(frozen=True)
class TranscriptCopy:
    """A transcript copy is a sequence of fields that together spell the 1-best of `segments`."""

    segments: Sequence[Segment]
    fields: Sequence[Field]
    kind: Literal["phrases", "tokens", "words"] = "phrases"
    """Whether the fields are strings to join with spaces, strings to concatenate, or lists of timed words."""
    is_lexical: bool = False
    """Whether the text is the spoken form: lower case, without punctuation or digits."""


@dataclass(frozen=True)
class Response:
    """A response holds the speech of one document or streaming message."""

    segments: Sequence[Segment]
    copies: Sequence[TranscriptCopy]
    """Every occurrence of the 1-best in the document. Vendors repeat it as words, sentences and utterances."""
    is_message: bool = False
    """Whether this is one message of a stream, so that the neighbouring records belong to the same dialogue."""
    is_final: bool = True
    """False for an interim result, which a later message replaces."""
    is_endpoint: bool = True
    """False if the next message continues the same turn."""
