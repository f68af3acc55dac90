"""Scores corpus and prediction files for `rehear score`, with one dialogue in memory at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.errors import RehearError
from ...data_contracts.readers.corpus import check_recogniser, iterate_split, read_corpus
from ...data_contracts.readers.disk_multimap import DiskMultimap
from ...data_contracts.readers.dstc11 import normalize_submitted_state
from ...data_contracts.readers.format_detection import detect_sources
from ...data_contracts.readers.read_context import ColumnMapping, ReadContext
from ...data_contracts.readers.table_rows import get_mapped_headers
from ...data_contracts.readers.text_files import get_format_suffix
from .counts import (
    check_extra_prediction,
    count_dialogue_errors,
    is_paired_by_position,
    list_predicted_fields,
    pair_dialogue_turns,
)
from .metrics import compute_rates, score_recogniser


def score_files(
    reference_path: Path,
    predictions_path: Path | None = None,
    split: str | None = None,
    recogniser: str | None = None,
    columns: ColumnMapping | None = None,
    encoding: str | None = None,
) -> tuple[dict[str, float], list[str]]:
    """Return the applicable metrics with the turn count (`turns`), and a list of warnings."""
    context = ReadContext(columns or {}, encoding)
    references = _References(reference_path, split, recogniser, context)
    if predictions_path:
        scores, warnings = _score_predictions(references, predictions_path, context)
    else:
        scores, warnings = _score_recogniser(references)
    if "ser" in scores and references.untranscribed_count:
        warnings.append(
            f"{references.untranscribed_count:,} turns have no transcript and are excluded from the error rates."
        )
    return scores | {"turns": references.turn_count}, warnings


class _References:
    """Streams the reference dialogues once, and collects their turn counts and recognisers."""

    def __init__(self, path: Path, split: str | None, recogniser: str | None, context: ReadContext) -> None:
        self.path, self.recogniser = path, recogniser
        self.recognisers: dict[str, None] = {}
        self.turn_count = self.untranscribed_count = 0
        dialogues = read_corpus([path], columns=context.columns, encoding=context.encoding)
        self._dialogues = iterate_split(dialogues, str(path), split)

    def __iter__(self) -> Iterator[Dialogue]:
        for dialogue in self._dialogues:
            self.turn_count += len(dialogue.turns)
            self.untranscribed_count += sum(turn.user is None for turn in dialogue.turns)
            self.recognisers |= dict.fromkeys(name for turn in dialogue.turns for name in turn.asr)
            yield dialogue
        check_recogniser(self.recogniser, self.recognisers, str(self.path))


def _score_recogniser(references: _References) -> tuple[dict[str, float], list[str]]:
    def select_recogniser(dialogue: Dialogue) -> Dialogue:
        name = references.recogniser or next(iter(references.recognisers), "")
        return dialogue.with_turns(Turn(asr={name: turn.asr.get(name, ())}, user=turn.user) for turn in dialogue.turns)

    if not (scores := score_recogniser(map(select_recogniser, references))) or not references.recognisers:
        raise RehearError(
            f"{references.path}: scoring a recogniser requires hypotheses ('asr') and transcripts ('user')"
        )
    primary, *others = references.recognisers
    if others and not references.recogniser:
        return scores, [f"Scoring {primary}; --recogniser selects {' or '.join(others)}."]
    return scores, []


def _score_predictions(references: _References, path: Path, context: ReadContext) -> tuple[dict[str, float], list[str]]:
    """Join the predictions to the references on disk, so that the two files may be in any order."""
    counts: Counter[str] = Counter()
    fields: set[str] = set()
    with DiskMultimap() as unpaired, DiskMultimap() as reference_ids:
        for dialogue in _read_predictions(path, references.path, context):
            fields |= list_predicted_fields(dialogue.turns)
            unpaired.append(dialogue.id, (dialogue.turn_ids, [(t.user, t.acts, t.state) for t in dialogue.turns]))
        for reference in references:
            reference_ids.append(reference.id, None)
            prediction = _pop_prediction(unpaired, reference.id)
            with _prefix_errors(path):
                counts.update(count_dialogue_errors(pair_dialogue_turns(reference, prediction), fields))
            if prediction:
                is_positional = is_paired_by_position(reference, prediction)
                is_partial = not is_positional and bool(reference.turn_ids) != bool(prediction.turn_ids)
                counts.update(paired=1, positional=int(is_positional), partial=int(is_partial))
        if not counts["paired"]:
            first_id = next(reference_ids.iterate_keys())
            raise RehearError(
                f"{path}: the predictions share no dialogue id with the references (first id: {first_id})"
            )
        extra_count, extra_id = 0, ""
        with _prefix_errors(path):
            for extra_count, extra_id in enumerate(unpaired.iterate_keys(), 1):  # noqa: B007
                check_extra_prediction(extra_id, lambda id: bool(reference_ids.get_values(id)))
    if counts["positional"] and counts["partial"]:
        raise RehearError(
            f"{path}: the turns are numbered differently from {references.path}, and some are missing; "
            "give both files the same 'turn' values"
        )
    if not (scores := compute_rates(counts)):
        raise RehearError(f"{path}: shares none of the fields 'user', 'acts' and 'state' with {references.path}")
    messages = (
        (counts["missing"], "turns have no prediction and count as errors."),
        (counts["positional"], "dialogues have different turn ids in the two files, and are paired in turn order."),
        (extra_count, f"predicted dialogues, such as {extra_id}, have no reference."),
    )
    return scores, [f"{count:,} {message}" for count, message in messages if count]


def _read_predictions(path: Path, reference_path: Path, context: ReadContext) -> Iterable[Dialogue]:
    """Read predictions, to which the references' header mappings do not apply. JSON is UTF-8, as rehear writes it."""
    columns = {key: value for key, value in context.columns.items() if key not in get_mapped_headers(context.columns)}
    encoding = None if get_format_suffix(path) in (".json", ".jsonl", ".ndjson") else context.encoding
    predictions = read_corpus([path], check_acts=False, columns=columns, encoding=encoding)
    if next(detect_sources(path, ReadContext(columns, encoding))).is_response:
        return (
            d.with_turns(replace(t, user=t.one_best) if t.user is None else t for t in d.turns) for d in predictions
        )
    # The reader has already normalized predictions that are in the DSTC11 submission format.
    if _is_dstc11_file(reference_path, context) and not _is_dstc11_file(path, ReadContext(columns, encoding)):
        return map(_normalize_dstc11_states, predictions)
    return predictions


def _pop_prediction(predictions: DiskMultimap, dialogue_id: str) -> Dialogue | None:
    for turn_ids, labels in predictions.pop_values(dialogue_id):
        turns = tuple(Turn(user=user, acts=acts, state=state) for user, acts, state in labels)
        return Dialogue(dialogue_id, turns, turn_ids=tuple(turn_ids))
    return None


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except RehearError as error:
        raise RehearError(f"{path}: {error}") from error


def _is_dstc11_file(path: Path, context: ReadContext) -> bool:
    return next(detect_sources(path, context)).is_challenge


def _normalize_dstc11_states(dialogue: Dialogue) -> Dialogue:
    return dialogue.with_turns(replace(t, state=t.state and normalize_submitted_state(t.state)) for t in dialogue.turns)
