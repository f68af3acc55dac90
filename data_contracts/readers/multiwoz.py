"""MultiWOZ 2.1 in its original layout (Budzianowski et al. 2018, Eric et al. 2020).

`data.json` maps each dialogue id to a `log` of alternating user and system utterances. A system utterance's
`metadata` is the cumulative state. `valListFile.txt` and `testListFile.txt` list the dev and test dialogues.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..dialogues import Dialogue, Turn
from ..errors import RehearError
from .text_files import parse_json

_UNSET_VALUES = {"", "not mentioned", "none"}
_DONT_CARE_VARIANTS = {"dont care", "don't care", "do n't care", "do nt care"}
SPLIT_LISTS = {"vallistfile": "dev", "testlistfile": "test"}


def normalize_dialogue_id(name: str) -> str:
    return name.strip().lower().removesuffix(".json")


def strip_annotations(record: dict[str, Any]) -> dict[str, Any]:
    """Reduce an utterance to its text and state, as a JSON `object_hook`. Full annotations take gigabytes of memory."""
    if "text" not in record or not isinstance(record.get("metadata"), dict) or "role" in record:
        return record
    state = {
        f"{domain}-{slot.lower()}": "dontcare" if value in _DONT_CARE_VARIANTS else value
        for domain, slot_groups in record["metadata"].items()
        if isinstance(slot_groups, dict)
        for slots in slot_groups.values()
        if isinstance(slots, dict)
        for slot, raw_value in slots.items()
        if isinstance(raw_value, str) and (value := raw_value.strip().lower()) not in _UNSET_VALUES
    }
    return {"text": record["text"], "state": state}


def is_multiwoz(content: Any) -> bool:
    return isinstance(content, dict) and any(isinstance(value, dict) and "log" in value for value in content.values())


def read_multiwoz(files: Mapping[str, bytes], path: Path) -> Iterator[Dialogue]:
    """Read `files`, which maps the names of the data file and any split lists to their contents."""
    split_lists = {name: SPLIT_LISTS[key] for name in files if (key := Path(name).stem.lower()) in SPLIT_LISTS}
    splits_by_id = {
        normalize_dialogue_id(raw_id): split
        for name, split in split_lists.items()
        for raw_id in files[name].decode("utf-8-sig", "replace").split()
    }
    for name in files.keys() - split_lists.keys():
        yield from parse_multiwoz(parse_json(files[name], f"{path}, {name}", strip_annotations), splits_by_id, path)


def parse_multiwoz(content: Any, splits_by_id: Mapping[str, str], path: Path) -> Iterator[Dialogue]:
    """Convert `content`, which must have been parsed with the `strip_annotations` hook, to dialogues."""
    if not is_multiwoz(content):
        raise RehearError(f"{path}: not MultiWOZ: no dialogue has a 'log'")
    for raw_id, dialogue in content.items():
        try:
            texts = ["", *(" ".join(utterance["text"].split()) for utterance in dialogue["log"])]
            states = [utterance["state"] for utterance in dialogue["log"][1::2]]
        except (KeyError, TypeError, AttributeError) as error:
            reason = "'log' must be a list of utterances, each with 'text' and 'metadata'"
            raise RehearError(f"{path}, dialogue {raw_id}: {reason}") from error
        # A final user turn without a system response has no state.
        turn_fields = zip(texts[::2], texts[1::2], [*states, None], strict=False)
        turns = (Turn(system, user=user, state=state) for system, user, state in turn_fields)
        dialogue_id = normalize_dialogue_id(raw_id)
        yield Dialogue(dialogue_id, tuple(turns), splits_by_id.get(dialogue_id, "train" if splits_by_id else None))
