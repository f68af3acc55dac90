"""Implements the N-best rescoring and reranking baselines."""

from collections.abc import Iterable, Sequence

from ...data_contracts.dialogues import Dialogue, Turn


def select_hypotheses(
    dialogues: Sequence[Dialogue], model_scores: Iterable[Sequence[float]], weight: float | None
) -> list[Dialogue]:
    """Select each turn's hypothesis by ASR score + `weight` × model score, or by model score if `weight` is None."""
    turn_scores = iter(model_scores)
    return [
        dialogue.with_turns(_select_best_hypothesis(t, next(turn_scores), weight) for t in dialogue.turns)
        for dialogue in dialogues
    ]


def _select_best_hypothesis(turn: Turn, model_scores: Sequence[float], weight: float | None) -> Turn:
    totals = list(model_scores)
    if weight is not None:
        asr_scores = [hypothesis.score for hypothesis in turn.hypotheses if hypothesis.score is not None]
        if len(asr_scores) < len(model_scores):
            asr_scores = [-rank for rank in range(len(model_scores))]  # Substitute ranks for missing ASR scores.
        totals = [asr_score + weight * score for asr_score, score in zip(asr_scores, model_scores, strict=True)]
    return Turn(user=turn.hypotheses[totals.index(max(totals))].text)
