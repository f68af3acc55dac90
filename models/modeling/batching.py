"""Collates token sequences into a batch for one forward pass. All collators yield the same hidden states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Protocol

import torch

from .tokenization import Tokens


class TokenSequence(NamedTuple):
    prompt: Tokens
    continuation: Tokens


@dataclass(frozen=True)
class CollatedBatch:
    tokens: torch.Tensor
    """Token IDs with type offsets, of shape [rows, length]. The caller embeds them."""
    model_inputs: dict[str, torch.Tensor]
    """The other keyword arguments of the model's forward pass."""
    output_indices: list[Sequence[int]]
    """`output_indices[i][k]` indexes the flattened output of sequence i after k continuation tokens."""


TokenCounter = Callable[[Sequence[TokenSequence]], int]
"""A token counter adds sequences to a batch and returns the batch's cumulative token count."""


class Collator(Protocol):
    def create_token_counter(self) -> TokenCounter: ...

    def collate_batch(self, sequences: Sequence[TokenSequence], dtype: torch.dtype) -> CollatedBatch: ...


class PaddedCollator:
    """Pads each sequence to one row. This is the reference implementation for any causal model."""

    def create_token_counter(self) -> TokenCounter:
        return _create_padded_token_counter()

    def collate_batch(self, sequences: Sequence[TokenSequence], dtype: torch.dtype) -> CollatedBatch:
        tokens, mask = pad_sequences([prompt + continuation for prompt, continuation in sequences])
        prompt_ends = [row * tokens.shape[1] + len(prompt) for row, (prompt, _) in enumerate(sequences)]
        indices = [range(end - 1, end + len(s.continuation)) for end, s in zip(prompt_ends, sequences, strict=True)]
        return CollatedBatch(tokens, {"attention_mask": mask}, list(indices))


@dataclass(frozen=True)
class EncoderDecoderCollator:
    """Passes the prompt to the encoder. This is the reference implementation for a sequence-to-sequence model."""

    decoder_start_id: int

    def create_token_counter(self) -> TokenCounter:
        return _create_padded_token_counter()

    def collate_batch(self, sequences: Sequence[TokenSequence], dtype: torch.dtype) -> CollatedBatch:
        tokens, mask = pad_sequences([sequence.prompt for sequence in sequences])
        decoder_ids, _ = pad_sequences([(self.decoder_start_id, *sequence.continuation) for sequence in sequences])
        width = decoder_ids.shape[1]
        indices = [range(row * width, row * width + len(s.continuation) + 1) for row, s in enumerate(sequences)]
        return CollatedBatch(tokens, {"attention_mask": mask, "decoder_input_ids": decoder_ids}, list(indices))


