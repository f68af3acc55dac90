"""Statistics of a training corpus."""

from dataclasses import dataclass

from .model_directory import PipelineConfig


@dataclass(frozen=True)
class CorpusProfile:
    pipeline_config: PipelineConfig
    """The inferred recognisers, slots and value formats. Thresholds are not yet tuned."""
    nbest_size: int
    """The median length of an N-best list."""
    transcribed_turn_count: int
    paired_turn_count: int
    """The number of turns with both a transcript and ASR hypotheses."""
    asr_act_turn_count: int
    """The number of turns with both ASR hypotheses and dialogue acts."""
    asr_state_turn_count: int
    """The number of turns with both ASR hypotheses and a state."""
    act_turn_count: int
    state_turn_count: int
    open_slots: dict[str, list[str]]
    """Maps each open-vocabulary name slot, where unseen values are likely, to the name lists for that slot."""
    replaceable_turn_fraction: float
    """The fraction of turns that introduce a name or a time, which slot replacement would change."""
    tokens_per_turn: dict[str, float]
    """The estimated token counts of a turn's `system`, `user`, `acts`, `state` and `changes`."""
