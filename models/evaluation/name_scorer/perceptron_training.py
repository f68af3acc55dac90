"""Trains a `Perceptron` with torch."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil

import torch
from torch import Tensor, nn

from ...text.perceptron import Perceptron

_BATCH_SIZE = 512
_LEARNING_RATE = 5e-3


def train_perceptron(
    layer_sizes: Sequence[int],
    compute_loss: Callable[[nn.Module, Tensor], Tensor],
    example_count: int,
    *,
    epoch_count: int,
    seed: int,
    weight_decay: float = 0.01,
) -> Perceptron:
    """Minimize `compute_loss`, which takes the model and the indices of a batch of examples."""
    torch.manual_seed(seed)
    linear_layers = [nn.Linear(*sizes) for sizes in pairwise(layer_sizes)]
    model = nn.Sequential(*[module for layer in linear_layers for module in (layer, nn.ReLU())][:-1])
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=weight_decay, fused=True)
    step_count = epoch_count * ceil(example_count / _BATCH_SIZE)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=step_count)
    for _ in range(epoch_count):
        for batch_indices in torch.randperm(example_count).split(_BATCH_SIZE):
            optimizer.zero_grad()
            compute_loss(model, batch_indices).backward()
            optimizer.step()
            scheduler.step()
    return Perceptron(
        tuple((layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy()) for layer in linear_layers)
    )
