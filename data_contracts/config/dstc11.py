"""The experiment of Jiang et al.: test conditions, augmentation, correctors, a tracker, and rows."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ..validation import format_validation_error
from .base import BaseConfig, merge_configs
from .corrector import CorrectorConfig
from .experiment import (
    BaseDataConfig,
    BaseExperiment,
    ConfigIdentifier,
    Dstc11RecipeConfig,
    FinetuneConfig,
)
from .repair import NameRepairConfig, TimeFormatExamples
from .sources import StringList
from .tracker import TrackerConfig

CountOrAll = Annotated[int, Field(ge=1)] | Literal["all"]


class ConditionConfig(BaseConfig):
    """Configures one speech condition. The condition is skipped if its test files are missing."""

    label: str
    train: StringList = []
    dev: StringList = []
    test: StringList = Field(min_length=1)
    recognisers: StringList = Field(min_length=1)
    """The recogniser names in the files. Rows refer to them as asr1, asr2 and so on."""
    published: str = ""
    """The key of this condition in each row's `published` table."""
    url: str = ""
    """The base URL for downloading the files by name."""
    note: str = ""


class Dstc11DataConfig(BaseDataConfig):
    written: StringList = Field(min_length=1)
    """The text-only corpus with states, for slot replacement. The first path that exists is read."""
    dev_labels: StringList = []
    """Optional additional dev dialogues, whose slot values are added to the test-time name dictionary."""
    conditions: dict[ConfigIdentifier, ConditionConfig] = Field(min_length=1)
    """Models are trained and tuned on the first condition that has train and dev files."""
    dialogues: dict[Literal["written", "train", "dev", "test"], CountOrAll] = {}
    """The maximum number of dialogues per split, sampled with a fixed seed."""


class AugmentedFinetuneConfig(FinetuneConfig):
    """Configures fine-tuning on slot-replaced dialogues with simulated ASR errors."""

    base_model: str = "google-t5/t5-small"
    revision: str | None = None
    copies: int = Field(ge=0, le=9999)
    """The number of slot-replaced copies, in addition to the original dialogues."""
    turns: CountOrAll = "all"
    """The number of turns to sample from the augmented data."""


class CorrectorFinetuneConfig(FinetuneConfig):
    """Configures fine-tuning on observed ASR hypotheses."""

    model: CorrectorConfig = CorrectorConfig()
    two_stage: bool = False
    """Whether to initialize from the `first_stage` weights instead of `first_stage.base_model`."""


class TrackerFinetuneConfig(AugmentedFinetuneConfig):
    architecture: Literal["generative", "trippy"] = "generative"
    """'trippy' takes an encoder as `base_model`, and reads only `slots`, `history` and `input_tokens` of `model`."""
    model: TrackerConfig = TrackerConfig()
    text: ConfigIdentifier
    """The corrector whose output is the tracker's training input."""


class SlotSchemaConfig(BaseConfig):
    """Configures the file of slot descriptions and categorical values that the D3ST format reads."""

    path: str = ""
    """If empty, slots are described by their names, and categorical values come from the training data."""
    url: str = ""
    rename: dict[str, str] = {}
    """Maps a slot's name in the file to its name in the dialogues."""


class Dstc11RowConfig(BaseConfig):
    label: str
    table: Literal[3, 4, 5, 6] = 4
    """Table 4 uses the test split, 5 and 6 the dev split, and 3 both. Table 5 scores transcripts, the others states."""
    text: ConfigIdentifier = "better"
    """A corrector, a recogniser (asr1...), 'better' (the best recogniser on dev) or 'transcript' (the reference)."""
    repair: list[Literal["names", "times"]] = []
    tracker: dict[str, Any] = {}
    """Overrides of the experiment's `tracker`."""
    predictions: dict[ConfigIdentifier, str] = {}
    """Maps a condition to a file of external predictions, scored instead of a trained model's."""
    published: dict[str, dict[str, float]] = {}
    skip: str = ""

    @property
    def split(self) -> Literal["dev", "test"]:
        return "test" if self.table in (3, 4) else "dev"

    @property
    def task(self) -> Literal["correction", "tracking"]:
        return "correction" if self.table == 5 else "tracking"


