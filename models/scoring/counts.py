"""Per-dialogue error counts. The `metrics` module sums them and divides once."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import jiwer

from ...data_contracts.acts import Slot, parse_acts
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.errors import RehearError
from ..text.normalization import split_scored_words


@dataclass(frozen=True)
class _Frame:
    acts: frozenset[str]
    slots: frozenset[Slot]
    pairs: frozenset[tuple[str, Slot]]


def pair_turns(references: Sequence[Dialogue], predictions: Iterable[Dialogue]) -> list[list[tuple[Turn, Turn]]]:
    """Pair each reference turn with its prediction, or with an empty `Turn` if the prediction is missing."""
    predictions_by_id = {dialogue.id: dialogue for dialogue in predictions}
    ids = {dialogue.id for dialogue in references}
    if ids.isdisjoint(predictions_by_id):
        raise RehearError(f"the predictions share no dialogue id with the references (first id: {references[0].id})")
    for extra_id in sorted(predictions_by_id.keys() - ids):
        check_extra_prediction(extra_id, ids.__contains__)
    return [pair_dialogue_turns(dialogue, predictions_by_id.get(dialogue.id)) for dialogue in references]


def check_extra_prediction(dialogue_id: str, has_reference: Callable[[str], bool]) -> None:
    """Reject a prediction without a reference if the reader has renamed it from a duplicate id to `id#2`."""
    if has_reference(original_id := dialogue_id.rpartition("#")[0]):
        raise RehearError(f"dialogue {original_id} has more predictions than references")


def is_paired_by_position(reference: Dialogue, prediction: Dialogue) -> bool:
    """Return whether exactly one side has the default turn ids 0, 1, 2..., and both have the same turn count."""
    return bool(reference.turn_ids) != bool(prediction.turn_ids) and len(reference.turns) == len(prediction.turns)


def pair_dialogue_turns(reference: Dialogue, prediction: Dialogue | None) -> list[tuple[Turn, Turn]]:
    """Pair the turns of one dialogue by turn id."""
    if prediction is None:
        return [(turn, Turn()) for turn in reference.turns]
    if len(prediction.turns) > len(reference.turns):
        raise RehearError(
            f"dialogue {reference.id}: {len(prediction.turns)} predictions for {len(reference.turns)} turns"
        )
    if is_paired_by_position(reference, prediction):
        return list(zip(reference.turns, prediction.turns, strict=True))
    turns_by_id = dict(zip(prediction.get_turn_ids(), prediction.turns, strict=True))
    reference_ids = reference.get_turn_ids()
    pairs = [(turn, turns_by_id.pop(id, Turn())) for id, turn in zip(reference_ids, reference.turns, strict=True)]
    if turns_by_id:
        raise RehearError(
            f"dialogue {reference.id}: the predicted turn {next(iter(turns_by_id))} has no reference (the reference "
            f"turns are {reference_ids[0]} to {reference_ids[-1]}); give both files the same 'turn' values"
        )
    return pairs


def list_predicted_fields(turns: Iterable[Turn]) -> set[str]:
    return {name for turn in turns for name in ("user", "acts", "state") if getattr(turn, name) is not None}


def count_errors(references: Sequence[Dialogue], predictions: Iterable[Dialogue]) -> list[Counter[str]]:
    """Return the counts of each reference dialogue.

    A field is scored if any prediction has it. A prediction without that field then counts as an error.
    """
    paired_dialogues = pair_turns(references, predictions)
    fields = list_predicted_fields(prediction for pairs in paired_dialogues for _, prediction in pairs)
    return [count_dialogue_errors(pairs, fields) for pairs in paired_dialogues]


def count_dialogue_errors(pairs: Sequence[tuple[Turn, Turn]], fields: Container[str]) -> Counter[str]:
    """Count the errors in `fields` of the (reference, prediction) `pairs`."""
    counts = Counter(turns=len(pairs), missing=sum(prediction == Turn() for _, prediction in pairs))
    for reference, prediction in pairs:
        if "user" in fields and reference.user is not None:
            one_best = reference.one_best if reference.asr else None
            counts.update(_count_transcript_errors(reference.user, prediction.user, one_best))
        if "acts" in fields and reference.acts is not None:
            counts.update(_count_act_errors(reference.acts, prediction.acts))
        if "state" in fields and reference.state is not None:
            counts.update(_count_state_errors(reference.state, prediction.state))
    return counts


# Tuning scores the same dev turns repeatedly. Larger caches would make `rehear score` grow with its input.
@lru_cache(maxsize=1 << 13)
def count_word_errors(reference: str, hypothesis: str) -> int:
    reference_words, hypothesis_words = split_scored_words(reference), split_scored_words(hypothesis)
    if reference_words == hypothesis_words:
        return 0
    alignment = jiwer.process_words(" ".join(reference_words), " ".join(hypothesis_words))
    return alignment.substitutions + alignment.deletions + alignment.insertions


def _count_transcript_errors(reference: str, prediction: str | None, one_best: str | None) -> dict[str, int]:
    error_count = count_word_errors(reference, prediction or "")
    baseline_error_count = error_count if one_best is None else count_word_errors(reference, one_best)
    return {
        "sentences": 1,
        "sentence_errors": int(error_count > 0 or prediction is None),
        "words": len(split_scored_words(reference)),
        "word_errors": error_count,
        "helped": int(error_count < baseline_error_count),
        "harmed": int(error_count > baseline_error_count),
    }


@lru_cache(maxsize=1 << 11)
def _parse_frame(text: str) -> _Frame | None:
    try:
        acts = parse_acts(text.lower())
    except ValueError:
        return None
    pairs = frozenset((act.name, slot) for act in acts for slot in act.slots)
    return _Frame(frozenset(act.name for act in acts), frozenset(slot for _, slot in pairs), pairs)


def _count_act_errors(reference: str, prediction: str | None) -> dict[str, int]:
    reference_frame, predicted_frame = _parse_frame(reference), None if prediction is None else _parse_frame(prediction)
    if reference_frame is None:
        raise RehearError(f"the reference acts {reference!r} are not of the form act(slot=value,slot)|act()")
    predicted_slots = predicted_frame.slots if predicted_frame else frozenset()
    return {
        "frames": 1,
        "frames_right": int(predicted_frame == reference_frame),
        "acts_right": int(predicted_frame is not None and predicted_frame.acts == reference_frame.acts),
        # F1 = 2 × matched / (reference + predicted), so it is a ratio of sums like the other metrics.
        "slots_matched": 2 * len(reference_frame.slots & predicted_slots),
        "slots": len(reference_frame.slots) + len(predicted_slots),
    }


def _count_state_errors(reference: Mapping[str, str], prediction: Mapping[str, str] | None) -> dict[str, int]:
    predicted = prediction or {}
    error_count = sum(reference.get(slot) != predicted.get(slot) for slot in reference.keys() | predicted.keys())
    return {
        "states": 1,
        "states_right": int(prediction is not None and not error_count),
        "state_slots": len(reference),
        "state_slot_errors": error_count,
    }
