"""Lists a pipeline's harmful edits: degraded turns, false name insertions and changes to correct sentences.

Text is stored only under the key `examples`, which is omitted from Prefect artifacts.
"""

from collections.abc import Collection, Sequence
from typing import Any

from ...data_contracts.dialogues import Dialogue, Hypothesis, Turn
from ..augmentation.clean_turns import list_unfamiliar_sentences
from ..pipeline.pipeline import Pipeline
from ..scoring.counts import count_word_errors
from ..text.normalization import split_words
from .name_outcomes import find_false_insertions


def measure_harm(
    pipeline: Pipeline, references: Sequence[Dialogue], predictions: Sequence[Dialogue], names: Collection[str]
) -> dict[str, Any]:
    """Return the harm of `pipeline`, whose outputs for `references` are `predictions`. `names` are normalized."""
    degraded_turns, insertions = [], []
    for dialogue, prediction in zip(references, predictions, strict=True):
        for index, (turn, predicted_turn) in enumerate(zip(dialogue.turns, prediction.turns, strict=True)):
            if turn.user is None:
                continue
            text = predicted_turn.user or ""
            added_error_count = count_word_errors(turn.user, text) - count_word_errors(turn.user, turn.one_best)
            example: dict[str, Any] = {
                "location": f"{dialogue.id}, turn {index}",
                "one_best": turn.one_best,
                "prediction": text,
                "reference": turn.user,
                "added_errors": added_error_count,
            }
            if added_error_count > 0:
                degraded_turns.append(example)
            insertions += [example | {"name": name} for name in find_false_insertions(turn, text, names)]
    degraded_turns.sort(key=lambda example: example["added_errors"], reverse=True)
    return {
        "degraded_turns": {"count": len(degraded_turns), "examples": degraded_turns},
        "false_insertions": {"count": len(insertions), "examples": insertions},
        "unfamiliar_sentences": find_unfamiliar_changes(pipeline),
    }


def find_unfamiliar_changes(pipeline: Pipeline) -> dict[str, Any]:
    """Return the held-out unfamiliar sentences whose words `pipeline` changes, other than in time format."""
    sentences = list_unfamiliar_sentences("test")
    dialogues = (Dialogue(str(i), (Turn("", {"": (Hypothesis(text),)}),)) for i, text in enumerate(sentences))
    examples = [
        {"one_best": sentence, "prediction": result.transcript}
        for sentence, (_, [result]) in zip(sentences, pipeline.iterate_results(dialogues), strict=True)
        if any(r.stage != "time" and split_words(r.heard) != split_words(r.text) for r in result.repairs)
    ]
    return {"count": len(examples), "total": len(sentences), "examples": examples}