@dataclass(frozen=True)
class PrefixTreeCollator:
    """Packs sequences into a prefix tree, so that a shared history or a duplicate pair is computed once.

    Nodes are stored in depth-first order. A node's position ID is its depth, and it attends only to its ancestors.
    The tree is split into rows of about `pack_tokens` tokens, because attention is quadratic in the row length.
    """

    pack_tokens: int

    def create_token_counter(self) -> TokenCounter:
        children: dict[tuple[int, int], int] = {}
        prompt_nodes: dict[Tokens, int] = {}

        def insert_tokens(node: int, tokens: Tokens) -> int:
            for token in tokens:
                node = children.setdefault((node, token), len(children))
            return node

        def add_sequences(sequences: Sequence[TokenSequence]) -> int:
            for prompt, continuation in sequences:
                if prompt not in prompt_nodes:
                    prompt_nodes[prompt] = insert_tokens(-1, prompt)
                insert_tokens(prompt_nodes[prompt], continuation)
            return len(children)

        return add_sequences

    def collate_batch(self, sequences: Sequence[TokenSequence], dtype: torch.dtype) -> CollatedBatch:
        # In sorted order, each sequence shares its longest common prefix with its predecessor.
        unique_sequences = sorted({prompt + continuation for prompt, continuation in sequences})
        prefix_lengths = [0, *map(_get_common_prefix_length, unique_sequences, unique_sequences[1:])]
        row_spans = self._split_rows(unique_sequences, prefix_lengths)
        rows = [_PackedRow(unique_sequences[start:end], prefix_lengths[start:end]) for start, end in row_spans]

        tokens, _ = pad_sequences([row.tokens for row in rows])
        width = tokens.shape[1]
        position_ids, _ = pad_sequences([row.depths for row in rows])
        subtree_ends, _ = pad_sequences([row.subtree_ends for row in rows])
        index = torch.arange(width)
        # A padding token attends to itself, because softmax needs at least one unmasked key per query.
        subtree_ends = torch.maximum(subtree_ends, index + 1)
        is_visible = (index[None, :] <= index[:, None]) & (index[None, :, None] < subtree_ends[:, None, :])
        mask = torch.where(is_visible, 0, torch.finfo(dtype).min).to(dtype)[:, None]  # [rows, 1, query, key]

        paths = {sequence: (i * width, path) for i, row in enumerate(rows) for sequence, path in row.paths.items()}
        output_indices: list[Sequence[int]] = []
        for prompt, continuation in sequences:
            offset, path = paths[prompt + continuation]
            output_indices.append([offset + node for node in path[len(prompt) - 1 :]])
        return CollatedBatch(tokens, {"attention_mask": mask, "position_ids": position_ids}, output_indices)

    def _split_rows(self, sequences: list[Tokens], prefix_lengths: list[int]) -> list[tuple[int, int]]:
        """Return the span of `sequences` in each row. Row lengths are balanced to minimize padding."""

        def find_row_starts(max_row_length: int) -> list[int]:
            starts, row_length = [0], 0
            for index, (sequence, prefix_length) in enumerate(zip(sequences, prefix_lengths, strict=True)):
                row_length += len(sequence) - prefix_length
                if row_length > max_row_length and index > starts[-1]:
                    starts.append(index)
                    row_length = len(sequence)
            return starts

        node_count = sum(map(len, sequences)) - sum(prefix_lengths)
        max_length = max(map(len, sequences))
        # Each row repeats the prefix that it shares with the previous row, so rows near `max_length` save nothing.
        row_count = ceil(node_count / max(self.pack_tokens, 2 * max_length))
        low, high = max_length, node_count
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if len(find_row_starts(middle)) <= row_count else (middle + 1, high)
        starts = find_row_starts(high)
        return list(zip(starts, [*starts[1:], len(sequences)], strict=True))


class _PackedRow:
    def __init__(self, sequences: list[Tokens], prefix_lengths: list[int]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.subtree_ends: list[int] = []
        self.paths: dict[Tokens, list[int]] = {}
        path: list[int] = []
        for sequence, prefix_length in zip(sequences, [0, *prefix_lengths[1:]], strict=True):
            self._close_subtrees(path[prefix_length:])
            first_node = len(self.tokens)
            self.tokens += sequence[prefix_length:]
            self.depths += range(prefix_length, len(sequence))
            self.subtree_ends += [0] * (len(sequence) - prefix_length)
            self.paths[sequence] = path = [*path[:prefix_length], *range(first_node, len(self.tokens))]
        self._close_subtrees(path)

    def _close_subtrees(self, nodes: list[int]) -> None:
        for node in nodes:
            self.subtree_ends[node] = len(self.tokens)


def pad_sequences(rows: Sequence[Sequence[int]], *, pad_left: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
    """Zero-pad `rows` to equal length, and return them with their attention mask."""
    width = max(map(len, rows))
    paddings = [[0] * (width - len(row)) for row in rows]
    tokens = [[*padding, *row] if pad_left else [*row, *padding] for row, padding in zip(rows, paddings, strict=True)]
    mask = torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]
    return torch.tensor(tokens), (mask.flip(1) if pad_left else mask).long()


def _get_common_prefix_length(first: Tokens, second: Tokens) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _create_padded_token_counter() -> TokenCounter:
    row_count = width = 0

    def add_sequences(sequences: Sequence[TokenSequence]) -> int:
        nonlocal row_count, width
        row_count += len(sequences)
        width = max(width, *(len(prompt) + len(continuation) for prompt, continuation in sequences))
        return row_count * width

    return add_sequences
