"""The text, gold and submission files of DSTC11's speech-aware track (Soltau et al. 2023).

The challenge splits each dialogue across a text file, a gold file and an HDF5 file, which
`merge_challenge_files` joins.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..dialogues import Dialogue, Turn
from ..errors import RehearError
from .dstc11_audio import is_paraphrased
from .multiwoz import normalize_dialogue_id
from .state_format import parse_state
from .text_files import read_lines

_LINE = re.compile(r"line_nr: *\d+\s+dialog_id: *(\S+)\s+turn_id: *(\d+)\s+text: *(user|agent):(.*)", re.IGNORECASE)
_TIME_SLOTS = {"arrive", "leave", "arriveby", "leaveat", "time"}


def read_challenge_text(path: Path, encoding: str | None = None) -> Iterator[Dialogue]:
    """Read a challenge text file. In the unannotated test file, every state is `None` instead of empty."""
    dialogues: dict[str, list[Turn]] = {}
    last_utterances: dict[str, tuple[int, str]] = {}
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip() in ("", "END_OF_DIALOG"):
            continue
        location = f"{path}, line {line_number}"
        if not (match := _LINE.fullmatch(line.strip())):
            raise RehearError(f"{location}: expected 'line_nr: N dialog_id: ID turn_id: N text: user: ... state: ...'")
        dialogue_id, turn_id, speaker = normalize_dialogue_id(match[1]), int(match[2]), match[3].lower()
        text, state_text = [*re.split(r"(?:^|\s)state:(?!.*\sstate:)", match[4]), ""][:2]
        previous_turn_id, system = last_utterances.get(dialogue_id, (0, ""))
        if turn_id != previous_turn_id + 1 or (speaker == "user") != (turn_id % 2 == 1):
            expected = f"turn_id {previous_turn_id + 1} ({'agent' if previous_turn_id % 2 else 'user'})"
            raise RehearError(f"{location}: dialogue {dialogue_id}: expected {expected}, got {turn_id} ({speaker})")
        last_utterances[dialogue_id] = turn_id, text.strip()
        if speaker == "user":
            turn = Turn(system, user=text.strip(), state=_strip_book_prefix(parse_state(state_text, location)))
            dialogues.setdefault(dialogue_id, []).append(turn)
    has_states = any(turn.state for turns in dialogues.values() for turn in turns)
    for dialogue_id, turns in dialogues.items():
        yield Dialogue(dialogue_id, tuple(turn if has_states else replace(turn, state=None) for turn in turns))


def is_state_file(content: Any) -> bool:
    return isinstance(content, dict) and bool(content) and all(isinstance(turns, list) for turns in content.values())


def read_states(content: Mapping[str, list[Any]], path: Path) -> Iterator[Dialogue]:
    """Read a gold file or a submission. A submission's states are normalized as in the challenge's scorer."""
    for dialogue_id, entries in content.items():
        turns = []
        for index, entry in enumerate(entries):
            is_submission = isinstance(entry, dict) and not {"state", "response", "active_domains"}.isdisjoint(entry)
            domains = entry.get("state") if is_submission else entry
            try:
                state = {f"{d}-{slot}": value for d, slots in (domains or {}).items() for slot, value in slots.items()}
                if not all(isinstance(value, str) for value in state.values()):
                    raise TypeError
            except (AttributeError, TypeError) as error:
                reason = 'a state must be {"domain": {"slot": "value"}}'
                raise RehearError(f"{path}, dialogue {dialogue_id}, turn {index}: {reason}") from error
            state = normalize_submitted_state(state) if is_submission else _strip_book_prefix(state)
            turns.append(Turn(state=None if domains is None else state))
        yield Dialogue(normalize_dialogue_id(dialogue_id), tuple(turns))


def normalize_submitted_state(state: Mapping[str, str]) -> dict[str, str]:
    """Normalize a predicted `state` as the challenge's scorer does, which leaves `booktime` values unchanged."""
    normalized = {}
    for slot_name, value in state.items():
        domain, separator, slot = slot_name.partition("-")
        if (slot := slot.lower().replace(" ", "")) in _TIME_SLOTS:
            value = re.sub("^0(?!:)", "", value.strip().lower())
        normalized[domain + separator + slot] = value
    return _strip_book_prefix(normalized)


def write_submission(dialogues: Iterable[Dialogue], path: Path) -> None:
    def build_entry(dialogue: Dialogue, turn: Turn) -> dict[str, Any]:
        domains: dict[str, dict[str, str]] = {}
        for name, value in (turn.state or {}).items():
            domain, separator, slot = name.partition("-")
            if not separator:
                raise RehearError(f"dialogue {dialogue.id}: submission slots must be named domain-slot, got '{name}'")
            domains.setdefault(domain, {})[slot] = value
        return {"state": domains, "response": None, "active_domains": None}

    submission = {dialogue.id: [build_entry(dialogue, turn) for turn in dialogue.turns] for dialogue in dialogues}
    path.write_text(json.dumps(submission), encoding="utf-8")


def merge_challenge_files(files: Sequence[tuple[Path, Sequence[Dialogue]]]) -> Iterator[Dialogue]:
    """Yield one dialogue per id, merged from all `files` that contain it. `id@voice` shares the text of `id`.

    With paraphrased audio, the turns have no transcript, because the text file has the words before paraphrasing.
    """
    fragments_by_id: dict[str, list[tuple[Path, Dialogue]]] = {}
    for path, dialogues in files:
        for dialogue in dialogues:
            fragments_by_id.setdefault(dialogue.id, []).append((path, dialogue))
    for dialogue_id, fragments in fragments_by_id.items():
        base_fragments = fragments_by_id.get(dialogue_id.rpartition("@")[0], ())
        shared_fragments = [(p, d) for p, d in base_fragments if not any(turn.asr for turn in d.turns)]
        (first_path, merged), *remaining_fragments = fragments + shared_fragments
        for path, fragment in remaining_fragments:
            if len(fragment.turns) != len(merged.turns):
                reason = f"{len(fragment.turns)} user turns, but {first_path} has {len(merged.turns)}"
                raise RehearError(f"{path}, dialogue {dialogue_id}: {reason}")
            try:
                merged = merged.with_turns(map(_merge_turns, merged.turns, fragment.turns, strict=False))
            except ValueError as error:
                raise RehearError(f"{path}, dialogue {dialogue_id}: {error} differs from {first_path}") from error
        if any(is_paraphrased(path) and any(turn.asr for turn in fragment.turns) for path, fragment in fragments):
            merged = merged.with_turns(replace(turn, user=None) for turn in merged.turns)
        yield merged


def _merge_turns(first: Turn, second: Turn) -> Turn:
    for field in ("asr", "user"):
        if all(values := (getattr(first, field), getattr(second, field))) and values[0] != values[1]:
            raise ValueError(f"the field '{field}'")
    # States from a gold file, identified by `user is None`, take precedence.
    states = (first.state, second.state) if first.user is None else (second.state, first.state)
    state = states[1] if states[0] is None else states[0]
    return Turn(first.system or second.system, first.asr or second.asr, second.user or first.user, state=state)


def _strip_book_prefix(state: Mapping[str, str]) -> dict[str, str]:
    return {re.sub("-book ?", "-", slot, count=1): value for slot, value in state.items()}
