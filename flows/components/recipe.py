"""The steps of the default recipe, which `rehear train` and every experiment run. See docs/recipe.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...data_contracts.artifacts import Artifact, Source
from ...data_contracts.config.corrector import CorrectorConfig
from ...data_contracts.config.experiment import FinetuneConfig
from ...data_contracts.config.tracker import TrackerConfig
from ...data_contracts.corpus_profile import CorpusProfile
from ...data_contracts.model_directory import CORRECTOR, TRACKER
from ...models.training.planning import TrainingPlan, TrainingSchedule
from ...tasks.steps.augmentation import generate_clean_turns, simulate_asr
from ...tasks.steps.data import filter_asr_dialogues, generate_names
from ...tasks.steps.inference import TurnsWithTranscripts
from ...tasks.steps.scoring import select_one_best
from .data import MIN_ERROR_MODEL_PAIRS, fit_or_default_error_model
from .model_steps import ModelSteps
from .packaging import PackagedModel

_DEV_TURN_COUNT = 300


@dataclass(frozen=True)
class RecipeData:
    train: Artifact
    dev: Artifact
    augmentation_names: Artifact
    repair_names: Sequence[Artifact]
    held_out_names: Artifact | None = None
    """Names that must not occur in the training data."""
    dev_labels: Sequence[Artifact] = ()
    recogniser_aliases: Mapping[str, str] = field(default_factory=dict)
    """Maps each recogniser's name in the corpus files to its name in the turns."""


def run_recipe(
    steps: ModelSteps, base: Source | Artifact, data: RecipeData, profile: CorpusProfile, plan: TrainingPlan
) -> PackagedModel:
    """Train the models of `plan` and tune the pipeline on the dev split."""
    trainer, trained = _RecipeTrainer(steps, base, data, profile, plan.copy_count), {}
    if plan.corrector:
        trained[CORRECTOR] = trainer.train_corrector(*plan.corrector)
    if plan.tracker:
        trained[TRACKER] = trainer.train_tracker(*plan.tracker)
    config = plan.pipeline_config.add_recogniser_aliases(data.recogniser_aliases)
    return PackagedModel.from_trained(
        steps.runner,
        trained,
        config,
        dev=data.dev,
        names=data.repair_names,
        labelled=[data.train],
        dev_labels=data.dev_labels,
    )


@dataclass(frozen=True)
class _RecipeTrainer:
    steps: ModelSteps
    base: Source | Artifact
    data: RecipeData
    profile: CorpusProfile
    copy_count: int

    def train_corrector(self, model: CorrectorConfig, schedule: TrainingSchedule) -> Artifact:
        turns = [self._select_observed_turns(CORRECTOR, schedule) for _ in range(schedule.epoch_count)]
        if schedule.synthetic_turn_count:
            turns.append(self._generate_turns(CORRECTOR, schedule.synthetic_turn_count, seed_offset=0))
        if self.profile.transcribed_turn_count:
            slots, count = list(self.profile.open_slots), schedule.clean_turn_count
            turns.append(
                self.steps.runner.run(generate_clean_turns, "", self.data.train, slots, count, self.steps.seed)
            )
        finetune = FinetuneConfig(dev_turns=_DEV_TURN_COUNT, training=schedule.training)
        return self.steps.train_corrector(CORRECTOR, self.base, turns, self.data.dev, model, finetune)

    def train_tracker(self, model: TrackerConfig, schedule: TrainingSchedule) -> Artifact:
        """Train on references and 1-best texts. Corrector output lies between them, so no corrector is needed."""
        turns = [
            self._pair_with_one_best("observed", self._select_observed_turns(TRACKER, schedule))
            for _ in range(schedule.epoch_count)
        ]
        if noisy_count := schedule.synthetic_turn_count // 3:
            clean = self._generate_turns("clean", 2 * noisy_count, seed_offset=1)
            noisy = self._generate_turns("noisy", noisy_count, seed_offset=2)
            is_fitted = self.profile.paired_turn_count >= MIN_ERROR_MODEL_PAIRS
            turns += [(clean, clean), self._pair_with_one_best("synthetic", noisy, has_corpus_recognisers=is_fitted)]
        dev = self._pair_with_one_best("dev", self.data.dev)
        finetune = FinetuneConfig(dev_turns=_DEV_TURN_COUNT, training=schedule.training)
        return self.steps.train_tracker(TRACKER, self.base, turns, dev, model, finetune)

    def _select_observed_turns(self, label: str, schedule: TrainingSchedule) -> Artifact:
        return self.steps.runner.run(filter_asr_dialogues, label, self.data.train, schedule.observed_turn_count)

    def _generate_turns(self, label: str, turn_count: int, *, seed_offset: int) -> Artifact:
        """Return turns with replaced names and times, and with simulated hypotheses."""
        data, slots, runner, seed = self.data, self.profile.open_slots, self.steps.runner, self.steps.seed
        names = runner.run(generate_names, "", data.augmentation_names, data.held_out_names, data.train, slots, seed)
        entity_types, times_like = {slot: [slot] for slot in slots}, self.profile.pipeline_config.times_like
        copies = self.steps.replace_slots(data.train, names, entity_types, times_like, self.copy_count)
        error_model = fit_or_default_error_model(data.train, self.profile.paired_turn_count, runner)
        return runner.run(simulate_asr, label, copies, error_model, turn_count, seed + seed_offset)

    def _pair_with_one_best(
        self, label: str, turns: Artifact, *, has_corpus_recognisers: bool = True
    ) -> TurnsWithTranscripts:
        recogniser = next(iter(self.profile.pipeline_config.recognisers), "") if has_corpus_recognisers else ""
        return turns, self.steps.runner.run(select_one_best, label, turns, recogniser)
