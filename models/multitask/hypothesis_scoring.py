"""Scores each ASR hypothesis with the language modeling head or the classification head."""

from collections.abc import Sequence
from typing import Literal

import torch

from ...data_contracts.dialogues import Dialogue
from .. import hardware
from ..modeling.batching import TokenSequence
from ..modeling.language_model import LanguageModel, TokenPosition
from ..progress import create_progress_bar
from .prompts import MultitaskPrompts, get_dialogue_history

_BATCH_TOKENS = 1024


@torch.inference_mode()
def compute_hypothesis_scores(
    prompts: MultitaskPrompts,
    model: LanguageModel,
    dialogues: Sequence[Dialogue],
    head: Literal["language", "classifier"],
) -> list[list[float]]:
    """Return one list per turn: log-probabilities if `head` is "language", otherwise classifier scores."""
    hardware.disable_malloc_trimming()
    sequences_by_turn = []
    for dialogue in dialogues:
        for index, turn in enumerate(dialogue.turns):
            prompt = prompts.build_prompt(get_dialogue_history(dialogue, index), turn.one_best)
            sequences_by_turn.append(
                [TokenSequence(prompt, prompts.encode_transcript(h.text)) for h in turn.hypotheses]
            )

    # Sorting puts sequences with a common prefix in the same batch.
    unique_sequences = sorted({sequence for sequences in sequences_by_turn for sequence in sequences})
    score_batch = _compute_log_probs if head == "language" else _compute_classifier_scores
    scores: dict[TokenSequence, float] = {}
    with create_progress_bar("scoring", len(unique_sequences), "hypotheses") as progress_bar:
        for batch in model.iterate_batches(unique_sequences, lambda sequence: [sequence], _BATCH_TOKENS):
            scores.update(zip(batch, score_batch(model, batch), strict=True))
            progress_bar.update(len(batch))
    return [[scores[sequence] for sequence in sequences] for sequences in sequences_by_turn]


def _compute_log_probs(model: LanguageModel, sequences: list[TokenSequence]) -> list[float]:
    lengths = [len(sequence.continuation) for sequence in sequences]
    positions = [TokenPosition(index, k) for index, length in enumerate(lengths) for k in range(length)]
    output = model([TokenSequence(prompt, continuation[:-1]) for prompt, continuation in sequences], positions)
    token_log_probs = output.gather_log_probs([token for sequence in sequences for token in sequence.continuation])
    return [float(log_probs.sum()) for log_probs in token_log_probs.cpu().split(lengths)]


def _compute_classifier_scores(model: LanguageModel, sequences: list[TokenSequence]) -> list[float]:
    end_positions = [TokenPosition(index, len(sequence.continuation)) for index, sequence in enumerate(sequences)]
    return list(model(sequences, [], end_positions).classifier_scores.tolist())
