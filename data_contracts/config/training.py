"""Configs of the multi-task model, example sampling and the optimizer."""

from dataclasses import dataclass
from typing import Literal

from .fields import config_field

Precision = Literal["float32", "bfloat16"]
MultitaskInputSource = Literal["hypothesis", "transcript", "history"]


@dataclass(frozen=True)
class MultitaskConfig:
    reads: MultitaskInputSource = config_field("hypothesis", "Input source after the history; 'history' adds none.")
    history: int | Literal["all"] = config_field("all", "History length in utterances, including the system's latest.")
    transcript_weight: float = config_field(1.0, "α, the weight of the transcript loss.", ge=0)
    acts_weight: float = config_field(0.0, "β, the weight of the dialogue act loss.", ge=0)
    ranking_weight: float = config_field(0.0, "The weight of the classification loss.", ge=0)

    def __post_init__(self) -> None:
        if self.history != "all" and self.history < 0:
            raise ValueError(f"history must be 'all' or at least 0, got {self.history}")
        if not (self.transcript_weight or self.acts_weight or self.ranking_weight):
            raise ValueError("transcript_weight, acts_weight and ranking_weight are all 0; set at least one above 0")


@dataclass(frozen=True)
class SamplingConfig:
    epochs: float = config_field(3.0, "Epochs over the training turns; may be fractional.", gt=0)
    hypotheses: int = config_field(10, "Pairs per turn and epoch: the top hypothesis and a random sample.", ge=1)
    rivals: int = config_field(9, "Negative candidates per pair for the classifier.", ge=1)
    dev_turns: int = config_field(4000, "Number of dev turns whose loss selects the checkpoint.", ge=1)


@dataclass(frozen=True)
class TrainingConfig:
    learning_rate: float = config_field(6.25e-5, "Peak learning rate, which then decays linearly to 0.", gt=0)
    relative_rate: bool = config_field(False, "Scale each tensor's learning rate by its parameter RMS.")
    train_embeddings: bool = config_field(True, "If false, freeze the pretrained word embeddings, which is faster.")
    sampled_tokens: int = config_field(
        0, "Sampled softmax size (frequent and random tokens) of a T5 corrector or tracker; 0 disables it.", ge=0
    )
    distillation: float = config_field(
        0.0, "Further passes over the examples that distil a T5 corrector or tracker into a pruned copy.", ge=0, le=1
    )
    warmup: float = config_field(0.03, "Fraction of training used for learning rate warmup.", ge=0, lt=1)
    weight_decay: float = config_field(0.01, "AdamW weight decay, applied to matrices only.", ge=0)
    dropout: float | None = config_field(None, "Overrides every dropout rate of the base model.", ge=0, lt=1)
    scheduled_sampling: float = config_field(
        0.25, "Final fraction of pairs whose act tokens are conditioned on the predicted transcript.", ge=0, le=1
    )
    batch_tokens: int = config_field(2048, "Tokens per optimizer step; a shared prefix counts once.", ge=1)
    pack_tokens: int = config_field(1024, "Tokens per packed attention mask; 0 disables packing.", ge=0)
    evaluations: int = config_field(6, "Number of evenly spaced dev evaluations; the last follows training.", ge=1)
    patience: int = config_field(3, "Consecutive evaluations without improvement before early stopping.", ge=1)
