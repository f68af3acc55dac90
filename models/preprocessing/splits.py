"""Creates held-out splits, samples dialogues and checks splits for leakage."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

from ...data_contracts.dialogues import Dialogue
from ...data_contracts.errors import RehearError

REVIEW_ID_SEPARATOR = "/turn "
"""Separates the dialogue id from the turn index in the id of a turn exported for review."""

_HELD_OUT_FRACTION = 0.15
_MIN_DIALOGUE_COUNT = 10
# The confidence interval resamples dialogues, so the test split exceeds its turn limit if it has too few of them.
_TARGET_TEST_DIALOGUE_COUNT, _MAX_TURN_LIMIT_FACTOR = 50, 4
# It also takes a larger fraction of the corpus, if that gives it the minimum for a verdict.
_MIN_ENLARGED_TEST_DIALOGUE_COUNT, _MAX_TEST_FRACTION = 30, 0.3
_SPLIT_ALIASES = dict.fromkeys(("train", "training"), "train")
_SPLIT_ALIASES |= dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout", "held-out"), "test")
_SPLIT_ALIASES |= dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev")


def sample_dialogue_ids(ids: Iterable[str], max_count: int | Literal["all"]) -> set[str]:
    """Select up to `max_count` ids by their hash, so that a larger sample contains every smaller one."""
    ranked_ids = sorted(ids, key=lambda id: hashlib.sha256(id.encode()).digest())
    return set(ranked_ids if max_count == "all" else ranked_ids[:max_count])


def sample_dialogues(dialogues: Sequence[Dialogue], max_count: int | Literal["all"]) -> list[Dialogue]:
    selected_ids = sample_dialogue_ids((dialogue.id for dialogue in dialogues), max_count)
    return [dialogue for dialogue in dialogues if dialogue.id in selected_ids]


def check_disjoint_splits(splits: Mapping[str, Sequence[Dialogue]]) -> None:
    """Raise if two splits share a dialogue. Turns are compared too, because separate files often reuse ids."""
    for first, second in combinations(splits, 2):
        turns_by_id = {dialogue.id: dialogue.turns for dialogue in splits[first]}
        for dialogue in splits[second]:
            if turns_by_id.get(dialogue.id) == dialogue.turns:
                raise RehearError(f"dialogue {dialogue.id} is in both data.{first} and data.{second}")


def split_dialogues(dialogues: Iterable[Dialogue], max_turn_counts: Mapping[str, int]) -> dict[str, list[Dialogue]]:
    """Split the annotated dialogues into `train`, `dev` and `test`; those with an untranscribed turn are `unlabelled`.

    Splits declared in the data are preserved. The others are assigned by id hash, so that adding data reassigns few
    dialogues. If there are too few dialogues to split, all go to `test`.
    """
    splits: dict[str, list[Dialogue]] = {name: [] for name in ("train", "dev", "test", "unlabelled")}
    groups: dict[str, list[Dialogue]] = {}
    for dialogue in sorted(dialogues, key=_hash_dialogue_id):
        if any(turn.asr and turn.user is None for turn in dialogue.turns):
            splits["unlabelled"].append(dialogue)
        if any(turn.user is not None or turn.acts is not None or turn.state is not None for turn in dialogue.turns):
            # An unknown label may mean held-out data, which must not be trained on.
            if not (split := _SPLIT_ALIASES.get((dialogue.split or "train").lower())):
                raise RehearError(f"dialogue {dialogue.id}: split '{dialogue.split}' must be train, dev, test or empty")
            target = groups.setdefault(_get_source_dialogue_id(dialogue), []) if split == "train" else splits[split]
            target.append(dialogue)

    # Hold out dialogues with ASR output first, because evaluation needs observed hypotheses.
    pool = sorted(groups.values(), key=lambda group: not any(turn.asr for d in group for turn in d.turns))
    asr_group_count = sum(any(turn.asr for d in group for turn in d.turns) for group in pool)
    if len(pool) < _MIN_DIALOGUE_COUNT and not splits["test"]:
        splits["test"], pool = [dialogue for group in pool for dialogue in group], []
    eligible_count = asr_group_count if asr_group_count >= _MIN_DIALOGUE_COUNT else len(pool)
    for split in ("test", "dev"):
        max_count = max(2, round(_HELD_OUT_FRACTION * eligible_count))
        if split == "test" and _MAX_TEST_FRACTION * eligible_count >= _MIN_ENLARGED_TEST_DIALOGUE_COUNT:
            max_count = max(max_count, _MIN_ENLARGED_TEST_DIALOGUE_COUNT)
        is_declared = bool(splits[split])
        candidates = [[d] for d in splits[split]] if is_declared else pool[: min(max_count, len(pool) // 2)]
        splits[split], turn_count = [], 0
        for index, group in enumerate(candidates):
            is_below_target = split == "test" and index < _TARGET_TEST_DIALOGUE_COUNT
            if turn_count >= max_turn_counts[split] * (_MAX_TURN_LIMIT_FACTOR if is_below_target else 1):
                break
            splits[split] += group if is_declared else pool.pop(0)
            turn_count += sum(len(dialogue.turns) for dialogue in group)
    splits["train"] = [dialogue for group in pool for dialogue in group]
    return {name: [replace(dialogue, split=name) for dialogue in members] for name, members in splits.items()}


def _get_source_dialogue_id(dialogue: Dialogue) -> str:
    return dialogue.id.partition(REVIEW_ID_SEPARATOR)[0]


def _hash_dialogue_id(dialogue: Dialogue) -> bytes:
    return hashlib.sha256(_get_source_dialogue_id(dialogue).encode()).digest()
