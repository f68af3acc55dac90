"""Selects example turns (as in Table 2 of Qian et al.) and example dialogues, and computes their word diffs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jiwer

from ...data_contracts.dialogues import Dialogue, Turn
from ...models.scoring.counts import count_word_errors, pair_turns
from ...models.text.alignment import find_diff_spans
from ...models.text.normalization import split_words

_EXAMPLES_PER_OUTCOME, _MAX_DIALOGUES, _MAX_TURNS = 4, 4, 20


@dataclass(frozen=True)
class ExampleOutput:
    system_label: str
    diff: list[tuple[str, str]]
    """Each item is (operation, text); the operation is `equal`, `substitute`, `insert` or `delete`."""
    acts: str | None


@dataclass(frozen=True)
class ExampleTurn:
    location: str
    system_utterance: str
    outputs: list[ExampleOutput]


@dataclass(frozen=True)
class SlotChange:
    slot: str
    unrepaired_value: str
    value: str
    reference_value: str | None


@dataclass(frozen=True)
class TurnView:
    system_utterance: str
    diff: list[tuple[str, str]]
    """Each item is (hypothesis span, corrected span); the two are equal for an unchanged span."""
    reference_text: str | None
    """It is set only if the corrected text differs from the reference."""
    slot_changes: list[SlotChange]


def select_example_turns(
    references: Sequence[Dialogue], predictions_by_system: Mapping[str, Sequence[Dialogue]]
) -> dict[str, list[ExampleTurn]]:
    """Return turns that the last system improved or degraded, sampled at a fixed stride to avoid selection bias."""
    if not predictions_by_system:
        return {}
    turn_pairs = {label: pair_turns(references, predictions) for label, predictions in predictions_by_system.items()}
    keys_by_outcome: dict[str, list[tuple[int, int]]] = {"improved": [], "degraded": []}
    for dialogue_index, pairs in enumerate(list(turn_pairs.values())[-1]):
        for turn_index, (reference, prediction) in enumerate(pairs):
            if reference.user is None:
                continue
            error_count = count_word_errors(reference.user, prediction.user or "")
            if error_delta := error_count - count_word_errors(reference.user, reference.one_best):
                keys_by_outcome["degraded" if error_delta > 0 else "improved"].append((dialogue_index, turn_index))

    def build_example(dialogue_index: int, turn_index: int) -> ExampleTurn:
        reference = references[dialogue_index].turns[turn_index]
        rows = [("Reference", reference.user, reference.acts), ("1-best", reference.one_best, None)]
        predictions = ((label, pairs[dialogue_index][turn_index][1]) for label, pairs in turn_pairs.items())
        rows += [(label, prediction.user, prediction.acts) for label, prediction in predictions]
        outputs = [
            ExampleOutput(label, diff_words(reference.user or "", text or ""), acts) for label, text, acts in rows
        ]
        return ExampleTurn(f"{references[dialogue_index].id}, turn {turn_index}", reference.system, outputs)

    return {
        outcome: [build_example(*key) for key in _sample_evenly(keys, _EXAMPLES_PER_OUTCOME)]
        for outcome, keys in keys_by_outcome.items()
        if keys
    }


def _sample_evenly[T](items: list[T], max_count: int) -> list[T]:
    return items[:: max(1, len(items) // max_count)][:max_count]


def diff_words(reference_text: str, text: str) -> list[tuple[str, str]]:
    """Return the (operation, span) alignment of `text`. A `delete` span holds the missing reference words."""
    reference_words, words = split_words(reference_text), split_words(text)
    diff = []
    for chunk in jiwer.process_words(" ".join(reference_words), " ".join(words)).alignments[0]:
        reference_span = reference_words[chunk.ref_start_idx : chunk.ref_end_idx]
        span = reference_span if chunk.type == "delete" else words[chunk.hyp_start_idx : chunk.hyp_end_idx]
        diff.append((chunk.type, " ".join(span)))
    return diff


def select_example_dialogues(
    references: Sequence[Dialogue],
    baselines: Sequence[Dialogue],
    predictions: Sequence[Dialogue],
    unrepaired_predictions: Sequence[Dialogue],
) -> dict[str, list[TurnView]]:
    """Return turn views by dialogue ID, for dialogues sampled at a fixed stride to avoid selection bias."""
    views_by_id = {}
    aligned_dialogues = list(zip(references, baselines, predictions, unrepaired_predictions, strict=True))
    for dialogues in aligned_dialogues[:: max(1, len(references) // _MAX_DIALOGUES)]:
        views, previous = [], Turn()
        for reference, baseline, prediction, unrepaired in zip(*(d.turns for d in dialogues), strict=True):
            has_error = reference.user is not None and split_words(reference.user) != split_words(prediction.user or "")
            diff = diff_correction(baseline.user or "", prediction.user or "")
            slot_changes = _find_slot_changes(previous, prediction, unrepaired, reference=reference)
            views.append(TurnView(reference.system, diff, reference.user if has_error else None, slot_changes))
            previous = prediction
        views_by_id[dialogues[0].id] = views[:_MAX_TURNS]
    return dict(list(views_by_id.items())[:_MAX_DIALOGUES])


def diff_correction(hypothesis: str, corrected_text: str) -> list[tuple[str, str]]:
    old_words, new_words, spans, position = split_words(hypothesis), split_words(corrected_text), [], 0
    for start, end, new_start, new_end in find_diff_spans(old_words, new_words):
        spans += [(old_words[position:start],) * 2, (old_words[start:end], new_words[new_start:new_end])]
        position = end
    return [(" ".join(old), " ".join(new)) for old, new in [*spans, (old_words[position:],) * 2] if old or new]


def _find_slot_changes(previous: Turn, prediction: Turn, unrepaired: Turn, reference: Turn) -> list[SlotChange]:
    old_state: Mapping[str, str] = previous.state or {}
    new_state: Mapping[str, str] = prediction.state or {}
    return [
        SlotChange(
            slot,
            (unrepaired.state or {}).get(slot, ""),
            new_state.get(slot, ""),
            None
            if reference.state is None or reference.state.get(slot) == new_state.get(slot)
            else reference.state.get(slot, ""),
        )
        for slot in sorted(old_state.keys() | new_state.keys())
        if old_state.get(slot) != new_state.get(slot)
    ]
