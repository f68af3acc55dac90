"""Arguments of `rehear train` and of the demo."""

from typing import Literal

from pydantic import Field

from .base import BaseConfig
from .repair import TimeFormatExamples
from .sources import StringList
from .training import Precision


class TrainingOptions(BaseConfig):
    minutes: float = Field(15.0, gt=0, le=10_000)
    """The approximate time budget for the entire run on this machine."""
    base_model: str = "google-t5/t5-small"
    """The hub name or directory of a sequence-to-sequence or causal model."""
    precision: Precision | Literal["auto"] = "auto"
    prune: bool = True
    """Whether a long run distils each T5 model into a pruned copy, which decodes faster."""
    seed: int = Field(0, ge=0, lt=2**31)


class DemoRequest(TrainingOptions):
    minutes: float = Field(4.0, gt=0, le=10_000)
    """The approximate time budget for the entire run on this machine."""


class TrainRequest(TrainingOptions):
    dialogues: StringList = Field(min_length=1)
    """Paths of the logs: CSV, TSV, Parquet, JSON Lines, chat logs, or directories of them."""
    out: str = Field(min_length=1)
    """The output model directory."""
    names: StringList = []
    """Paths of name lists. Each file is one entity type, unless it is a crawled dictionary."""
    later_names: StringList = []
    """Held-out name lists, which are used for repair but not for training."""
    columns: StringList = []
    """COLUMN=HEADER mappings, such as user=Transcript, or name=Branch for a name list."""
    encoding: str | None = None
    """The encoding of the logs and name lists, such as cp1252. Defaults to UTF-8."""
    times_like: TimeFormatExamples = []
    """Time format examples, such as 3:08 pm. By default the format is inferred from the data."""
    speak: int = Field(0, ge=0)
    """For a text-only corpus, the number of turns to synthesize and transcribe, at about one second per turn."""
