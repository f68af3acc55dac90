"""The experiment that evaluates name and time repair."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from .base import BaseConfig
from .experiment import DataConfig, ScoringHistoryConfig
from .sources import EntityTypeList, NameSource, StringList


def _check_time_examples(examples: list[str]) -> list[str]:
    if examples and not any(re.search(r"\d[:.]\d\d", example) for example in examples):
        raise ValueError(f"expected time format examples with digits, such as '3:08 pm', got {examples[0]!r}")
    return examples


TimeFormatExamples = Annotated[StringList, Field(max_length=100), AfterValidator(_check_time_examples)]


class NameRepairConfig(BaseConfig):
    """Configures the name sources, the name slots and the time format."""

    names: dict[str, NameSource] = {}
    """Local name lists and crawled dictionaries."""
    slots: dict[str, EntityTypeList]
    """Each name slot's entity types. Its training values are added to the first; an empty list disables the slot."""
    paper_slots: StringList = []
    """The slots that the rules of Jiang et al. apply to."""
    times_like: TimeFormatExamples = []
    """Time format examples. By default the format is inferred from the training annotations."""

    @field_validator("names")
    @classmethod
    def _check_local_sources(cls, sources: dict[str, NameSource]) -> dict[str, NameSource]:
        if remote_names := [name for name, source in sources.items() if source.url]:
            raise ValueError(f"{remote_names[0]} has a url; crawl it first, and set path to the resulting dictionary")
        return sources


class RealSpeechBenchmark(BaseConfig):
    """A benchmark of real recognisers' output. Paths are relative to `--data`; docs/name-scorer.md has the format."""

    title: str
    kind: Literal["sentences", "lookup"] = "sentences"
    """Whether names are repaired within sentences, or an N-best list is matched to one name."""
    dev: str
    """The rows on which thresholds are tuned."""
    test: str | None = None
    """The rows that are scored. Defaults to `dev`."""
    names: str | None = None
    """The name list for the rows that have none of their own."""


class RepairExperiment(NameRepairConfig, ScoringHistoryConfig):
    title: str
    notes: dict[str, str] = {}
    data: DataConfig
    benchmarks: dict[str, RealSpeechBenchmark | Literal[False]] = {}
    """Benchmarks on real speech. `false` omits one of the preset's."""


class DictionaryComparisonConfig(BaseConfig):
    """Holds the paths of two dictionary versions, and of the dialogues and the model that evaluate them."""

    old: str | None
    new: str
    dialogues: str
    model: str | None = None
    encoding: str | None = None
