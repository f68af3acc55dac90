"""Validates the `hypotheses` argument of `hear`, so that no status, id or score is taken for the caller's words."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from ...data_contracts.errors import RehearError
from ...data_contracts.readers.vendors.responses import VENDOR_NAMES, expand_response

_ACCEPTED_SHAPES = (
    "a string, a mapping with 'text' and an optional 'score', an N-best list of those, the parsed JSON response of "
    f"{VENDOR_NAMES}, or a mapping from recogniser name to any of these"
)
# A key that ends in one of these words is a field of an API response, unless the model has a recogniser of that name.
_RESPONSE_FIELD = re.compile(
    r"(?:^|_)(?:transcript|transcription|(?<!_to_)text|display|utterance|sentence|content|partial|delta|data|body"
    r"|status|state|reason|error|message|code|type|event|object|task|id|uuid|url|name|model|provider|version|format"
    r"|confidence|score|language|lang|locale|speaker|role|channel|start|end|offset|duration|time|timestamp|at"
    r"|result|alternative|segment|word|token|item|metadata)s?$"
)
_JSON_OBJECT = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')


def normalize_hypotheses(hypotheses: object, recognisers: Collection[str]) -> Any:
    """Return `hypotheses` as the `asr` field of a turn record. `recognisers` are the names that the model knows."""
    if isinstance(hypotheses, str) and _JSON_OBJECT.match(hypotheses):
        _reject("hypotheses is serialized JSON")
    hypotheses = _expand_response(hypotheses, "hypotheses")
    if not isinstance(hypotheses, Mapping):
        return _normalize_nbest(hypotheses, "hypotheses")
    if "text" in hypotheses:
        return [_normalize_hypothesis(hypotheses, "hypotheses")]
    for key in hypotheses:
        if not isinstance(key, str) or (key not in recognisers and _is_response_field(key)):
            _reject(f"the key {key!r:.40} of hypotheses is not a recogniser name")
    return {name: _normalize_nbest(nbest, f"hypotheses[{name!r:.40}]") for name, nbest in hypotheses.items()}


def _expand_response(value: object, location: str) -> object:
    try:
        return expand_response(value)
    except ValueError as error:
        raise RehearError(f"hear: invalid vendor response in {location}: {error}") from error


def _is_response_field(key: str) -> bool:
    return bool(_RESPONSE_FIELD.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", key).lower()))


def _normalize_nbest(nbest: object, location: str) -> list[dict[str, Any]] | None:
    if nbest is None:
        return None
    nbest = _expand_response(nbest, location)
    if not isinstance(nbest, list | tuple):
        return [_normalize_hypothesis(nbest, location)]
    records = [_normalize_hypothesis(item, f"{location}[{index}]") for index, item in enumerate(nbest)]
    # Alternatives cover the same audio, whereas words and segments follow each other.
    if len(records) > 1 and all(isinstance(r.get(key), int | float) for r in records for key in ("start", "end")):
        first, second = records[:2]
        if first["end"] <= second["start"] > first["start"]:
            _reject(f"{location} lists consecutive words or segments")
    return records


def _normalize_hypothesis(item: object, location: str) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": item}
    if not isinstance(item, Mapping):
        _reject(f"{location} is of type {type(item).__name__}")
    record = {str(key).strip().lower(): value for key, value in item.items()}
    if not isinstance(record.get("text"), str):
        _reject(f"{location} has no string under 'text'")
    return record


def _reject(cause: str) -> NoReturn:
    raise RehearError(f"hear: {cause}; expected {_ACCEPTED_SHAPES}")
