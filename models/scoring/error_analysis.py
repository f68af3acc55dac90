"""Assigns incorrect turns to error categories. The category strings are keys of `metrics.json`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.slot_values import NULL_SLOT_VALUES, list_turn_slot_values
from ..text.normalization import contains_phrase, normalize_text
from .counts import count_errors, pair_turns

CARRIED_OVER_CATEGORY = "only errors carried forward"
_LABEL_NOISE_CATEGORY = "label noise: nobody said it so"


def categorize_errors(
    references: Sequence[Dialogue],
    predictions: Iterable[Dialogue],
    name_slots: Collection[str],
    time_slots: Collection[str],
) -> dict[str, dict[str, float]]:
    """Count incorrect transcripts, acts and states by error category. Each of a turn's n errors has weight 1/n."""
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for pairs in pair_turns(references, predictions):
        for reference, prediction in pairs:
            [counts] = count_errors([Dialogue("", (reference,))], [Dialogue("", (prediction,))])
            if counts["sentence_errors"]:
                totals["transcript"][_categorize_transcript_error(reference)] += 1
            if counts["frames"] > counts["frames_right"]:
                totals["acts"][_categorize_act_error(reference, has_word_errors=counts["sentence_errors"] > 0)] += 1
        for new_errors, all_errors in _categorize_state_errors(pairs, name_slots, time_slots):
            new_errors = new_errors or [CARRIED_OVER_CATEGORY]
            for field, errors in (("state", new_errors), ("state, by where each error began", all_errors)):
                for category, error_count in Counter(errors).items():
                    totals[field][category] += error_count / len(errors)
    return {field: dict(sorted(weights.items(), key=lambda item: -item[1])) for field, weights in totals.items()}


def _categorize_transcript_error(reference: Turn) -> str:
    text, hypotheses = _normalize_without_apostrophes(reference.user or ""), _list_normalized_hypotheses(reference)
    if text in hypotheses:
        return "a hypothesis was right"
    if set(text.split()) <= set(" ".join(hypotheses).split()):
        return "each word was in some hypothesis"
    return "a word was in no hypothesis"


def _categorize_act_error(reference: Turn, *, has_word_errors: bool) -> str:
    if not has_word_errors:
        return "the words were right: the label, or its reading"
    values = (
        _normalize_without_apostrophes(value)
        for _, value in list_turn_slot_values(Turn(acts=reference.acts))
        if contains_phrase(reference.user or "", normalize_text(value))
    )
    hypotheses = _list_normalized_hypotheses(reference)
    if not all(any(contains_phrase(text, value) for text in hypotheses) for value in values):
        return "a value was in no hypothesis"
    return _categorize_transcript_error(reference)


def _list_normalized_hypotheses(turn: Turn) -> list[str]:
    return [_normalize_without_apostrophes(hypothesis.text) for n_best in turn.asr.values() for hypothesis in n_best]


def _normalize_without_apostrophes(text: str) -> str:
    """Normalize `text` and remove apostrophes, on which reference transcripts and recognisers disagree."""
    return normalize_text(text).replace("'", "")


def _categorize_state_errors(
    pairs: Sequence[tuple[Turn, Turn]], name_slots: Collection[str], time_slots: Collection[str]
) -> Iterator[tuple[list[str], list[str]]]:
    """For each incorrect state, yield the categories of its new errors and of all its errors."""
    errors: dict[tuple[str, str | None, str | None], str] = {}
    mentioned_values: set[str] = set()
    utterances: list[str] = []
    for reference, prediction in pairs:
        utterances += (reference.system, reference.user or "")
        if reference.state is None or prediction.state is None:
            continue
        unseen_values = set(reference.state.values()) - mentioned_values
        mentioned_values |= {v for v in unseen_values if any(contains_phrase(u, normalize_text(v)) for u in utterances)}
        previous_errors, errors = errors, {}
        for slot in reference.state.keys() | prediction.state.keys():
            expected, predicted = reference.state.get(slot), prediction.state.get(slot)
            if expected != predicted:
                slot_type = "name" if slot in name_slots else "time" if slot in time_slots else "value"
                category = _categorize_value_error(reference, slot_type, expected, predicted)
                if slot_type != "value" and expected not in {None, *mentioned_values, *NULL_SLOT_VALUES}:
                    category = _LABEL_NOISE_CATEGORY
                errors[slot, expected, predicted] = previous_errors.get((slot, expected, predicted), category)
        if errors:
            yield sorted(errors[key] for key in errors if key not in previous_errors), sorted(errors.values())


def _categorize_value_error(reference: Turn, slot_type: str, expected: str | None, predicted: str | None) -> str:
    if expected is None:
        return f"an extra {slot_type}"
    if predicted is None:
        return f"a missed {slot_type}"
    value = normalize_text(expected)
    is_misrecognized = contains_phrase(reference.user or "", value) and not contains_phrase(reference.one_best, value)
    return f"a misheard {slot_type}" if is_misrecognized else f"a wrong {slot_type}"
