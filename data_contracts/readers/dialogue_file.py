"""The dialogue file: JSON Lines, optionally gzipped, with one dialogue per line. See docs/formats.md."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ..dialogues import Dialogue, Hypothesis, Turn
from ..errors import RehearError
from ..validation import format_validation_error
from .read_context import ReadContext
from .table_rows import is_ignored, is_metadata_name, is_transcript_header
from .text_files import MAX_LINE_CHARACTERS, is_gzip, read_lines
from .turn_ids import parse_turn_id, sort_turn_indices
from .vendors.responses import expand_response


class _Record(BaseModel):
    # With `str_max_length` set, pydantic also rejects lone surrogates, which cannot be encoded as UTF-8.
    # Inputs are hidden, because Prefect logs the traceback, including the `ValidationError` that caused an error.
    model_config = ConfigDict(
        coerce_numbers_to_str=True, allow_inf_nan=False, str_max_length=MAX_LINE_CHARACTERS, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, record: Any) -> Any:
        # Unknown keys are ignored, so a transcript under `User` would otherwise be dropped silently.
        if not isinstance(record, dict):
            return record
        return {key.strip().lower(): value for key, value in record.items()}


class _Hypothesis(_Record):
    text: str
    score: float | None = None
    word_confidences: tuple[Annotated[float, Field(ge=0, le=1)] | None, ...] | None = None
    speaker: str | None = None

    @model_validator(mode="after")
    def _check_word_count(self) -> Self:
        if self.word_confidences and (count := len(self.word_confidences)) != (expected := len(self.text.split())):
            raise ValueError(f"word_confidences has {count} items, expected {expected}: one per word of text")
        return self

    def build_hypothesis(self) -> Hypothesis:
        return Hypothesis(self.text, self.score, self.word_confidences or (), speaker=self.speaker)


def _coerce_nbest(value: Any) -> list[Any]:
    value = expand_response(value)
    hypotheses = value if isinstance(value, list) else [] if value is None else [value]
    return [hypothesis if isinstance(hypothesis, dict) else {"text": hypothesis} for hypothesis in hypotheses]


def _coerce_asr_mapping(asr: Any) -> Any:
    return asr if isinstance(asr, dict) else {} if asr is None else {"asr": asr}


_NBest = Annotated[list[_Hypothesis], BeforeValidator(_coerce_nbest)]


class _Turn(_Record):
    system: str | None = None
    asr: Annotated[dict[str, _NBest], BeforeValidator(_coerce_asr_mapping)] = {}
    user: str | None = None
    acts: str | None = None
    state: dict[str, str] | None = None

    def build_turn(self) -> Turn:
        asr = {name: tuple(h.build_hypothesis() for h in nbest) for name, nbest in self.asr.items()}
        return Turn(self.system or "", asr, self.user, acts=self.acts, state=self.state)


def _coerce_recorded_asr(asr: Any) -> Any:
    """Read `{"text": ...}` as one hypothesis, and reject metadata in the position of a recogniser."""
    asr = expand_response(asr)
    if not isinstance(asr, dict) or isinstance(asr.get("text"), str):
        return {} if asr is None else {"asr": asr}
    for name, value in asr.items():
        if isinstance(value, float | bool) or (isinstance(value, str | int) and is_metadata_name(name)):
            raise ValueError(f'{name!r} is not a recogniser; a hypothesis is a string or {{"text": ..., "score": ...}}')
    return asr


class _RecordedTurn(_Turn):
    model_config = ConfigDict(extra="allow")

    asr: Annotated[dict[str, _NBest], BeforeValidator(_coerce_recorded_asr)] = {}
    turn: str | None = Field(None, validation_alias=AliasChoices("turn", "turn_id", "turn_index", "turn_number"))


class _Dialogue(_Record):
    model_config = ConfigDict(extra="allow")

    id: str = Field(min_length=1)
    turns: list[_RecordedTurn]
    split: str | None = None


def read_dialogue_file(path: Path, context: ReadContext) -> Iterator[Dialogue]:
    for line_number, line in enumerate(read_lines(path, context.encoding), 1):
        if line.strip():
            yield parse_dialogue(line.rstrip(), f"{path}, line {line_number}", context)


def parse_dialogue(record: Any, location: str, context: ReadContext) -> Dialogue:
    """Validate `record`, which is a JSON string or a parsed JSON value, and convert it to a dialogue."""
    try:
        parsed = _Dialogue.model_validate_json(record) if isinstance(record, str) else _Dialogue.model_validate(record)
    except ValidationError as error:
        reason = format_validation_error(error).replace("at line 1 column", "at column")
        is_root_error = not error.errors()[0]["loc"]
        hint = ' (each line must be one complete dialogue: {"id": ..., "turns": [...]})' if is_root_error else ""
        raise RehearError(f"{location}: {reason}{hint}") from error
    _record_unknown_keys(parsed, location, context)
    use_file_order = is_ignored("turn", context.columns)
    turn_ids = [None if use_file_order else parse_turn_id(turn.turn) for turn in parsed.turns]
    indices = sort_turn_indices(turn_ids, [f"{location}, turns.{index}" for index in range(len(turn_ids))])
    turns = tuple(parsed.turns[index].build_turn() for index in indices)
    split = (parsed.split or "").strip().lower() or None
    return Dialogue(parsed.id, turns, split, tuple(id for i in indices if (id := turn_ids[i]) is not None))


def _record_unknown_keys(dialogue: _Dialogue, location: str, context: ReadContext) -> None:
    for key in dict.fromkeys(key for record in (dialogue, *dialogue.turns) for key in record.model_extra or ()):
        if not is_ignored(key, context.columns):
            hint = "; the key of a reference transcript is 'user'" if is_transcript_header(key) else ""
            context.skipped.record(location, f"skipped the unknown key {key[:80]!r}{hint}")


def parse_recorded_turn(record: Any, location: str) -> Turn:
    return parse_turn(record, location, _RecordedTurn)


def parse_turn(record: Any, location: str, schema: type[_Turn] = _Turn) -> Turn:
    try:
        return schema.model_validate(record).build_turn()
    except ValidationError as error:
        raise RehearError(f"{location}: {format_validation_error(error)}") from error


def write_dialogue_file(dialogues: Iterable[Dialogue], path: Path) -> None:
    """Write `dialogues`, omitting absent fields. Equal dialogues produce identical bytes."""
    with gzip.GzipFile(path, "wb", mtime=0) if is_gzip(path) else path.open("wb") as file:
        for dialogue in dialogues:
            file.write(serialize_dialogue(dialogue).encode() + b"\n")


def serialize_dialogue(dialogue: Dialogue) -> str:
    split = {"split": dialogue.split} if dialogue.split else {}
    turns = list(map(serialize_turn, dialogue.turns))
    if dialogue.turn_ids:
        turns = [{"turn": turn_id, **turn} for turn_id, turn in zip(dialogue.turn_ids, turns, strict=True)]
    fields = {"id": dialogue.id, **split, "turns": turns}
    return json.dumps(fields, ensure_ascii=False)


def serialize_hypothesis(hypothesis: Hypothesis) -> str | dict[str, Any]:
    confidences = list(hypothesis.word_confidences) or None
    fields = {"score": hypothesis.score, "word_confidences": confidences, "speaker": hypothesis.speaker}
    present_fields = {key: value for key, value in fields.items() if value is not None}
    return {"text": hypothesis.text, **present_fields} if present_fields else hypothesis.text


def serialize_turn(turn: Turn) -> dict[str, Any]:
    asr = {recogniser: list(map(serialize_hypothesis, nbest)) for recogniser, nbest in turn.asr.items()}
    fields: dict[str, Any] = {"system": turn.system or None, "asr": asr or None}
    fields |= {"user": turn.user, "acts": turn.acts, "state": turn.state}
    return {key: value for key, value in fields.items() if value is not None}
