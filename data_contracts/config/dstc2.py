"""The experiment of Qian et al.: data files, a system config, and rows that override it."""

from collections.abc import Mapping
from itertools import product
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from ..validation import format_validation_error
from .base import BaseConfig, flatten_keys, merge_configs, unflatten_keys
from .decoding import DecodingConfig, InputTextSource
from .experiment import BaseExperiment, ConfigIdentifier, DataConfig, Dstc2RecipeConfig, MetricName
from .training import MultitaskConfig, Precision, SamplingConfig, TrainingConfig


class Dstc2SystemConfig(BaseConfig):
    """Configures the training and decoding of one system."""

    base_model: str = "openai-community/gpt2"
    """The hub name or directory of a causal or sequence-to-sequence model."""
    revision: str | None = None
    """A branch or commit of the hub model."""
    precision: Precision | Literal["auto"] = "auto"
    model: MultitaskConfig = MultitaskConfig()
    sampling: SamplingConfig = SamplingConfig()
    training: TrainingConfig = TrainingConfig()
    decoding: DecodingConfig = DecodingConfig()
    search: dict[str, Any] = {}
    """A grid of values for any of the keys above. Each combination is trained, and one is selected on dev."""


class Dstc2RowConfig(BaseConfig):
    """Configures one row of the results table. Extra keys override the experiment's system config."""

    model_config = ConfigDict(extra="allow")

    label: str = ""
    group: str = ""
    system: Literal["generate", "rescore", "rerank", "baseline"] = "generate"
    text: InputTextSource = "1-best"
    """The source of the user utterance for a generative model or a baseline."""
    predictions: str | None = None
    """A file of external predictions on the test split, scored instead of a trained model's."""
    published: dict[MetricName, float] = {}
    skip: str = ""
    """The reason for skipping the row. If empty, the row runs."""


class Dstc2Experiment(Dstc2SystemConfig, BaseExperiment):
    data: DataConfig
    best: Dstc2RecipeConfig | None = None
    rows: dict[ConfigIdentifier, Dstc2RowConfig] = Field(min_length=1)

    def resolve_system_config(self, row_name: str) -> Dstc2SystemConfig:
        defaults = self.model_dump(include=set(Dstc2SystemConfig.model_fields))
        return Dstc2SystemConfig.model_validate(merge_configs(defaults, self.rows[row_name].model_extra or {}))

    def expand_search_grid(self, row_name: str) -> list[tuple[dict[str, Any], Dstc2SystemConfig]]:
        """Return the overrides and the resulting system config for each point of the row's search grid."""
        config = self.resolve_system_config(row_name).model_dump()
        grid = flatten_keys(config["search"])
        for key, values in grid.items():
            if not isinstance(values, list):
                raise ValueError(f"search.{key} must be a list of values, got {values!r}")
        # An empty list lets a row disable a search dimension that it inherits from the experiment.
        grid = {key: [v for i, v in enumerate(values) if v not in values[:i]] for key, values in grid.items() if values}
        points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        return [
            (point, Dstc2SystemConfig.model_validate(merge_configs(config, unflatten_keys(point)))) for point in points
        ]

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        errors = []
        for name, row in self.rows.items():
            try:
                for _, system_config in self.expand_search_grid(name):
                    _check_system(row, system_config.model)
            except ValidationError as error:
                errors.append(f"rows.{name}.{format_validation_error(error)}")
            except ValueError as error:
                errors.append(f"rows.{name}: {error}")
        if errors:
            raise ValueError("; ".join(errors))
        return self


def _check_system(row: Dstc2RowConfig, model: MultitaskConfig) -> None:
    if row.predictions:
        return
    requirements: Mapping[str, tuple[bool, str]] = {
        "baseline": (row.text != "transcript", "a value of text other than 'transcript'"),
        "rerank": (model.ranking_weight > 0, "model.ranking_weight above 0"),
        "rescore": (model.transcript_weight > 0, "model.transcript_weight above 0"),
        "generate": (
            model.transcript_weight > 0 or model.acts_weight > 0,
            "model.transcript_weight or model.acts_weight above 0",
        ),
    }
    is_satisfied, requirement = requirements[row.system]
    if not is_satisfied:
        raise ValueError(f"system '{row.system}' requires {requirement}")
