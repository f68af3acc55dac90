"""Configs that all experiments share: data files, fine-tuning, the default recipe, seeds and rows."""

from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..errors import RehearError
from .base import BaseConfig
from .sources import StringList
from .training import Precision, TrainingConfig

RECIPE_NAME = "best"
"""The default recipe's name in `--only` and in its predictions file."""
RECIPE_TEXT_INPUT_NAME = f"{RECIPE_NAME}-written"

Split = Literal["train", "dev", "test"]
MetricName = Literal["wer", "ser", "act_accuracy", "slot_f1", "frame_accuracy", "jga", "slot_error_rate"]
ConfigIdentifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


def _check_unique_seeds(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"a seed is repeated in {seeds}; expected unique values")
    return seeds


Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1), AfterValidator(_check_unique_seeds)]


def get_baseline_file_name(test_set_name: str) -> str:
    """Return the name of a report's baseline predictions file for the test set `best` or `best-written`."""
    return f"paper-method{test_set_name.removeprefix(RECIPE_NAME)}.jsonl.gz"


class DownloadConfig(BaseConfig):
    url: str
    path: str
    """The destination, relative to the data directory."""
    turns: int | None = None
    """The expected turn count. Mirrors repack archives, so a checksum would reject valid copies."""
    max_gigabytes: float = Field(4, gt=0)


class BaseDataConfig(BaseConfig):
    downloads: list[DownloadConfig] = []


class DataConfig(BaseDataConfig):
    train: list[str] = Field(min_length=1)
    dev: list[str] = Field(min_length=1)
    test: list[str] = Field(min_length=1)
    recogniser: str | None = None
    """The recogniser whose hypotheses are read. Defaults to the first in the files."""
    dialogues: dict[Split, Annotated[int, Field(ge=1)] | Literal["all"]] = {}
    """The maximum number of dialogues per split, sampled with a fixed seed."""


class FinetuneConfig(BaseConfig):
    """Configures the fine-tuning of a corrector or a tracker."""

    epochs: float = Field(1.0, gt=0)
    dev_turns: int = Field(300, ge=1)
    """The number of dev turns whose loss selects the checkpoint."""
    training: TrainingConfig = TrainingConfig()


class RecipeConfig(BaseConfig):
    """Configures the default recipe, which an experiment compares with its reproduction of a paper."""

    tokens: int = Field(ge=1000)
    """The training token budget. It alone sizes the run, so that every machine trains the same model."""
    base_model: str = "google-t5/t5-small"
    revision: str | None = None
    prune: bool = True
    """Whether to distil each T5 model that trains on at least a million tokens into a pruned copy."""
    against: str
    """The baseline row for the paired per-turn comparison."""
    published: dict[str, dict[str, dict[str, float]]] = {}
    """Published values to quote, keyed by test set, metric and source."""
    note: str = ""
    skip: str = ""


class Dstc2RecipeConfig(RecipeConfig):
    f1_tokens: int = Field(0, ge=0)
    """The token budget for continued training on DSTC2's batch hypotheses and `semantics.json`; 0 disables it."""


class Dstc11RecipeConfig(RecipeConfig):
    written: StringList = []
    """The files of the text-only test set. Defaults to the transcripts of the spoken test split."""


class ScoringHistoryConfig(BaseConfig):
    test_history: dict[str, str] = {}
    """Maps a test file's path to a statement of how often it has been scored, which the report prints."""

    def get_test_history(self, test_paths: Sequence[str]) -> str:
        """Return the statements whose key is one of `test_paths` or its last components, so other corpora get none."""
        suffixes = {PurePath(path).parts[i:] for path in test_paths for i in range(len(PurePath(path).parts))}
        return " ".join(history for key, history in self.test_history.items() if PurePath(key).parts in suffixes)


class BaseExperiment(ScoringHistoryConfig):
    """Defines the fields common to all experiments with rows."""

    name: ConfigIdentifier | None = None
    """The name of the report and model directories under REHEAR_HOME. Defaults to the flow's name."""
    title: str
    reference: str = ""
    """The citation for the published metric values."""
    notes: dict[str, str] = {}
    """Report notes on differences from the published setup that the config does not show."""
    published_setup: dict[str, Any] = {}
    """The config values that the publication states. The report lists those that differ in a run."""
    precision: Precision | Literal["auto"] = "auto"
    data: BaseDataConfig
    seeds: Seeds = [0]
    rows: dict[ConfigIdentifier, Any]
    pins: dict[str, str] = {}
    """Maps a step label, as the report prints it, to the key of the artifact that replaces the step's output."""

    best: RecipeConfig | None = None

    def is_recipe_selected(self, only: list[str] | None = None) -> bool:
        return self.best is not None and (RECIPE_NAME in only if only else not self.best.skip)

    def select_rows(self, only: list[str] | None = None) -> list[str]:
        """Return the names of the rows to run. A row listed in `only` runs even if its preset sets `skip`."""
        valid_names = [*self.rows, RECIPE_NAME] if self.best else list(self.rows)
        if unknown_names := [name for name in only or () if name not in valid_names]:
            raise RehearError(f"no row '{unknown_names[0]}'; the rows are {', '.join(valid_names)}")
        return [name for name, row in self.rows.items() if (name in only if only else not row.skip)]

    def list_unused_keys(self, row_names: Collection[str]) -> list[str]:
        """Return the keys of the config tables that do not affect the rows `row_names`."""
        return [f"rows.{name}" for name in self.rows if name not in row_names]

    @model_validator(mode="after")
    def _check_recipe(self) -> Self:
        if self.best and RECIPE_NAME in self.rows:
            raise ValueError(f"rows.{RECIPE_NAME}: this name is reserved for the default recipe; rename the row")
        if self.best and self.best.against not in self.rows:
            raise ValueError(f"best.against: '{self.best.against}' is not one of {', '.join(self.rows)}")
        return self
