"""Implements a sampled softmax. With the full vocabulary, the output layer takes a fifth of a T5 training step."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Self

import torch
from torch.nn import functional


@dataclass(frozen=True)
class SampledVocabulary:
    tokens: torch.Tensor
    """Token IDs in ascending order."""
    log_weights: torch.Tensor
    """Log importance weights, which scale the sampled tokens to account for the unsampled ones."""

    @classmethod
    def from_random_sample(
        cls, required_tokens: Sequence[int], sample_size: int, vocabulary_size: int, device: torch.device
    ) -> Self:
        """Select `required_tokens` plus `sample_size` other tokens, sampled uniformly."""
        is_selected = torch.zeros(vocabulary_size, dtype=torch.bool)
        is_selected[list(required_tokens)] = True
        candidates = (~is_selected).nonzero()[:, 0]
        sampled_tokens = candidates[torch.randperm(len(candidates))[:sample_size]]
        is_selected[sampled_tokens] = True
        log_weights = torch.zeros(vocabulary_size)
        log_weights[sampled_tokens] = log(max(1, len(candidates) / sample_size))
        return cls(is_selected.nonzero()[:, 0].to(device), log_weights[is_selected].to(device))

    def compute_logits(self, hidden_states: torch.Tensor, output_weight: torch.Tensor) -> torch.Tensor:
        return functional.linear(hidden_states, output_weight[self.tokens]).float() + self.log_weights

    def find_columns(self, tokens: torch.Tensor) -> torch.Tensor:
        return torch.searchsorted(self.tokens, tokens)
