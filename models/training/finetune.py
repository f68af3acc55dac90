"""Fine-tunes and saves a model. Correctors and trackers train on examples that are resampled for each epoch."""

import json
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from math import ceil
from pathlib import Path
from random import Random
from typing import Any

from ...data_contracts.config.training import TrainingConfig
from ...data_contracts.errors import RehearError
from ..modeling.language_model import LanguageModel
from ..modeling.loading import LoadedModel
from ..modeling.pruning import is_prunable
from ..modeling.tokenization import Tokens
from .distillation import distil_model
from .loss import MultitaskLoss, TrainingExample
from .trainer import compute_mean_loss, train_model

ExampleFactory = Callable[[Random], Iterable[tuple[Tokens, Tokens]]]
"""An example factory yields the (prompt, target) pairs of one epoch. Every epoch must have the same pair count."""


@dataclass(frozen=True)
class TrainingSetup:
    criterion: MultitaskLoss
    train_examples: Sequence[TrainingExample]
    dev_examples: Sequence[TrainingExample]


class EpochDataset(Sequence[TrainingExample]):
    """Concatenates shuffled epochs. Only one epoch is in memory at a time, at four bytes per token."""

    def __init__(self, example_factory: ExampleFactory, epochs: float, seed: int) -> None:
        self._example_factory, self._seed = example_factory, seed
        self._load_epoch(0)
        self._length = ceil(len(self._order) * epochs)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < self._length:
            raise IndexError(index)
        epoch, index_in_epoch = divmod(index, len(self._order))
        if epoch != self._epoch:
            self._load_epoch(epoch)
        offset_index = 2 * self._order[index_in_epoch]
        start, prompt_end, end = self._offsets[offset_index : offset_index + 3]
        return TrainingExample(tuple(self._tokens[start:prompt_end]), tuple(self._tokens[prompt_end:end]))

    def get_frequent_tokens(self, count: int) -> Tokens:
        """Return the `count` most frequent target tokens of the loaded epoch."""
        targets = (self._tokens[start:end] for start, end in zip(self._offsets[1::2], self._offsets[2::2], strict=True))
        return tuple(token for token, _ in Counter(chain.from_iterable(targets)).most_common(count))

    def _load_epoch(self, epoch: int) -> None:
        rng = Random(f"{self._seed}/{epoch}")
        self._epoch, self._tokens, self._offsets = epoch, array("i"), array("q", [0])
        for pair in self._example_factory(rng):
            for tokens in pair:
                self._tokens.extend(tokens)
                self._offsets.append(len(self._tokens))
        self._order = array("q", range(len(self._offsets) // 2))
        rng.shuffle(self._order)


def create_epoch_setup(
    train_factory: ExampleFactory, dev_factory: ExampleFactory, epochs: float, training: TrainingConfig, seed: int
) -> TrainingSetup:
    train_examples, dev_examples = EpochDataset(train_factory, epochs, seed), EpochDataset(dev_factory, 1, seed=0)
    for split, examples in (("training", train_examples), ("dev", dev_examples)):
        if not examples:
            raise RehearError(
                f"the {split} split has 0 usable examples: "
                "a corrector needs turns with 'asr' and 'user', a tracker turns with 'state'"
            )
    criterion = MultitaskLoss(frequent_tokens=train_examples.get_frequent_tokens(training.sampled_tokens))
    return TrainingSetup(criterion, train_examples, dev_examples)


def finetune_model(
    model: LoadedModel,
    setup: TrainingSetup,
    config: TrainingConfig,
    seed: int,
    output_directory: Path,
    scratch_directory: Path,
) -> None:
    """Fine-tune `model`, and write it and its `history.json` to `output_directory`.

    A later call with the same `scratch_directory` resumes from the last checkpoint.
    """
    language_model, examples, criterion = model.language_model, setup.train_examples, setup.criterion

    def compute_dev_loss(trained: LanguageModel) -> float:
        return compute_mean_loss(trained, criterion, setup.dev_examples, config.batch_tokens)

    checkpoint_path = scratch_directory / "checkpoint.safetensors"
    state = train_model(language_model, criterion, examples, compute_dev_loss, config, seed, checkpoint_path)
    if config.distillation and is_prunable(language_model):
        checkpoint_path = scratch_directory / "distillation.safetensors"
        state.append_stage(
            distil_model(language_model, criterion, examples, compute_dev_loss, config, seed, checkpoint_path)
        )
    model.save(output_directory)
    (output_directory / "history.json").write_text(json.dumps(asdict(state)))
