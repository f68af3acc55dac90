"""Implements a padding-free T5 forward pass on the transformers model's weights, with the same hidden states.

The tokens of all sequences pass through the linear layers as one flat matrix. Only attention is padded, within small
groups of sequences of similar length. The cost of a randomly sampled batch therefore depends only on its token count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, Self

import torch

from .batching import TokenCounter, TokenSequence
from .dropout import apply_dropout
from .sparse_feed_forward import apply_relu_feed_forward

# On a CPU, one group's attention matrices should fit in the cache. On a GPU, fewer kernel launches are faster.
_SEQUENCES_PER_GROUP = {"cpu": 8, "cuda": 256}


def create_unpadded_token_counter() -> TokenCounter:
    token_count = 0

    def add_sequences(sequences: Sequence[TokenSequence]) -> int:
        nonlocal token_count
        token_count += sum(len(prompt) + len(continuation) + 1 for prompt, continuation in sequences)
        return token_count

    return add_sequences


@dataclass(frozen=True)
class _PaddingIndex:
    """Maps between the flat tokens of the encoder or the decoder and their positions in the padded groups."""

    tokens: torch.Tensor
    masks: list[torch.Tensor]
    """One mask per group, of shape [sequences, length]. It is False at padding."""
    flat_indices: torch.Tensor
    """The flat token index of each position in the concatenated groups. It is arbitrary at padding."""
    padded_indices: torch.Tensor
    """The position of each flat token in the concatenated groups."""

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], group_size: int, device: torch.device) -> Self:
        lengths = torch.tensor([len(row) for row in rows])
        masks = [torch.arange(int(group.max())) < group[:, None] for group in lengths.split(group_size)]
        is_token = torch.cat([mask.flatten() for mask in masks])
        tensors = torch.tensor(list(chain(*rows))), (is_token.cumsum(0) - 1), is_token.nonzero()[:, 0]
        tokens, flat_indices, padded_indices = (tensor.to(device) for tensor in tensors)
        return cls(tokens, [mask.to(device) for mask in masks], flat_indices, padded_indices)

    def pad_groups(self, flat: torch.Tensor, head_count: int) -> list[torch.Tensor]:
        """Convert `flat` from [tokens, hidden size] to one [sequences, heads, length, head size] tensor per group."""
        padded = _GatherRows.apply(flat, self.flat_indices, self.padded_indices)
        groups = padded.split([mask.numel() for mask in self.masks])
        return [g.view(*mask.shape, head_count, -1).transpose(1, 2) for g, mask in zip(groups, self.masks, strict=True)]

    def unpad_groups(self, groups: Sequence[torch.Tensor]) -> torch.Tensor:
        padded = torch.cat([group.transpose(1, 2).flatten(2).flatten(0, 1) for group in groups])
        return padded.index_select(0, self.padded_indices)


class _GatherRows(torch.autograd.Function):
    """Gathers flat rows into padded positions. Padding has no gradient, so backward is a gather, not a scatter-add."""

    @staticmethod
    def forward(ctx: Any, flat: torch.Tensor, flat_indices: torch.Tensor, padded_indices: torch.Tensor) -> torch.Tensor:
        ctx.padded_indices = padded_indices
        return flat.index_select(0, flat_indices)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return gradients[0].index_select(0, ctx.padded_indices), None, None


class UnpaddedT5:
    """Runs one batch. `output_indices[i][k]` is the hidden state row of sequence i after k continuation tokens."""

    def __init__(self, model: Any, sequences: Sequence[TokenSequence], dtype: torch.dtype) -> None:
        self._model, self._dtype = model, dtype
        device, start_id = model.device, model.generation_config.decoder_start_token_id
        group_size = _SEQUENCES_PER_GROUP[device.type]
        order = sorted(range(len(sequences)), key=lambda index: len(sequences[index].prompt))
        decoder_inputs = [(start_id, *sequences[index].continuation) for index in order]
        self._encoder_index = _PaddingIndex.from_rows([sequences[index].prompt for index in order], group_size, device)
        self._decoder_index = _PaddingIndex.from_rows(decoder_inputs, group_size, device)
        ends = dict(zip(order, accumulate(map(len, decoder_inputs)), strict=True))
        self.output_indices = [range(ends[i] - len(s.continuation) - 1, ends[i]) for i, s in enumerate(sequences)]
        self.tokens = self._encoder_index.tokens
        """The prompts' token IDs with type offsets. The caller embeds them."""

    def compute_hidden_states(self, embeddings: torch.Tensor) -> torch.Tensor:
        """Return the final decoder hidden states, scaled for the output layer."""
        model, encoder_index, decoder_index = self._model, self._encoder_index, self._decoder_index
        encoder, decoder = model.encoder, model.decoder
        padding_masks = [self._build_additive_mask(~mask)[:, None, None] for mask in encoder_index.masks]

        position_biases = self._compute_position_biases(encoder, encoder_index)
        biases = [bias + mask for bias, mask in zip(position_biases, padding_masks, strict=True)]
        hidden = self._apply_dropout(embeddings)
        for block in encoder.block:
            hidden = self._apply_attention(block.layer[0], hidden, encoder_index, biases=biases)
            hidden = self._apply_feed_forward(block.layer[1], hidden)
        memory = self._apply_dropout(self._apply_norm(encoder.final_layer_norm, hidden))

        # Sequences are right-padded, so the causal mask also masks the padding.
        biases = [
            bias + self._build_additive_mask(torch.ones_like(bias, dtype=torch.bool).triu(1))
            for bias in self._compute_position_biases(decoder, decoder_index)
        ]
        hidden = self._apply_dropout(decoder.embed_tokens(decoder_index.tokens))
        for block in decoder.block:
            hidden = self._apply_attention(block.layer[0], hidden, decoder_index, biases=biases)
            hidden = self._apply_attention(block.layer[1], hidden, decoder_index, biases=padding_masks, memory=memory)
            hidden = self._apply_feed_forward(block.layer[2], hidden)
        hidden = self._apply_dropout(self._apply_norm(decoder.final_layer_norm, hidden))
        return hidden * float(model.model_dim**-0.5 if model.config.scale_decoder_outputs else 1)

    def _apply_dropout(self, values: torch.Tensor) -> torch.Tensor:
        return apply_dropout(values, self._model.config.dropout_rate, training=self._model.training)

    def _build_additive_mask(self, is_masked: torch.Tensor) -> torch.Tensor:
        return torch.where(is_masked, torch.finfo(self._dtype).min / 2, 0).to(self._dtype)

    def _compute_position_biases(self, stack: Any, padding_index: _PaddingIndex) -> list[torch.Tensor]:
        lengths = [mask.shape[1] for mask in padding_index.masks]
        bias = stack.block[0].layer[0].SelfAttention.compute_bias(max(lengths), max(lengths))
        bias = bias.to(self._dtype).contiguous()
        return [bias[..., :length, :length] for length in lengths]

    def _apply_norm(self, norm: Any, hidden: torch.Tensor) -> torch.Tensor:
        normalized: torch.Tensor = _RMSNorm.apply(hidden, norm.weight, norm.variance_epsilon, self._dtype)
        return normalized

    def _apply_attention(
        self,
        layer: Any,
        hidden: torch.Tensor,
        query_index: _PaddingIndex,
        biases: Sequence[torch.Tensor],
        memory: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Apply self-attention, or cross-attention if the encoder output `memory` is provided."""
        attention = layer.SelfAttention if memory is None else layer.EncDecAttention
        normalized, head_count = self._apply_norm(layer.layer_norm, hidden), attention.n_heads
        source, source_index = (normalized, query_index) if memory is None else (memory, self._encoder_index)
        queries = query_index.pad_groups(attention.q(normalized), head_count)
        keys, values = (source_index.pad_groups(linear(source), head_count) for linear in (attention.k, attention.v))
        contexts = [
            self._apply_dropout((q @ k.mT + bias).softmax(-1)) @ v
            for q, k, v, bias in zip(queries, keys, values, biases, strict=True)
        ]
        return hidden + self._apply_dropout(attention.o(query_index.unpad_groups(contexts)))

    def _apply_feed_forward(self, layer: Any, hidden: torch.Tensor) -> torch.Tensor:
        dense, normalized = layer.DenseReluDense, self._apply_norm(layer.layer_norm, hidden)
        config = self._model.config
        # In bfloat16 or on a GPU, the dense products are faster than the sparse ones.
        # Pruning observes the dense layers with hooks, without gradients.
        is_sparse = config.feed_forward_proj == "relu" and self._dtype == torch.float32 and hidden.is_cpu
        if is_sparse and torch.is_grad_enabled():
            rate = config.dropout_rate if self._model.training else 0
            return hidden + self._apply_dropout(
                apply_relu_feed_forward(normalized, dense.wi.weight, dense.wo.weight, rate)
            )
        intermediate = (
            dense.act(dense.wi(normalized))
            if hasattr(dense, "wi")
            else dense.act(dense.wi_0(normalized)) * dense.wi_1(normalized)
        )
        return hidden + self._apply_dropout(dense.wo(self._apply_dropout(intermediate)))


class _RMSNorm(torch.autograd.Function):
    """Computes T5's RMS norm with half the memory passes that autograd needs on a CPU."""

    @staticmethod
    def forward(
        ctx: Any, hidden: torch.Tensor, weight: torch.Tensor, epsilon: float, dtype: torch.dtype
    ) -> torch.Tensor:
        scale = (torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square() / hidden.shape[-1] + epsilon).rsqrt()
        normalized = hidden * scale
        ctx.save_for_backward(normalized, scale, weight)
        output: torch.Tensor = (normalized * weight).to(dtype)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None, None]:
        normalized, scale, weight = ctx.saved_tensors
        gradient = gradients[0].to(normalized.dtype, copy=True)
        product = gradient * normalized
        projection = (product @ weight)[:, None] / normalized.shape[-1]
        return gradient.mul_(weight).addcmul_(normalized, projection, value=-1).mul_(scale), product.sum(0), None, None
