"""Distils a fine-tuned T5 into its pruned copy."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any, cast

import torch
from torch.utils.data import Subset

from ...data_contracts.config.training import TrainingConfig
from ..modeling.batching import TokenSequence
from ..modeling.language_model import LanguageModel, ModelOutput, TokenPosition
from ..modeling.pruning import prune_model
from ..modeling.sampled_softmax import SampledVocabulary
from .checkpoint import TrainerState
from .loss import MultitaskLoss, TrainingExample
from .trainer import train_model

_CALIBRATION_EXAMPLES, _CALIBRATION_BATCH_TOKENS = 200, 2000


@dataclass(frozen=True)
class DistillationLoss:
    """Averages the target's loss, the divergence from the teacher, and the error of the encoder's output.

    The encoder's output supervises every prompt token, whereas a target may have one informative token.
    """

    teacher: LanguageModel
    task_loss: MultitaskLoss

    def compute_loss(
        self, model: LanguageModel, examples: Sequence[TrainingExample], scheduled_sampling_probability: float = 0
    ) -> torch.Tensor:
        sequences = [sequence for example in examples for sequence in example.to_sequences()]
        positions = [TokenPosition(i, k) for i, example in enumerate(examples) for k in range(len(example.target))]
        vocabulary = self.task_loss.sample_vocabulary(model, examples)
        with torch.no_grad():
            expected, expected_memory = _run_model(self.teacher.to(model.device), sequences, positions, vocabulary)
        output, memory = _run_model(model, sequences, positions, vocabulary)
        target_loss = -output.gather_log_probs([token for example in examples for token in example.target]).sum()
        divergence = (expected.log_probs.exp() * (expected.log_probs - output.log_probs)).sum()
        memory_error = (memory - expected_memory).square().sum() / expected_memory.square().sum(-1).mean()
        return (target_loss + divergence + memory_error) / 2


def distil_model(
    model: LanguageModel,
    task_loss: MultitaskLoss,
    examples: Sequence[TrainingExample],
    compute_dev_score: Callable[[LanguageModel], float],
    config: TrainingConfig,
    seed: int = 0,
    checkpoint_path: Path | None = None,
) -> TrainerState:
    """Prune the fine-tuned `model` in place, and train it on the fraction `config.distillation` of `examples`."""
    criterion = DistillationLoss(deepcopy(model).eval(), task_loss)
    subset: Any = Subset(cast(Any, examples), range(ceil(config.distillation * len(examples))))
    calibration_examples = map(examples.__getitem__, range(min(len(examples), _CALIBRATION_EXAMPLES)))
    batches = model.iterate_batches(calibration_examples, TrainingExample.to_sequences, _CALIBRATION_BATCH_TOKENS)
    prune_model(model, [[sequence for example in batch for sequence in example.to_sequences()] for batch in batches])
    # The teacher's outputs are less noisy than the targets, which allows smaller batches and larger steps.
    config = replace(config, learning_rate=4 / 3 * config.learning_rate, batch_tokens=ceil(2 / 3 * config.batch_tokens))
    return train_model(model, criterion, subset, compute_dev_score, config, seed, checkpoint_path)


def _run_model(
    model: LanguageModel,
    sequences: Sequence[TokenSequence],
    positions: Sequence[TokenPosition],
    vocabulary: SampledVocabulary | None,
) -> tuple[ModelOutput, torch.Tensor]:
    """Also return the encoder's output, which is the input of the cross-attention's key projection."""
    memories: list[torch.Tensor] = []
    projection = model.model.decoder.block[0].layer[1].EncDecAttention.k
    with projection.register_forward_pre_hook(lambda _, inputs: memories.append(inputs[0])):
        output = model(sequences, positions, (), vocabulary)
    return output, memories[0].float()
