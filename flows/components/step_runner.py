"""Runs steps under labels, applies pins, and records the artifact of each step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from ...data_contracts.artifacts import Artifact
from ...data_contracts.config.experiment import RECIPE_NAME, BaseExperiment
from ...data_contracts.errors import RehearError
from ...data_contracts.results import StepRecord, TuningDecision
from ...models.scoring.metrics import compute_selection_score
from ...tasks.execution.step import Step
from ...tasks.store.artifact_store import Store


@dataclass
class StepRunner:
    """Labels each step `row/seed/step:detail`, omitting the row or the seed if they share the step."""

    pins: Mapping[str, Artifact]
    prefix: str = ""
    steps: list[StepRecord] = field(default_factory=list)
    decisions: list[TuningDecision] = field(default_factory=list)
    detail_prefix: str = ""
    """Precedes each label's detail, so that the same steps can run again on other data."""
    _results: dict[str, tuple[object, Artifact]] = field(default_factory=dict)

    def run[**P](self, step: Step[P], detail: str, /, *args: P.args, **kwargs: P.kwargs) -> Artifact:
        detail = f"{self.detail_prefix} {detail}".strip()
        label = self.prefix + step.name + (f":{detail}" if detail else "")
        cached_arguments, artifact = self._results.get(label, (None, None))
        if artifact is None or cached_arguments != (args, kwargs):
            artifact = self.pins.get(label) or step.run(label, *args, **kwargs)
            self.steps.append(StepRecord(label, artifact, pinned=label in self.pins))
            self._results[label] = (args, kwargs), artifact
        return artifact

    def list_steps(self) -> list[StepRecord]:
        """Return the distinct steps sorted by label, so that a report is independent of completion order."""
        return sorted(set(self.steps), key=lambda step: (step.label, step.artifact.key))

    def with_prefix(self, prefix: str) -> Self:
        """Return a runner that shares this one's records and appends `prefix` to its label prefix."""
        return replace(self, prefix=self.prefix + prefix)

    def select_best_option(self, subject: str, dev_scores: dict[str, dict[str, float]]) -> int:
        """Record the option with the best `dev_scores` and return its index. The first option wins a tie."""
        best_option = min(dev_scores, key=lambda option: compute_selection_score(dev_scores[option]))
        self.decisions.append(TuningDecision(subject, dev_scores, best_option))
        return list(dev_scores).index(best_option)


def resolve_pins(experiment: BaseExperiment) -> dict[str, Artifact]:
    """Validate the pins before any step runs, since a mistyped label would silently retrain for hours."""
    store, pins = Store(), {}
    seeds = list(map(str, experiment.seeds))
    prefixes = {"", *seeds, *(f"{row}/{seed}" for row in (*experiment.rows, RECIPE_NAME) for seed in seeds)}
    for label, key in experiment.pins.items():
        manifest = store.touch_artifact(store.resolve_key(key))
        if not manifest:
            raise RehearError(f"pins: {label}: the artifact {key} is corrupt")
        prefix, _, step_name = label.partition(":")[0].rpartition("/")
        if step_name != manifest.step:
            raise RehearError(f"pins: {label}: {key} is the output of the step '{manifest.step}', not '{step_name}'")
        if prefix not in prefixes or (step_name.startswith("train") and not prefix):
            raise RehearError(f"pins: {label}: expected row/seed/step, with a row and a seed of this experiment")
        pins[label] = manifest.artifact
    return pins
