"""Computes T5's ReLU feed-forward layer and its gradients from the nonzero activations only.

About 95% of the activations are 0, so five of the six matrix products of a training step are sparse.
"""

from typing import Any

import torch
from torch.nn import functional

from .dropout import apply_dropout

# Above this fraction of nonzero activations, as in a pruned model, dense products are faster.
_MAX_DENSITY = 0.12


def apply_relu_feed_forward(
    inputs: torch.Tensor, input_weight: torch.Tensor, output_weight: torch.Tensor, dropout_rate: float = 0
) -> torch.Tensor:
    """Return `dropout(relu(inputs @ input_weight.T)) @ output_weight.T` for float32 CPU tensors."""
    preactivations = functional.linear(inputs, input_weight)
    indices = torch.from_numpy((preactivations.detach().numpy().ravel() > 0).nonzero()[0])
    if len(indices) > _MAX_DENSITY * preactivations.numel():
        return functional.linear(apply_dropout(preactivations.relu(), dropout_rate, training=True), output_weight)
    if dropout_rate:
        indices = indices[torch.rand(len(indices)) >= dropout_rate]
    values = preactivations.detach().flatten()[indices]
    output: torch.Tensor = _SparseFeedForward.apply(inputs, input_weight, output_weight, indices, values)
    return output / (1 - dropout_rate) if dropout_rate else output


class _SparseFeedForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: torch.Tensor) -> torch.Tensor:
        inputs, input_weight, output_weight, indices, values = tensors
        tokens, neurons = indices // len(input_weight), indices % len(input_weight)
        neuron_outputs = output_weight.T.contiguous()
        ctx.save_for_backward(inputs, input_weight, neuron_outputs, tokens, neurons, values)
        return _multiply_sparse(tokens, neurons, values, neuron_outputs, len(inputs))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, None, None]:
        inputs, input_weight, neuron_outputs, tokens, neurons, values = ctx.saved_tensors
        gradient, token_count, neuron_count = gradients[0].contiguous(), len(inputs), len(input_weight)
        # This kernel computes the dot product of `gradient[token]` and `neuron_outputs[neuron]` for each pair.
        value_gradients = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            gradient, neuron_outputs, neurons, _compute_offsets(tokens, token_count), tokens, 0
        )
        order = torch.from_numpy(neurons.numpy().astype("uint16").argsort(kind="stable"))
        transposed = neurons[order], tokens[order]
        return (
            _multiply_sparse(tokens, neurons, value_gradients, input_weight, token_count),
            _multiply_sparse(*transposed, value_gradients[order], inputs, neuron_count),
            _multiply_sparse(*transposed, values[order], gradient, neuron_count).T,
            None,
            None,
        )


def _multiply_sparse(
    rows: torch.Tensor, columns: torch.Tensor, values: torch.Tensor, dense: torch.Tensor, row_count: int
) -> torch.Tensor:
    """Multiply a matrix in coordinate format, sorted by row, by `dense`."""
    offsets = _compute_offsets(rows, row_count)
    return functional.embedding_bag(columns, dense.detach(), offsets, mode="sum", per_sample_weights=values)


def _compute_offsets(rows: torch.Tensor, row_count: int) -> torch.Tensor:
    return torch.searchsorted(rows, torch.arange(row_count))
