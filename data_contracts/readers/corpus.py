"""Reading, writing and split selection for all supported corpus and log formats."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..acts import parse_acts
from ..atomic_files import atomic_write
from ..dialogues import Dialogue, Turn, make_text_input_dialogue
from ..errors import RehearError
from .dialogue_file import parse_dialogue, serialize_dialogue, write_dialogue_file
from .disk_multimap import DiskMultimap
from .dstc11 import merge_challenge_files, write_submission
from .format_detection import DialogueSource, detect_sources
from .read_context import ColumnMapping, ReadContext
from .table_files import write_delimited
from .text_files import get_format_suffix

logger = logging.getLogger(__name__)

MAX_DIALOGUES_PER_ID = 1000


def read_corpus(
    paths: Sequence[Path], check_acts: bool = True, columns: ColumnMapping | None = None, encoding: str | None = None
) -> Iterator[Dialogue]:
    """Stream the dialogues of files or directories in any supported format.

    Some corpora reuse an id for different dialogues. The second becomes `id#2`, in references and predictions
    alike, so that none is dropped. An exact duplicate is rejected, because it would be counted twice. Skipped files,
    columns and rows are logged as warnings after the last dialogue.

    Args:
        paths: The files or directories to read.
        check_acts: Whether to reject malformed dialogue acts and an unmapped transcript column. Pass `False` for
            predictions, where malformed acts are a model error and not an invalid file.
        columns: For tables, maps a column name such as `user` to its header in the file.
        encoding: The encoding of text files without a byte-order mark, such as `cp1252`. Defaults to UTF-8.

    Returns:
        An iterator over the dialogues, whose ids are unique. Errors are raised during iteration.

    Raises:
        RehearError: A path is missing, malformed, ambiguous or empty, or a dialogue is an exact duplicate.
    """
    context, has_turns = ReadContext(columns or {}, encoding, check_acts), False
    with DiskMultimap() as occurrences_by_id:
        for path, dialogues, *_ in _iterate_sources(paths, context):
            dialogue = None
            for dialogue in dialogues:
                if not dialogue.turns:
                    context.skipped.record(f"{path}, dialogue {dialogue.id}", "skipped a dialogue without user turns")
                    continue
                if check_acts:
                    _check_acts(dialogue, path)
                has_turns = True
                yield _assign_unique_id(dialogue, path, occurrences_by_id)
            if dialogue is None:
                raise RehearError(f"{path}: no dialogues found")
    context.skipped.emit_warnings()
    if paths and not has_turns:
        raise RehearError(f"{', '.join(map(str, paths))}: no dialogues with a user turn found")


def _assign_unique_id(dialogue: Dialogue, path: Path, occurrences_by_id: DiskMultimap) -> Dialogue:
    unique_id, content_hash, occurrence_count = dialogue.id, _hash_dialogue(dialogue), 1
    while occurrences := occurrences_by_id.get_values(unique_id):
        [(other_path, other_hash)], occurrence_count = occurrences, occurrence_count + 1
        if other_hash == content_hash or occurrence_count > MAX_DIALOGUES_PER_ID:
            raise RehearError(f"{path}, dialogue {dialogue.id}: duplicate id, already in {other_path}")
        unique_id = f"{dialogue.id}#{occurrence_count}"
    occurrences_by_id.append(unique_id, (str(path), content_hash))
    if unique_id == dialogue.id:
        return dialogue
    logger.warning("%s: duplicate dialogue id %s; renamed to %s.", path, dialogue.id, unique_id)
    return replace(dialogue, id=unique_id)


def list_recognisers(dialogues: Iterable[Dialogue]) -> list[str]:
    """Return the recogniser names in order of first occurrence."""
    return list(dict.fromkeys(name for dialogue in dialogues for turn in dialogue.turns for name in turn.asr))


def iterate_split(dialogues: Iterable[Dialogue], location: str, split: str | None) -> Iterator[Dialogue]:
    """Stream the dialogues of `split`, or all if it is `None`.

    Dialogues are assigned to `split` only if none has a split, so that an unassigned one cannot leak into every split.
    """
    if not split:
        yield from dialogues
        return
    split = split.lower()
    splits: set[str] = set()
    with DiskMultimap() as unassigned:
        for index, dialogue in enumerate(dialogues):
            if dialogue.split:
                splits.add(dialogue.split.lower())
            elif not splits:
                unassigned.append(str(index), serialize_dialogue(dialogue))
            if (dialogue.split or "").lower() == split:
                yield dialogue
        if splits and split not in splits:
            raise RehearError(f"{location}: no split '{split}'; available: {', '.join(sorted(splits))}")
        for key in () if splits else unassigned.iterate_keys():
            yield replace(parse_dialogue(unassigned.get_values(key)[0], location, ReadContext()), split=split)


def check_recogniser(recogniser: str | None, recognisers: Collection[str], location: str) -> None:
    if recogniser and recogniser not in recognisers:
        raise RehearError(f"{location}: no recogniser '{recogniser}'; available: {', '.join(recognisers) or 'none'}")


def select_dialogues(
    dialogues: Iterable[Dialogue], location: str, split: str | None = None, recogniser: str | None = None
) -> list[Dialogue]:
    """Return the dialogues of `split`, with `recogniser` (default: the first to occur) first in every turn."""
    selected = list(iterate_split(dialogues, location, split))
    recognisers = list_recognisers(selected)
    check_recogniser(recogniser, recognisers, location)
    if len(recognisers) < 2:
        return selected
    primary = recogniser or recognisers[0]
    return [d.with_turns(replace(t, asr={primary: (), **t.asr}) for t in d.turns) for d in selected]


def read_prediction_inputs(
    path: Path, columns: ColumnMapping, split: str | None, text_input: bool, encoding: str | None = None
) -> Iterator[Dialogue]:
    """Stream the dialogues to predict. If `text_input` is true, their transcripts replace their hypotheses."""
    has_dialogues = False
    for dialogue in read_corpus([path], check_acts=False, columns=columns, encoding=encoding):
        if split and (dialogue.split or "").lower() != split.lower():
            continue
        has_dialogues = True
        if text_input:
            dialogue = make_text_input_dialogue(dialogue)
        elif any(turn.user for turn in dialogue.turns) and not any(turn.asr for turn in dialogue.turns):
            raise RehearError(f"{path}, dialogue {dialogue.id}: no hypotheses ('asr'); --written reads its transcripts")
        yield dialogue
    if not has_dialogues:
        raise RehearError(f"{path}: no split '{split}'")


def write_corpus(dialogues: Iterable[Dialogue], path: Path) -> None:
    """Write `dialogues` in the format of the suffix of `path`. A failure leaves an existing file unchanged."""
    writer = get_corpus_writer(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, private=True) as temporary_path:
        writer(dialogues, temporary_path)


def get_corpus_writer(path: Path) -> Callable[[Iterable[Dialogue], Path], None]:
    if path.name.lower().endswith("submission.json"):
        return write_submission
    if get_format_suffix(path) in (".jsonl", ".ndjson", ".json"):
        return write_dialogue_file
    if path.suffix.lower() == ".parquet":
        from ..turns_table import write_turns

        return write_turns
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise RehearError(f"{path}: the file name must end in .parquet, .jsonl, .jsonl.gz, .csv or .tsv")
    return write_delimited


def _iterate_sources(paths: Sequence[Path], context: ReadContext) -> Iterator[DialogueSource]:
    """Yield the sources in `paths`. DSTC11 challenge files are merged into one source, which comes last."""
    challenge_files = []
    for path in paths:
        for source in detect_sources(path, context):
            if source.is_challenge:
                challenge_files.append((source.path, list(source.dialogues)))
            else:
                yield source
    if challenge_files:
        yield DialogueSource(challenge_files[0][0], merge_challenge_files(challenge_files))


def _hash_dialogue(dialogue: Dialogue) -> int:
    def get_content(turn: Turn) -> Hashable:
        nbest_lists = frozenset((name, *(h.text for h in nbest)) for name, nbest in turn.asr.items())
        return turn.system, nbest_lists, turn.user, turn.acts, frozenset((turn.state or {}).items())

    return hash((dialogue.turn_ids, *map(get_content, dialogue.turns)))


def _check_acts(dialogue: Dialogue, path: Path) -> None:
    for index, turn in enumerate(dialogue.turns):
        try:
            parse_acts(turn.acts or "")
        except ValueError as error:
            raise RehearError(f"{path}, dialogue {dialogue.id}: turns.{index}.acts: {error}") from error
