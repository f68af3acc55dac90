"""The request and response bodies of the HTTP API. Their docstrings are the descriptions in the OpenAPI schema."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, WithJsonSchema

from ..pipeline.result import Result

MAX_REQUEST_BYTES = 1 << 20
MAX_DIALOGUE_BYTES = MAX_REQUEST_BYTES * 3 // 4
"""The size limit of a returned `dialogue`, which must fit into the next request together with a turn."""

# The pipeline validates these values, with clearer messages than those of a union type.
_Hypotheses = Annotated[JsonValue, WithJsonSchema({"type": ["string", "array", "object", "null"]})]
_Name = Annotated[JsonValue, WithJsonSchema({"type": ["string", "object"]})]


class TurnRequest(BaseModel):
    """One user turn."""

    # With `str_max_length` set, pydantic also rejects lone surrogates, which cannot be encoded as UTF-8.
    model_config = ConfigDict(
        extra="forbid", strict=True, str_max_length=MAX_REQUEST_BYTES, use_attribute_docstrings=True
    )

    asr: _Hypotheses = Field(
        examples=["a train to rose pine", ["a train to rose pine", {"text": "a tray to roscine", "score": -4.2}]]
    )
    """What `hear` takes: a string, an N-best list, a mapping from recogniser to either, or a vendor's response."""
    system: str | None = None
    """The system utterance that precedes this turn."""
    names: list[_Name] | None = Field(None, examples=[["Rosepine"]])
    """Additional names for this dialogue, as strings or objects with `name` and `aliases`. `dialogue` retains them."""
    dialogue: str | None = Field(None, examples=[None])
    """The `dialogue` of the previous response. Omit it in the first turn."""
    commit: bool = True
    """If false, the returned `dialogue` is unchanged. Use this for partial hypotheses."""


@dataclass(frozen=True, kw_only=True)
class TurnResponse(Result):
    """The fields of the turn's result, and `dialogue`: an opaque string to send with the next turn."""

    dialogue: str


class HealthResponse(BaseModel):
    """The server is ready. `invalid_name_lists` counts the lists whose last reload failed."""

    status: Literal["ok"] = "ok"
    name_count: int
    invalid_name_lists: int


class ErrorResponse(BaseModel):
    """The reason why a request was rejected."""

    detail: str
