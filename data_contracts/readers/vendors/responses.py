"""Recognition of a response's format, and its conversion to hypotheses and dialogues."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain, islice
from typing import Any

from ...dialogues import Dialogue, Hypothesis, Turn
from ...errors import RehearError
from . import formats
from .nodes import Node
from .records import Response, Segment

VENDOR_NAMES = "Deepgram, AssemblyAI, Whisper, OpenAI, Google, AWS or Azure"

_ALTERNATIVE_KEYS = {"transcript", "confidence", "words", "items", "entities", "paragraphs", "languages"}
_OPENAI_KEYS = {"text", "logprobs", "usage", "task", "language", "duration", "words", "segments"}
_OPENAI_PARTIAL_EVENTS = ("transcript.text.delta", "transcript.text.segment")
_DEEPGRAM_CONTROL_MESSAGES = ("Metadata", "SpeechStarted", "UtteranceEnd")


def is_response(record: Any) -> bool:
    """Return whether `record` has the top-level keys of a vendor's response or of a message in a vendor's stream."""
    return _find_parser(record) is not None or _get_type(record) in _OPENAI_PARTIAL_EVENTS + _DEEPGRAM_CONTROL_MESSAGES


def expand_response(value: Any) -> Any:
    """Return the user's speech in a response as one N-best list of hypothesis records, and any other `value` as it is.

    Raises:
        ValueError: `value` is a malformed or failed response.
    """
    record = value
    if isinstance(value, list) and value and all(_find_parser(item) is formats.parse_alternative for item in value):
        record = {"alternatives": value}
    parser = _find_parser(record)
    # An object that has only a text is already a hypothesis record.
    if parser is None or (
        parser is formats.parse_whisper and not Node(record).has_list("segments", "words", "logprobs")
    ):
        return value
    segments = [segment for segment in parser(Node(record)).segments if not segment.is_system]
    return list(map(asdict, join_segments(segments)))


def parse_responses(records: Iterable[tuple[str, Any]]) -> Iterator[Response]:
    """Parse (location, record) pairs: whole responses, or the messages of a stream."""
    events: list[Node] = []
    location = ""
    for location, record in records:
        try:
            if (record_type := _get_type(record)) in _OPENAI_PARTIAL_EVENTS:
                events.append(Node(record))
            elif record_type == "transcript.text.done":
                yield formats.parse_openai_events([*events, Node(record)])
                events = []
            elif record_type in _DEEPGRAM_CONTROL_MESSAGES:
                yield Response([], [], is_message=True, is_endpoint=record_type == "UtteranceEnd")
            elif parser := _find_parser(record):
                yield parser(Node(record))
            else:
                raise ValueError(f"not a response of {VENDOR_NAMES}; see docs/vendors.md")
        except ValueError as error:
            raise RehearError(f"{location}: {error}") from error
    if events:
        raise RehearError(f"{location}: the stream is truncated; expected a transcript.text.done event")


def build_dialogues(responses: Iterable[Response], file_stem: str) -> Iterator[Dialogue]:
    """Yield one dialogue per whole response, and one for all streaming messages. Their ids start with `file_stem`."""
    segment_lists = _group_segments(responses)
    leading_lists = list(islice(segment_lists, 2))
    for number, segments in enumerate(chain(leading_lists, segment_lists), 1):
        yield Dialogue(f"{file_stem}-{number}" if len(leading_lists) > 1 else file_stem, _build_turns(segments))


def join_segments(segments: Sequence[Segment]) -> tuple[Hypothesis, ...]:
    """Concatenate N-best lists rank by rank. A list that is too short for a rank contributes its 1-best."""
    nbest_lists = [segment.hypotheses for segment in segments if any(h.text for h in segment.hypotheses)]
    joined = []
    for rank in range(max(map(len, nbest_lists), default=1)):
        parts = [nbest[rank if rank < len(nbest) else 0] for nbest in nbest_lists]
        scores, speakers = [part.score for part in parts if part.score is not None], {part.speaker for part in parts}
        confidences = (value for part in parts for value in part.word_confidences or [None] * len(part.text.split()))
        joined.append(
            Hypothesis(
                " ".join(part.text for part in parts if part.text),
                sum(scores) if parts and len(scores) == len(parts) else None,
                word_confidences=tuple(confidences) if any(part.word_confidences for part in parts) else (),
                speaker=speakers.pop() if len(speakers) == 1 else None,
            )
        )
    return tuple(joined)


def _get_type(record: Any) -> str | None:
    return record["type"] if isinstance(record, dict) and isinstance(record.get("type"), str) else None


def _find_parser(record: Any) -> Callable[[Node], Response] | None:
    if not isinstance(record, dict):
        return None
    root = Node(record)
    keys, results, transcript = root.keys.keys(), root.get_value("results"), root.get_value("transcript")
    if isinstance(results, dict):
        if Node(results).has_list("channels"):
            return formats.parse_deepgram_batch
        return formats.parse_aws_batch if Node(results).has_list("transcripts") else None
    if isinstance(results, list) and _is_list_with_key(results, "alternatives", is_empty_accepted=True):
        return formats.parse_google
    if "totalbilledtime" in keys:  # Google omits `results` for silence.
        return formats.parse_google
    if isinstance(channel := root.get_value("channel"), dict) and Node(channel).has_list("alternatives"):
        return formats.parse_deepgram_message
    if root.has_list("alternatives") and _is_list_with_key(
        root.get_value("alternatives"), "transcript", is_empty_accepted=True
    ):
        return formats.parse_result
    if isinstance(transcript, dict) and Node(transcript).has_list("results"):
        return formats.parse_aws_message
    if isinstance(transcript, list) and _is_list_with_key(
        transcript, "participantrole", is_empty_accepted="jobstatus" in keys
    ):
        return formats.parse_aws_call_analytics
    if "recognizedphrases" in keys:
        return formats.parse_azure_batch
    if "recognitionstatus" in keys or _is_list_with_key(root.get_value("nbest"), "lexical"):
        return formats.parse_azure_phrase
    if "status" in keys and ("audiourl" in keys or {"text", "words"} <= keys):
        return formats.parse_assemblyai
    if _get_type(record) == "transcript.text.done":
        return lambda event: formats.parse_openai_events([event])
    if _is_list_with_key(root.get_value("segments"), "text") or ("text" in keys and keys <= _OPENAI_KEYS):
        return formats.parse_whisper
    return formats.parse_alternative if isinstance(transcript, str) and keys <= _ALTERNATIVE_KEYS else None


def _is_list_with_key(items: Any, name: str, *, is_empty_accepted: bool = False) -> bool:
    if not isinstance(items, list):
        return False
    return any(isinstance(item, dict) and name in Node(item).keys for item in items) if items else is_empty_accepted


def _group_segments(responses: Iterable[Response]) -> Iterator[Iterable[Segment]]:
    messages = []
    for response in responses:
        if response.is_message:
            messages.append(replace(response, copies=()))  # The copies would keep every document in memory.
        else:
            yield response.segments
    if messages:
        yield _iterate_stream_segments(messages)


def _iterate_stream_segments(messages: Sequence[Response]) -> Iterator[Segment]:
    """Yield the final segments, joined up to each endpoint. An interim result counts only if the stream ends on it."""
    last_index = max((index for index, message in enumerate(messages) if message.segments), default=0)
    pending: list[Segment] = []
    for index, message in enumerate(messages):
        if not message.is_final and index != last_index:
            continue
        for segment in message.segments:
            if pending and segment.hypotheses[0].text and segment.hypotheses[0].speaker != _get_speaker(pending):
                yield replace(pending[0], hypotheses=join_segments(pending))
                pending = []
            pending += [segment] if segment.hypotheses[0].text else []
        if pending and (message.is_endpoint or index >= last_index):
            yield replace(pending[0], hypotheses=join_segments(pending))
            pending = []


def _get_speaker(segments: Sequence[Segment]) -> str | None:
    return segments[0].hypotheses[0].speaker


def _build_turns(segments: Iterable[Segment]) -> tuple[Turn, ...]:
    """Return one turn per user segment, with the preceding agent speech. A response without speech is a silent turn."""
    turns: list[Turn] = []
    system_utterances: list[str] = []
    for segment in segments:
        if segment.is_system:
            system_utterances.append(segment.hypotheses[0].text)
        elif segment.hypotheses[0].text:
            turns.append(Turn(" ".join(system_utterances), {"asr": segment.hypotheses}))
            system_utterances = []
    return tuple(turns) or (Turn(" ".join(system_utterances), {"asr": (Hypothesis(""),)}),)
