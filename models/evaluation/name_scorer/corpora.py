"""Converts corpora to the utterances on which the name scorer is fitted, and finds the names in them."""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ....data_contracts.dialogues import Dialogue
from ....data_contracts.utterances import Utterance
from ...repair.context_features import is_sentence_start
from ...repair.mentions import find_mentions, join_system_utterances, list_one_best_texts
from ...repair.phrases import split_name_words
from ...text.word_frequency import COMMON_WORD_ZIPF, FAMILIAR_WORD_ZIPF, get_zipf_frequency

_RARE_WORD_ZIPF = 4.3
_CAPITALIZED_RUN = re.compile(r"\b(?!I\b)[A-Z][\w&-]*(?: (?!I\b)[A-Z][\w&-]*){0,4}")


def select_fitting_half(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Return the utterances of half the dialogues, by a hash of their ids. The other half stays held out."""
    return [utterance for utterance in utterances if zlib.crc32(utterance.dialogue_id.encode()) % 2 == 0]


def convert_dialogues(dialogues: Sequence[Dialogue], name_slots: Collection[str]) -> list[Utterance]:
    """Return the transcribed turns of `dialogues`. Their spoken names are the new values of `name_slots`."""
    names_by_turn = defaultdict(list)
    for mention in find_mentions(dialogues, name_slots):
        names_by_turn[mention.turn_key].append(mention.value)
    return [
        Utterance(
            dialogue.id,
            turn.user,
            tuple(list_one_best_texts(turn)),
            spoken_names=tuple(names_by_turn[dialogue.id, index]),
            system_text=join_system_utterances(dialogue, index),
        )
        for dialogue in dialogues
        for index, turn in enumerate(dialogue.turns)
        if turn.user is not None and turn.asr
    ]


def find_spoken_names(utterance: Utterance) -> list[str]:
    """Return the annotated names of `utterance`, or else the capitalized phrases of its reference."""
    if utterance.spoken_names is not None:
        return list(utterance.spoken_names)
    names = []
    for match in _CAPITALIZED_RUN.finditer(utterance.reference):
        words = match[0].split()
        if is_sentence_start(utterance.reference, match.start()) and get_zipf_frequency(words[0]) > FAMILIAR_WORD_ZIPF:
            words = words[1:]
        if words and min(map(get_zipf_frequency, words)) < (COMMON_WORD_ZIPF if len(words) == 1 else 5.5):
            names.append(" ".join(words))
    return names


def find_rare_words(text: str) -> list[str]:
    """Return the distinct words of `text` that a list of domain terms could contain."""
    words = dict.fromkeys(split_name_words(text))
    return [w for w in words if len(w) > 2 and w.isalpha() and get_zipf_frequency(w) < _RARE_WORD_ZIPF]


def has_words(text: str, phrase: str) -> bool:
    """Return whether `text` contains the words of `phrase`."""
    return f" {' '.join(split_name_words(phrase))} " in f" {' '.join(split_name_words(text))} "
