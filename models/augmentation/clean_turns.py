"""Generates turns whose 1-best is correct but unlike the training data, so that any edit to them is an error.

Logs rarely contain such turns, and a corrector that never sees one rewrites them into training sentences. Training,
tuning and reporting use disjoint thirds of the sentences and place names.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice, pairwise
from random import Random
from typing import Literal

from ...data_contracts.dialogues import Dialogue, Hypothesis, Turn
from ..text.familiarity import MIN_FAMILIARITY, compute_familiarity
from ..text.normalization import normalize_text, split_words
from .unfamiliar_sentences import PLACE_NAMES, SENTENCES

Split = Literal["train", "dev", "test"]

_SPLITS = ("train", "dev", "test")
_AGREEMENT_PROBABILITY = 0.5


def list_unfamiliar_sentences(split: Split) -> Sequence[str]:
    return SENTENCES[_SPLITS.index(split) :: len(_SPLITS)]


def generate_unfamiliar_dialogues(
    dialogues: Sequence[Dialogue], split: Split, turn_count: int | None = None, seed: int = 0
) -> list[Dialogue]:
    """Return `turn_count` one-turn dialogues (default: one per sentence) with empty acts and an empty state.

    Each has the system utterance and the recognisers of a random turn of `dialogues`.
    """
    rng, sentences = Random(f"{split}/{seed}"), list_unfamiliar_sentences(split)
    templates = [turn for dialogue in dialogues for turn in dialogue.turns] or [Turn()]
    selected = islice(
        cycle(rng.sample(sentences, len(sentences))), len(sentences) if turn_count is None else turn_count
    )
    vocabulary, turns = {word for turn in templates for word in split_words(turn.user or "")}, []
    for sentence in selected:
        # A sentence such as `Bye for now` may have acts in this corpus, so its annotations are unknown.
        is_in_domain = compute_familiarity(split_words(sentence), vocabulary) >= MIN_FAMILIARITY
        acts, state = (None, None) if is_in_domain else ("", dict[str, str]())
        turns.append(_create_turn(rng.choice(templates), sentence, rng, acts, state))
    return [Dialogue(f"unfamiliar-{index}", (turn,), split) for index, turn in enumerate(turns)]


def generate_fragment_dialogues(dialogues: Sequence[Dialogue], split: Split, seed: int = 0) -> list[Dialogue]:
    """Return the first and the last few words of each sentence as turns with one normalized hypothesis.

    Endpointing cuts real speech into such fragments, and they offer a corrector the least evidence.
    """
    rng, turns = Random(f"fragments/{split}/{seed}"), []
    system_utterances = [turn.system for dialogue in dialogues for turn in dialogue.turns] or [""]
    for words in map(split_words, list_unfamiliar_sentences(split)):
        for text in map(" ".join, (words[: rng.randint(1, 4)], words[-rng.randint(1, 3) :])):
            turns.append(Turn(rng.choice(system_utterances), {"": (Hypothesis(text),)}, text))
    return [Dialogue(f"fragment-{index}", (turn,), split) for index, turn in enumerate(turns)]


def generate_extended_dialogues(
    dialogues: Sequence[Dialogue], name_slots: Collection[str], split: Split, turn_count: int, seed: int = 0
) -> list[Dialogue]:
    """Return up to `turn_count` one-turn dialogues that extend reference transcripts of `dialogues`.

    Each has an unlisted name in place of a listed one, or else additional unfamiliar sentences. Its state is the
    original turn's state changes.
    """
    rng, sentences = Random(f"extended/{split}/{seed}"), list_unfamiliar_sentences(split)
    place_names, turns = PLACE_NAMES[_SPLITS.index(split) :: len(_SPLITS)], []
    candidates = list(_iterate_state_changes(dialogues))
    for turn, changes in rng.choices(candidates, k=turn_count) if candidates else ():
        text, acts = turn.user or "", turn.acts
        slots = [slot for slot in changes or () if slot in name_slots]
        if changes and slots and _find_value(text, changes[slot := rng.choice(slots)]):
            old_name, new_name = changes[slot], rng.choice(place_names)
            text = _replace_value(text, old_name, new_name)
            acts, changes = acts and _replace_value(acts, old_name, new_name), changes | {slot: new_name}
        else:
            parts = [text, *rng.sample(sentences, rng.choice([1, 1, 2]))]
            text = " ".join(rng.sample(parts, len(parts)))
        turns.append(_create_turn(turn, text, rng, acts, changes))
    return [Dialogue(f"extended-{index}", (turn,), split) for index, turn in enumerate(turns)]


def _iterate_state_changes(dialogues: Sequence[Dialogue]) -> Iterator[tuple[Turn, dict[str, str] | None]]:
    for dialogue in dialogues:
        for previous, turn in pairwise([Turn(state={}), *dialogue.turns]):
            if turn.user and (previous.state is None or turn.state is None):
                yield turn, None
            elif turn.user:
                yield turn, dict(sorted((turn.state or {}).items() - (previous.state or {}).items()))


def _find_value(text: str, value: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE)


def _replace_value(text: str, old_value: str, new_value: str) -> str:
    match = _find_value(text, old_value)
    return text[: match.start()] + new_value + text[match.end() :] if match else text


def _create_turn(template: Turn, text: str, rng: Random, acts: str | None, state: dict[str, str] | None) -> Turn:
    """Imitate the case and the N-best sizes of `template`, so that neither identifies the turn as a generated one."""
    if template.one_best and template.one_best == normalize_text(template.one_best):
        text = normalize_text(text)
    sizes = {name: len(nbest) for name, nbest in template.asr.items() if nbest} or {"": 1}
    asr = {}
    for index, (name, size) in enumerate(sizes.items()):
        first = _perturb_text(text, rng) if index and rng.random() > _AGREEMENT_PROBABILITY else text
        asr[name] = tuple(map(Hypothesis, [first, *(_perturb_text(first, rng) for _ in range(size - 1))]))
    return Turn(template.system, asr, text, acts, state)


def _perturb_text(text: str, rng: Random) -> str:
    """Delete one word, or one character of it."""
    words = normalize_text(text).split() or [""]
    word = words[index := rng.randrange(len(words))]
    offset = rng.randrange(len(word) or 1)
    words[index] = word[:offset] + word[offset + 1 :] if len(word) > 3 else ""
    return " ".join(filter(None, words))