class Dstc11Experiment(NameRepairConfig, BaseExperiment):
    published_sizes: dict[str, int] = {}
    """The data set sizes in the paper's Table 1."""
    quoted: dict[str, dict[str, dict[str, float]]] = {}
    """The metric values of the other systems in the paper's Table 3."""
    headline: ConfigIdentifier
    """The row that reproduces the full system of Jiang et al."""
    baseline: ConfigIdentifier
    """The baseline row for all subsequent rows of Table 4."""
    data: Dstc11DataConfig
    best: Dstc11RecipeConfig | None = None
    times_like: TimeFormatExamples = Field(min_length=1)
    replaced_slots: StringList
    """The slots whose values slot replacement substitutes."""
    first_stage: AugmentedFinetuneConfig
    corrector: CorrectorFinetuneConfig
    correctors: dict[ConfigIdentifier, dict[str, Any]]
    """Maps each corrector's name to its overrides of `corrector`."""
    tracker: TrackerFinetuneConfig
    slot_schema: SlotSchemaConfig = SlotSchemaConfig()
    rows: dict[ConfigIdentifier, Dstc11RowConfig] = Field(min_length=1)

    def resolve_corrector_config(self, name: str) -> CorrectorFinetuneConfig:
        return CorrectorFinetuneConfig.model_validate(merge_configs(self.corrector.model_dump(), self.correctors[name]))

    def resolve_tracker_config(self, row: Dstc11RowConfig) -> TrackerFinetuneConfig:
        return TrackerFinetuneConfig.model_validate(merge_configs(self.tracker.model_dump(), row.tracker))

    def has_d3st_row(self, row_names: Collection[str]) -> bool:
        return any(self.resolve_tracker_config(self.rows[name]).model.format == "d3st" for name in row_names)

    def list_unused_keys(self, row_names: Collection[str]) -> list[str]:
        return [*super().list_unused_keys(row_names), *([] if self.has_d3st_row(row_names) else ["slot_schema"])]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        max_recogniser_count = max(len(condition.recognisers) for condition in self.data.conditions.values())
        aliases = [f"asr{index}" for index in range(1, max_recogniser_count + 1)]
        text_sources = ["better", "transcript", *aliases, *self.correctors]
        references: list[tuple[str, str, list[str]]] = [
            (key, getattr(self, key), list(self.rows)) for key in ("headline", "baseline")
        ]
        references += [
            (key, slot, list(self.slots)) for key in ("replaced_slots", "paper_slots") for slot in getattr(self, key)
        ]
        location = ""
        try:
            for name in self.correctors:
                location = f"correctors.{name}"
                recognisers = self.resolve_corrector_config(name).model.recognisers
                references += [(location, recogniser, aliases) for recogniser in recognisers]
            for name, row in self.rows.items():
                location = f"rows.{name}.tracker"
                references += [
                    (f"rows.{name}.text", row.text, text_sources),
                    (f"{location}.text", self.resolve_tracker_config(row).text, text_sources),
                ]
                references += [(f"rows.{name}.predictions", key, list(self.data.conditions)) for key in row.predictions]
        except ValidationError as error:
            raise ValueError(f"{location}.{format_validation_error(error)}") from error
        if errors := [
            f"{key}: '{name}' is not one of {', '.join(valid_names)}"
            for key, name, valid_names in references
            if name not in valid_names
        ]:
            raise ValueError("; ".join(dict.fromkeys(errors)))
        for key, row_name in {"headline": self.headline, "best.against": self.best and self.best.against}.items():
            if row_name and self.resolve_tracker_config(self.rows[row_name]).architecture == "trippy":
                raise ValueError(f"{key}: '{row_name}' has a TripPy tracker, which a pipeline cannot run")
        return self
