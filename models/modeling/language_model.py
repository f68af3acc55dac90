"""Extends a pretrained language model with token type embeddings and a classification head."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import PreTrainedModel

from ...data_contracts.config.training import Precision
from .batching import (
    CollatedBatch,
    Collator,
    EncoderDecoderCollator,
    PaddedCollator,
    PrefixTreeCollator,
    TokenCounter,
    TokenSequence,
)
from .sampled_softmax import SampledVocabulary
from .tokenization import TokenType
from .trainable_model import TrainableModel
from .unpadded_t5 import UnpaddedT5, create_unpadded_token_counter

# These architectures accept explicit position IDs and a 4D attention mask; a test verifies each one. ALiBi, sliding
# windows and recurrence depend on a token's index in the row, which packing changes.
PACKABLE_MODEL_TYPES = frozenset({"gpt2", "gpt_neox", "llama", "qwen2", "qwen3"})


class TokenPosition(NamedTuple):
    """Identifies the hidden state of a sequence after `prefix_length` tokens of its continuation."""

    sequence_index: int
    prefix_length: int


class ModelOutput(NamedTuple):
    log_probs: torch.Tensor
    """Next-token log-probabilities, of shape [unique positions, vocabulary]."""
    row_indices: torch.Tensor
    """The row of `log_probs` for each requested prediction position."""
    classifier_scores: torch.Tensor
    """The classification head's score at each requested classifier position."""
    sampled_vocabulary: SampledVocabulary | None = None
    """The columns of `log_probs`, or None if they are the full vocabulary."""

    def gather_log_probs(self, tokens: Sequence[int]) -> torch.Tensor:
        """Return the log-probability of `tokens[i]` at prediction position i."""
        token_ids = torch.tensor(tokens, dtype=torch.long, device=self.row_indices.device)
        columns = self.sampled_vocabulary.find_columns(token_ids) if self.sampled_vocabulary else token_ids
        return self.log_probs[self.row_indices, columns]


class AuxiliaryHeads(nn.Module):
    """Holds the parameters added to the base model. Zero initialization preserves the pretrained outputs."""

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.types = nn.Embedding(len(TokenType), embedding_size, padding_idx=TokenType.OUTPUT)
        self.ranker = nn.Linear(hidden_size, 1, bias=False)
        nn.init.zeros_(self.types.weight)
        nn.init.zeros_(self.ranker.weight)


class LanguageModel(TrainableModel):
    def __init__(self, model: PreTrainedModel, precision: Precision, pack_tokens: int) -> None:
        super().__init__(model, precision)
        embeddings: Any = self.model.get_input_embeddings().weight
        self.vocabulary_size: int = len(embeddings)
        self.heads = AuxiliaryHeads(embeddings.shape[1], self.model.get_output_embeddings().weight.shape[1])
        self.collator = _select_collator(model, pack_tokens)
        self._is_unpadded = bool(pack_tokens) and model.config.model_type == "t5"

    def embed_tokens(self, tokens: torch.Tensor) -> torch.Tensor:
        word_embeddings: torch.Tensor = self.model.get_input_embeddings()(tokens % self.vocabulary_size)
        type_embeddings: torch.Tensor = self.heads.types(tokens // self.vocabulary_size)
        return word_embeddings + type_embeddings

    def create_token_counter(self) -> TokenCounter:
        return create_unpadded_token_counter() if self._is_unpadded else self.collator.create_token_counter()

    def forward(
        self,
        sequences: Sequence[TokenSequence],
        prediction_positions: Sequence[TokenPosition],
        classifier_positions: Sequence[TokenPosition] = (),
        sampled_vocabulary: SampledVocabulary | None = None,
    ) -> ModelOutput:
        """Compute next-token distributions at `prediction_positions` and scores at `classifier_positions`.

        Only the unpadded T5 path uses `sampled_vocabulary`.
        """
        sampled_vocabulary = sampled_vocabulary if self._is_unpadded else None
        batch = (
            UnpaddedT5(self.model, sequences, self.dtype)
            if self._is_unpadded
            else self.collator.collate_batch(sequences, self.dtype)
        )

        def get_output_indices(positions: Sequence[TokenPosition]) -> torch.Tensor:
            return torch.tensor([batch.output_indices[index][length] for index, length in positions], dtype=torch.long)

        indices, rows = map(self._move_to_device, get_output_indices(prediction_positions).unique(return_inverse=True))
        with self.enable_autocast():
            hidden, logits = self._run_model(batch, indices, sampled_vocabulary)
        scores = self.heads.ranker(hidden[self._move_to_device(get_output_indices(classifier_positions))].float())[:, 0]
        return ModelOutput(logits.log_softmax(-1, dtype=torch.float32), rows, scores, sampled_vocabulary)

    def _run_model(
        self, batch: CollatedBatch | UnpaddedT5, indices: torch.Tensor, vocabulary: SampledVocabulary | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return all final hidden states, and the logits at `indices` only."""
        embeddings, lm_head = self.embed_tokens(self._move_to_device(batch.tokens)), self.model.get_output_embeddings()
        if isinstance(batch, UnpaddedT5):
            hidden = batch.compute_hidden_states(embeddings)
            selected = hidden[indices]
            return hidden, vocabulary.compute_logits(selected, lm_head.weight) if vocabulary else lm_head(selected)
        hidden_states = []

        # A pre-hook preserves the architecture's own operations around `lm_head`: scaling, bias and logit capping.
        def select_hidden_states(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
            hidden_states.append(inputs[0].flatten(0, 1))
            return hidden_states[0][indices][None]

        model_inputs = {name: self._move_to_device(tensor) for name, tensor in batch.model_inputs.items()}
        with lm_head.register_forward_pre_hook(select_hidden_states):
            logits = self.model(inputs_embeds=embeddings, use_cache=False, **model_inputs).logits[0]
        return hidden_states[0], logits

    def _move_to_device(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.device == self.device else tensor.pin_memory().to(self.device, non_blocking=True)


def is_packable(config: Any) -> bool:
    return config.model_type in PACKABLE_MODEL_TYPES and not getattr(config, "sliding_window", None)


def _select_collator(model: Any, pack_tokens: int) -> Collator:
    if model.config.is_encoder_decoder:
        return EncoderDecoderCollator(model.generation_config.decoder_start_token_id)
    return PrefixTreeCollator(pack_tokens) if pack_tokens and is_packable(model.config) else PaddedCollator()
