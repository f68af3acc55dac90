"""Prunes a T5 model for one task: it removes layers and most feed-forward neurons.

A narrow domain uses a small part of a pretrained model. Each feed-forward layer retains the neurons that best explain
its output on calibration data, and a least-squares fit of their output weights replaces the others.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from math import ceil
from typing import Any

import torch
from torch import nn

from .batching import TokenSequence
from .language_model import LanguageModel

# Relative to the mean squared activation. It keeps the fit near the original weights where calibration data is scarce.
_RIDGE = 0.01


def is_prunable(language_model: LanguageModel) -> bool:
    """Return whether the model is a T5 that is not yet pruned."""
    config = language_model.model.config
    return bool(config.model_type == "t5" and config.d_ff > config.d_model)


def prune_model(language_model: LanguageModel, calibration_batches: Sequence[Sequence[TokenSequence]]) -> None:
    """Retain two thirds of the layers, and `d_model` neurons per layer."""
    model, config = language_model.model, language_model.model.config
    remove_layers(model, ceil(2 * config.num_layers / 3), ceil(2 * config.num_decoder_layers / 3))
    prune_feed_forward(language_model, calibration_batches, config.d_model)


def remove_layers(model: Any, encoder_layer_count: int, decoder_layer_count: int) -> None:
    """Retain evenly spaced layers. They include the first, which holds the position biases of its stack."""
    for stack, count in ((model.encoder, encoder_layer_count), (model.decoder, decoder_layer_count)):
        indices = torch.linspace(0, len(stack.block) - 1, count).add(0.5).long().tolist()
        stack.block = nn.ModuleList(stack.block[index] for index in indices)
        stack.config.num_layers = count
        for index, block in enumerate(stack.block):
            for module in filter(lambda module: hasattr(module, "layer_idx"), block.modules()):
                module.layer_idx = index
    model.config.num_layers, model.config.num_decoder_layers = encoder_layer_count, decoder_layer_count


@torch.no_grad()
def prune_feed_forward(
    language_model: LanguageModel, batches: Sequence[Sequence[TokenSequence]], neuron_count: int
) -> None:
    model = language_model.model
    layers = [block.layer[-1] for stack in (model.encoder, model.decoder) for block in stack.block]
    grams = [torch.zeros(model.config.d_ff, model.config.d_ff, device=model.device) for _ in layers]

    def accumulate_gram(gram: torch.Tensor, _: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        activations = inputs[0].flatten(0, -2).float()
        norms = output.flatten(0, -2).float().norm(dim=1, keepdim=True)
        # A few tokens have outputs 100 times larger than the others, and would dominate the fit.
        activations = activations / norms.clamp(min=norms.median())
        with torch.autocast(model.device.type, enabled=False):
            gram.addmm_(activations.T, activations)

    with ExitStack() as hooks:
        for layer, gram in zip(layers, grams, strict=True):
            hooks.enter_context(layer.DenseReluDense.wo.register_forward_hook(partial(accumulate_gram, gram)))
        for batch in batches:
            language_model.eval()(batch, [])
    for layer, gram in zip(layers, grams, strict=True):
        dense = layer.DenseReluDense
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
        neurons = _select_neurons(gram, dense.wo.weight, neuron_count)
        fitted = torch.linalg.solve(gram[neurons][:, neurons].double(), (gram[neurons] @ dense.wo.weight.T).double())
        for name, linear in dense.named_children():
            if isinstance(linear, nn.Linear):
                weight = fitted.T.float() if name == "wo" else linear.weight[neurons]
                linear.weight = nn.Parameter(weight.contiguous())
                linear.out_features, linear.in_features = weight.shape
    model.config.d_ff = neuron_count


def _select_neurons(gram: torch.Tensor, output_weight: torch.Tensor, count: int) -> list[int]:
    """Select greedily the neuron that explains most of the remaining output, by a pivoted Cholesky decomposition."""
    covariances = gram @ output_weight.T
    # Normalize the output channels, because a few are far larger than the others.
    covariances /= (covariances * output_weight.T).sum(0).sqrt()
    variances, factors, neurons = gram.diagonal().clone(), gram.new_zeros(count, len(gram)), list[int]()
    for rank in range(count):
        gains = torch.linalg.vector_norm(covariances, dim=1).square() / variances
        gains[neurons] = -1
        neurons.append(neuron := int(gains.argmax()))
        deviation = variances[neuron].sqrt()
        factors[rank] = (gram[neuron] - factors[:rank, neuron] @ factors[:rank]) / deviation
        covariances.addr_(factors[rank], covariances[neuron] / deviation, alpha=-1)
        variances -= factors[rank].square()
    return neurons
