"""Exports, tunes, evaluates and saves trained models: the last steps of every flow that trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ...data_contracts.artifacts import Artifact
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.paths import get_home_directory
from ...tasks.report.model import write_model_card
from ...tasks.report.publishing import publish_model_location
from ...tasks.steps.evaluation import evaluate_pipeline
from ...tasks.steps.packaging import ExportedModels, save_model, tune_pipeline
from ...tasks.steps.training import export_model
from ...tasks.store.hashing import hash_value
from .step_runner import StepRunner

# An experiment's tables cover the full test split, so a sample is sufficient for its model card.
MODEL_CARD_TURN_COUNT = 1000


def export_models(runner: StepRunner, trained: Mapping[str, Artifact]) -> ExportedModels:
    return {name: (model, runner.run(export_model, name, model)) for name, model in trained.items()}


@dataclass(frozen=True)
class PackagedModel:
    runner: StepRunner
    models: ExportedModels
    tuned: Artifact
    scores: Artifact | None = None

    @classmethod
    def from_trained(
        cls,
        runner: StepRunner,
        trained: Mapping[str, Artifact],
        config: PipelineConfig,
        *,
        dev: Artifact,
        names: Sequence[Artifact] = (),
        labelled: Sequence[Artifact] = (),
        dev_labels: Sequence[Artifact] = (),
    ) -> Self:
        """Export the `trained` models and tune `config` on `dev`."""
        models = export_models(runner, trained)
        return cls(runner, models, runner.run(tune_pipeline, "", models, config, names, labelled, dev, dev_labels))

    def evaluate(self, test: Artifact, max_turn_count: int | None = None) -> Self:
        """Return a copy that has the scores on `test`."""
        return replace(
            self, scores=self.runner.run(evaluate_pipeline, "", self.models, self.tuned, test, max_turn_count)
        )

    def save(self, title: str, notes: Sequence[str], destination: Path | str) -> Path:
        """Save to a directory, or, for an experiment's name, to a content-addressed one under REHEAR_HOME."""
        card = self.runner.run(write_model_card, "", title, notes, self.tuned, self.scores)
        if isinstance(destination, str):
            artifacts = [self.tuned, card, *(artifact for pair in self.models.values() for artifact in pair)]
            digest = hash_value([artifact.digest for artifact in artifacts])
            destination = get_home_directory() / "models" / f"{destination}-{digest[:8]}"
            if destination.exists():
                publish_model_location(destination)
                return destination
        publish_model_location(model_directory := save_model(self.models, self.tuned, card, destination))
        return model_directory
