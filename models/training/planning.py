"""Derives the default recipe's hyperparameters from a corpus profile and a token budget. See docs/recipe.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Any

from ...data_contracts.config.corrector import CorrectorConfig
from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.config.tracker import TrackerConfig
from ...data_contracts.config.training import Precision, TrainingConfig
from ...data_contracts.corpus_profile import CorpusProfile
from ...data_contracts.model_directory import PipelineConfig
from .. import hardware

MIN_TRAINING_TURNS = 50
"""A model is not trained on fewer turns than this."""

# Training throughput of T5-small on one core.
_TOKENS_PER_SECOND = {"bfloat16": 1500, "float32": 450}
_T5_SMALL_SIZE = 12 * 512**2
_GPU_CORE_EQUIVALENT = 30
_MAX_RECOGNISERS, _MAX_HYPOTHESES = 5, 10
_MAX_EPOCHS, _MAX_EPOCHS_WITH_COPIES, _MAX_COPIES = 8, 3, 12
_BEAM_SIZE = 4
_MIN_REPLACEABLE_FRACTION = 0.1
# The corrector's gain from simulated ASR errors saturates. The tracker's does not, so it has no such limit.
_MAX_SYNTHETIC_PAIRS = 20_000
# Beyond this count, the model would memorize the unfamiliar sentences instead of learning to copy.
_MAX_CLEAN_TURNS = 1000
# A model that trains on fewer tokens is not pruned, because its time is better spent on accuracy.
_MIN_DISTILLATION_TOKENS = 1_000_000
# The time of training and distillation, relative to training alone.
_DISTILLATION_TIME_FACTOR = 1.6


@dataclass(frozen=True)
class TrainingSchedule:
    """Defines one model's data mix: `epoch_count` epochs of observed turns, plus turns from slot-replaced copies."""

    observed_turn_count: int
    epoch_count: int
    synthetic_turn_count: int
    training: TrainingConfig

    @property
    def total_turn_count(self) -> int:
        return self.epoch_count * self.observed_turn_count + self.synthetic_turn_count

    @property
    def clean_turn_count(self) -> int:
        """The number of generated turns that need no correction, which a corrector trains on in addition."""
        return min(self.total_turn_count // 5, _MAX_CLEAN_TURNS)


@dataclass(frozen=True)
class TrainingPlan:
    corrector: tuple[CorrectorConfig, TrainingSchedule] | None
    tracker: tuple[TrackerConfig, TrainingSchedule] | None
    copy_count: int
    """The number of slot-replaced corpus copies from which synthetic turns are sampled."""
    pipeline_config: PipelineConfig
    """The initial config for tuning."""


def compute_held_out_turn_counts(minutes: float) -> dict[str, int]:
    return {"dev": int(min(max(40 * minutes, 200), 1500)), "test": int(min(max(60 * minutes, 300), 3000))}


def estimate_token_budget(minutes: float, precision: Precision, model_config: Mapping[str, Any]) -> int:
    """Estimate the training tokens that fit in `minutes` from the model size, `precision` and the thread count.

    Throughput is not measured, so that a repeated command produces the same plan and hits the cache.
    """
    effective_cores = _GPU_CORE_EQUIVALENT if hardware.get_device() == "cuda" else hardware.get_thread_count() ** 0.6
    # The remaining time is reserved for startup, tuning and scoring.
    seconds = 60 * max(0.7 * (minutes - 1.5), 0.25 * minutes)
    return int(seconds * effective_cores * _TOKENS_PER_SECOND[precision] / _estimate_relative_size(model_config))


def plan_timed_training(profile: CorpusProfile, token_budget: int, *, prune: bool) -> TrainingPlan:
    """Plan training and distillation that together take the time of `token_budget` training tokens."""
    plan = plan_training(profile, int(token_budget / _DISTILLATION_TIME_FACTOR), prune=prune)
    is_distilled = any(stage and stage[1].training.distillation for stage in (plan.corrector, plan.tracker))
    return plan if is_distilled else plan_training(profile, token_budget)


def plan_training(
    profile: CorpusProfile, token_budget: int, *, include_tracker: bool = True, prune: bool = False
) -> TrainingPlan:
    """Plan training within `token_budget`. If a tracker is also trained, the corrector uses at most half of it.

    With `prune`, distillation follows a long training run, in addition to the budget.
    """
    tokens, corrector, tracker = profile.tokens_per_turn, None, None
    transcribed_count, state_count = profile.transcribed_turn_count, profile.state_turn_count
    asr_act_count, asr_state_count = profile.asr_act_turn_count, profile.asr_state_turn_count
    has_acts = profile.act_turn_count >= MIN_TRAINING_TURNS and 2 * profile.act_turn_count >= transcribed_count
    has_tracker = include_tracker and state_count >= MIN_TRAINING_TURNS and bool(asr_state_count or transcribed_count)
    if transcribed_count >= MIN_TRAINING_TURNS or (has_acts and asr_act_count):
        config = _build_corrector_config(profile, has_acts=has_acts)
        hypothesis_count = max(1, len(config.recognisers)) * config.hypotheses
        turn_tokens = 4 + (2 + (0.35 if config.merged else 0.7) * (hypothesis_count - 1)) * tokens["user"]
        turn_tokens += tokens["user"] + min(tokens["system"], 18) + 1.3 * tokens["acts"] if has_acts else 0
        observed_count = asr_act_count if has_acts else profile.paired_turn_count
        budget = token_budget / (2 if has_tracker else 1)
        schedule = _build_schedule(
            profile, budget, turn_tokens, observed_count, _MAX_EPOCHS_WITH_COPIES, _MAX_SYNTHETIC_PAIRS, prune=prune
        )
        corrector = config, schedule
        token_budget -= min(token_budget // 2, int(schedule.total_turn_count * turn_tokens))
    if has_tracker:
        # The factors account for slot name prefixes that the state lists once, and for downsampled no-change turns.
        turn_tokens = 0.87 * (7 + tokens["state"] / 2 + sum(tokens[field] for field in ("system", "user", "changes")))
        # Observed hypotheses matter less to the tracker, so they get one epoch if most annotated turns lack them.
        max_epochs = 1 if state_count > 2 * asr_state_count else _MAX_EPOCHS_WITH_COPIES
        schedule = _build_schedule(
            profile, token_budget, turn_tokens, asr_state_count, max_epochs, token_budget, prune=prune
        )
        tracker = TrackerConfig(copied_slots=tuple(profile.pipeline_config.name_slots), quiet_every=5), schedule
    synthetic_count = max((stage[1].synthetic_turn_count for stage in (corrector, tracker) if stage), default=0)
    # Generate twice the required copies, so that a dialogue is rarely sampled twice with the same names.
    copy_count = 2 * ceil(synthetic_count / max(1, transcribed_count))
    # N-best input makes the corrector's output ambiguous too, so use beam search with MBR decoding.
    search = SearchConfig("beam", _BEAM_SIZE, consensus=True) if corrector and corrector[0].merged else SearchConfig()
    pipeline_config = profile.pipeline_config.model_copy(update={"search": search, "tracker_beams": _BEAM_SIZE})
    return TrainingPlan(corrector, tracker, copy_count, pipeline_config)


def _build_corrector_config(profile: CorpusProfile, *, has_acts: bool) -> CorrectorConfig:
    recognisers = tuple(profile.pipeline_config.recognisers)[:_MAX_RECOGNISERS]
    hypothesis_count = min(profile.nbest_size, _MAX_HYPOTHESES // max(1, len(recognisers)))
    # With one hypothesis per recogniser, concatenation is as short as a confusion network and easier to learn.
    use_confusion_network = hypothesis_count > 1
    return CorrectorConfig(
        recognisers,
        hypothesis_count,
        context=has_acts,
        acts=has_acts,
        merged=use_confusion_network,
        thinned=0.3 if use_confusion_network else 0.0,
        single_source=0.15 if use_confusion_network else 0.25,
    )


def _estimate_relative_size(config: Mapping[str, Any]) -> float:
    """Return the size of a transformers `config` relative to T5-small. Fixed overheads make the minimum 1."""
    hidden_size = next((config[key] for key in ("d_model", "hidden_size", "n_embd") if config.get(key)), 512)
    layer_count = next((config[key] for key in ("num_layers", "num_hidden_layers", "n_layer") if config.get(key)), 6)
    return float(max(1, layer_count * (2 if config.get("is_encoder_decoder") else 1) * hidden_size**2 / _T5_SMALL_SIZE))


def _build_schedule(
    profile: CorpusProfile,
    token_budget: float,
    turn_tokens: float,
    available_count: int,
    max_epochs_with_copies: int,
    max_synthetic_count: int,
    *,
    prune: bool,
) -> TrainingSchedule:
    """Divide `token_budget` between up to `available_count` observed turns and synthetic turns.

    `turn_tokens` is the token count per turn. `max_epochs_with_copies` applies only if synthetic turns are used.
    """
    turn_budget = max(int(token_budget / turn_tokens), MIN_TRAINING_TURNS)
    transcribed_count = profile.transcribed_turn_count
    # Synthetic copies add new names and times, or simulated hypotheses for text-only dialogues.
    use_copies = transcribed_count and (
        profile.replaceable_turn_fraction >= _MIN_REPLACEABLE_FRACTION or transcribed_count > 2 * available_count
    )
    # Observed hypotheses are more informative, so synthetic turns get a third of the budget plus any surplus.
    observed_count = min(available_count, turn_budget * 2 // 3 if use_copies else turn_budget)
    max_epochs = (
        min(max_epochs_with_copies, turn_budget // (3 * available_count or 1))
        if use_copies
        else min(_MAX_EPOCHS, turn_budget // (available_count or 1))
    )
    epoch_count = max(1, max_epochs) if available_count else 0
    remaining_budget = turn_budget - epoch_count * observed_count
    synthetic_count = min(remaining_budget, transcribed_count * _MAX_COPIES, max_synthetic_count) if use_copies else 0
    # Round to two significant digits, so that small changes of the corpus or the budget rarely change the schedule.
    synthetic_count = round(synthetic_count, min(0, 2 - len(str(synthetic_count))))
    total_count = epoch_count * observed_count + synthetic_count
    training = TrainingConfig(
        learning_rate=3e-3,
        relative_rate=True,
        train_embeddings=False,
        sampled_tokens=1500,
        warmup=0.05,
        # Dropout slows convergence and helps only if utterances repeat, so it scales with the repetition count.
        dropout=round(min(max(0.02 * (total_count / max(transcribed_count, available_count) - 1), 0), 0.1), 2),
        # A short run converges further with many small batches.
        batch_tokens=int(min(max(1.2 * sqrt(total_count * turn_tokens), 500), 4000)),
        evaluations=1,
        distillation=float(prune and total_count * turn_tokens >= _MIN_DISTILLATION_TOKENS),
    )
    return TrainingSchedule(observed_count, epoch_count, synthetic_count, training)
