"""The augmentation, training and decoding steps of the corrector and the tracker, for one seed and precision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...data_contracts.artifacts import Artifact, Source
from ...data_contracts.config.corrector import CorrectorConfig
from ...data_contracts.config.experiment import FinetuneConfig
from ...data_contracts.config.tracker import TrackerConfig
from ...data_contracts.config.training import Precision
from ...models import hardware
from ...tasks.execution.ray_cluster import map_parallel
from ...tasks.steps.augmentation import replace_slots
from ...tasks.steps.inference import TurnsWithTranscripts, correct_transcripts, track_states
from ...tasks.steps.training import export_model, train_corrector, train_tracker
from ...tasks.steps.trippy import track_trippy_states, train_trippy
from .step_runner import StepRunner

# Each shard delexicalizes the corpus again, which takes as long as about 40 copies.
_COPIES_PER_SHARD = 51


@dataclass(frozen=True)
class ModelSteps:
    runner: StepRunner
    precision: Precision
    seed: int

    def replace_slots(
        self,
        turns: Artifact,
        names: Artifact,
        slots: Mapping[str, Sequence[str]],
        times_like: Sequence[str],
        copy_count: int,
    ) -> list[Artifact]:
        """Return the dialogues and `copy_count` copies of them, in shards that a cluster builds in parallel."""

        def build_shard(start: int) -> Artifact:
            indices = list(range(start, min(start + _COPIES_PER_SHARD, copy_count + 1)))
            label = f"{copy_count}x from {start}" if copy_count >= _COPIES_PER_SHARD else f"{copy_count}x"
            return self.runner.run(replace_slots, label, turns, names, slots, times_like, indices, self.seed)

        return map_parallel(build_shard, range(0, copy_count + 1, _COPIES_PER_SHARD))

    def train_corrector(
        self,
        name: str,
        base: Source | Artifact,
        turns: Sequence[Artifact],
        dev: Artifact,
        model: CorrectorConfig,
        finetune: FinetuneConfig,
    ) -> Artifact:
        finetune = _drop_subclass_fields(finetune)
        return self.runner.run(train_corrector, name, base, turns, dev, model, finetune, self.precision, self.seed)

    def train_tracker(
        self,
        name: str,
        base: Source | Artifact,
        turns: Sequence[TurnsWithTranscripts],
        dev: TurnsWithTranscripts,
        model: TrackerConfig,
        finetune: FinetuneConfig,
    ) -> Artifact:
        finetune = _drop_subclass_fields(finetune)
        return self.runner.run(train_tracker, name, base, turns, dev, model, finetune, self.precision, self.seed)

    def train_trippy(
        self,
        name: str,
        base: Source,
        turns: TurnsWithTranscripts,
        dev: TurnsWithTranscripts,
        model: TrackerConfig,
        finetune: FinetuneConfig,
    ) -> Artifact:
        finetune = _drop_subclass_fields(finetune)
        return self.runner.run(train_trippy, name, base, turns, dev, model, finetune, self.precision, self.seed)

    def correct_transcripts(self, name: str, model: Artifact, data_label: str, turns: Artifact) -> Artifact:
        export = self._export_for_cpu(name, model)
        return self.runner.run(correct_transcripts, f"{name} {data_label}", model, export, turns, self.precision)

    def track_states(self, name: str, model: Artifact, data_label: str, turns: TurnsWithTranscripts) -> Artifact:
        export = self._export_for_cpu(name, model)
        return self.runner.run(track_states, f"{name} {data_label}", model, export, turns, self.precision)

    def track_trippy_states(self, name: str, model: Artifact, data_label: str, turns: TurnsWithTranscripts) -> Artifact:
        return self.runner.run(track_trippy_states, f"{name} {data_label}", model, turns, self.precision)

    def _export_for_cpu(self, name: str, model: Artifact) -> Artifact | None:
        return self.runner.run(export_model, name, model) if hardware.get_device() == "cpu" else None


def _drop_subclass_fields(config: FinetuneConfig) -> FinetuneConfig:
    """Exclude fields that training does not read, such as `copies`, from the step's cache key."""
    return FinetuneConfig(**{name: getattr(config, name) for name in FinetuneConfig.model_fields})
