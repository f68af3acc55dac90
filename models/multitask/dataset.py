"""Samples, orders and tokenizes the N-best pairs for training."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil
from typing import Protocol, overload

from ...data_contracts.config.training import SamplingConfig
from ...data_contracts.nbest_tables import NBestPair
from ..training.loss import TrainingExample
from .prompts import MultitaskPrompts

DialogueRowRanges = list[list[range]]
"""`dialogues[i][j]` is the range of pair table rows for turn j of dialogue i."""


class PairTable(Protocol):
    """Matches a list of pairs or a memory-mapped `datasets.Dataset` of pairs."""

    def __getitem__(self, index: int, /) -> NBestPair: ...


def group_pair_rows(dialogue_ids: Sequence[str], turn_indices: Sequence[int]) -> DialogueRowRanges:
    dialogues: DialogueRowRanges = []
    for _, dialogue_rows in groupby(range(len(turn_indices)), dialogue_ids.__getitem__):
        rows_by_turn = [list(rows) for _, rows in groupby(dialogue_rows, turn_indices.__getitem__)]
        dialogues.append([range(rows[0], rows[-1] + 1) for rows in rows_by_turn])
    return dialogues


def sample_training_rows(
    dialogues: DialogueRowRanges, config: SamplingConfig, *, group_by_dialogue: bool, seed: int
) -> list[int]:
    """Return the row indices of all epochs. They do not depend on the model, so compared systems share their pairs.

    Pairs with a common prefix stay adjacent: those of one turn, and with `group_by_dialogue` those of one dialogue.
    """
    rng = random.Random(seed)
    groups = list(dialogues) if group_by_dialogue else [[turn] for dialogue in dialogues for turn in dialogue]
    epoch_size = sum(min(len(turn), config.hypotheses) for group in groups for turn in group)
    row_indices: list[int] = []
    for _ in range(ceil(config.epochs)):
        rng.shuffle(groups)
        for turn in (turn for group in groups for turn in group):
            row_indices += [turn[0], *rng.sample(turn[1:], min(len(turn), config.hypotheses) - 1)]
    return row_indices[: ceil(config.epochs * epoch_size)]


def select_dev_rows(dialogues: DialogueRowRanges, max_turn_count: int) -> list[int]:
    """Return the 1-best rows of evenly spaced turns, because the 1-best is the model's input at inference."""
    one_best_rows = [turn[0] for dialogue in dialogues for turn in dialogue]
    turn_count = min(max_turn_count, len(one_best_rows))
    return [one_best_rows[index * len(one_best_rows) // turn_count] for index in range(turn_count)]


@dataclass(frozen=True)
class PairDataset(Sequence[TrainingExample]):
    """Tokenizes the pairs at `row_indices` lazily."""

    pairs: PairTable
    row_indices: Sequence[int]
    prompts: MultitaskPrompts
    max_negatives: int
    seed: int = 0

    def __len__(self) -> int:
        return len(self.row_indices)

    @overload
    def __getitem__(self, index: int) -> TrainingExample: ...
    @overload
    def __getitem__(self, index: slice) -> list[TrainingExample]: ...
    def __getitem__(self, index: int | slice) -> TrainingExample | list[TrainingExample]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        pair, prompts, config = self.pairs[self.row_indices[index]], self.prompts, self.prompts.config
        text = pair["transcript"] if config.reads == "transcript" else pair["hypothesis"]
        target = prompts.encode_transcript(pair["transcript"]) if prompts.has_transcript else ()
        act_tokens = prompts.encode_acts(pair["acts"]) if config.acts_weight and pair["acts"] is not None else ()
        negatives = pair["rivals"] if config.ranking_weight else []
        if len(negatives) > self.max_negatives:
            negatives = random.Random(f"{self.seed}/{index}").sample(negatives, self.max_negatives)
        return TrainingExample(
            prompts.build_prompt(pair["history"], text),
            target,
            act_tokens[: prompts.max_output_tokens - len(target)],
            negatives=tuple(map(prompts.encode_transcript, negatives)),
        )
