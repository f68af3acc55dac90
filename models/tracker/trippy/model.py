"""TripPy's encoder, heads and loss."""

from collections.abc import Sequence
from itertools import batched
from math import ceil, log
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_model, save_model
from torch import nn
from torch.nn.functional import cross_entropy, pad
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from ....data_contracts.config.training import Precision
from ....data_contracts.errors import RehearError
from ... import hardware
from ...modeling.batching import TokenCounter, pad_sequences
from ...modeling.loading import override_dropout
from ...modeling.trainable_model import TrainableModel
from ...modeling.unpadded_t5 import create_unpadded_token_counter
from .features import Gate, TrippyExample, TrippyFeaturizer

_HEADS_FILE = "heads.safetensors"
# The weights of Heck et al. The span and the reference losses share the remainder equally.
_GATE_LOSS_WEIGHT = 0.8
_COPY_LOSS_WEIGHT = (1 - _GATE_LOSS_WEIGHT) / 2
_INITIAL_NO_CHANGE_PROBABILITY = 0.96
_LENGTH_GROUP_COUNT = 4


class TrippyLogits(NamedTuple):
    gates: torch.Tensor
    """[examples, slots, gate classes]"""
    starts: torch.Tensor
    """[examples, slots, tokens]"""
    ends: torch.Tensor
    """[examples, slots, tokens]"""
    sources: torch.Tensor
    """[examples, slots, slots]"""


class TrippyHeads(nn.Module):
    """Holds every slot's linear heads. Gates and references also read which slots are informed and filled."""

    def __init__(self, hidden_size: int, slot_count: int) -> None:
        super().__init__()
        self.slot_count = slot_count
        self.gates = nn.Linear(hidden_size + 2 * slot_count, slot_count * len(Gate))
        self.sources = nn.Linear(hidden_size + 2 * slot_count, slot_count * slot_count)
        self.spans = nn.Linear(hidden_size, 2 * slot_count)
        # Few slots change in a turn. Starting from that prior saves the first steps of a short run.
        odds = _INITIAL_NO_CHANGE_PROBABILITY / (1 - _INITIAL_NO_CHANGE_PROBABILITY)
        nn.init.constant_(self.gates.bias[Gate.NONE :: len(Gate)], log(odds * (len(Gate) - 1)))

    def forward(self, hidden: torch.Tensor, mask: torch.Tensor, slot_flags: torch.Tensor) -> TrippyLogits:
        summary = torch.cat([hidden[:, 0], slot_flags], 1)
        gates, sources = (head(summary).unflatten(1, (self.slot_count, -1)) for head in (self.gates, self.sources))
        starts, ends = self.spans(hidden).masked_fill(mask[..., None] == 0, -torch.inf).transpose(1, 2).chunk(2, 1)
        return TrippyLogits(gates, starts, ends, sources)


class TrippyModel(TrainableModel):
    def __init__(self, encoder: Any, slot_count: int, precision: Precision) -> None:
        super().__init__(encoder, precision)
        self.heads = TrippyHeads(encoder.config.hidden_size, slot_count)

    def create_token_counter(self) -> TokenCounter:
        return create_unpadded_token_counter()

    def forward(self, examples: Sequence[TrippyExample]) -> TrippyLogits:
        _, mask = pad_sequences([example.tokens for example in examples])
        # The encoder runs on groups of similar length, because a random batch is about half padding.
        order, groups = mask.sum(1).argsort(stable=True), []
        for indices in batched(order.tolist(), ceil(len(examples) / _LENGTH_GROUP_COUNT), strict=False):
            tokens, group_mask = (t.to(self.device) for t in pad_sequences([examples[i].tokens for i in indices]))
            with self.enable_autocast():
                hidden = self.model(input_ids=tokens, attention_mask=group_mask).last_hidden_state
            groups.append(pad(hidden.float(), (0, 0, 0, mask.shape[1] - tokens.shape[1])))
        slot_flags = torch.zeros(len(examples), 2, self.heads.slot_count)
        for flags, example in zip(slot_flags, examples, strict=True):
            flags[0, list(example.informed_slots)] = flags[1, list(example.filled_slots)] = 1
        hidden = torch.cat(groups)[order.argsort().to(self.device)]
        logits: TrippyLogits = self.heads(hidden, mask.to(self.device), slot_flags.flatten(1).to(self.device))
        return logits

    def save(self, model_directory: Path) -> None:
        self.model.save_pretrained(model_directory)
        save_model(self.heads, str(model_directory / _HEADS_FILE))


class TrippyLoss:
    def compute_loss(
        self, model: TrippyModel, examples: Sequence[TrippyExample], scheduled_sampling_probability: float = 0
    ) -> torch.Tensor:
        """Return the loss summed over `examples` and slots. A copy head has a loss only where its gate is the label."""
        logits: TrippyLogits = model(examples)
        labels = torch.zeros(len(examples), model.heads.slot_count, 4, dtype=torch.long)
        for row, example in enumerate(examples):
            for slot_index, *fields in example.labels:
                labels[row, slot_index] = torch.tensor(fields)
        gates, starts, ends, sources = labels.to(model.device).unbind(2)

        def sum_losses(head_logits: torch.Tensor, targets: torch.Tensor, gate: Gate) -> torch.Tensor:
            return cross_entropy(head_logits[gates == gate], targets[gates == gate], reduction="sum")

        gate_loss = cross_entropy(logits.gates.flatten(0, 1), gates.flatten(), reduction="sum")
        span_loss = (sum_losses(logits.starts, starts, Gate.SPAN) + sum_losses(logits.ends, ends, Gate.SPAN)) / 2
        reference_loss = sum_losses(logits.sources, sources, Gate.REFER)
        return _GATE_LOSS_WEIGHT * gate_loss + _COPY_LOSS_WEIGHT * (span_loss + reference_loss)


def load_encoder(name: str, revision: str | None = None, dropout: float | None = None) -> tuple[Any, Any]:
    """Return the encoder and the tokenizer of `name`, which is a Hugging Face Hub ID or a directory."""
    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(name, revision=revision)
        tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision)
        if config.is_encoder_decoder or None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise ValueError(f"it is a {config.model_type} model")
        override_dropout(config, dropout)
        return AutoModel.from_pretrained(name, revision=revision, config=config, dtype=torch.float32), tokenizer
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise RehearError(f"base_model {name}: TripPy needs an encoder with CLS and SEP tokens: {cause}") from error


def load_trippy(model_directory: Path, precision: Precision = "float32") -> tuple[TrippyModel, TrippyFeaturizer]:
    """Load the tracker saved in `model_directory` onto the default device, in eval mode."""
    encoder, tokenizer = load_encoder(str(model_directory))
    featurizer = TrippyFeaturizer.load(model_directory, tokenizer)
    model = TrippyModel(encoder, len(featurizer.slots), precision)
    load_model(model.heads, model_directory / _HEADS_FILE)
    return model.to(hardware.get_device()).eval(), featurizer
