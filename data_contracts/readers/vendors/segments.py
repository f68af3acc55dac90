"""Construction of segments from a vendor's alternatives and word lists."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import exp, log
from typing import NamedTuple

from ...dialogues import Hypothesis
from .nodes import Node
from .records import Segment, Word

WORD_TEXT_KEYS = ("punctuatedword", "word", "text", "content", "displaytext")
WORD_CONFIDENCE_KEYS = ("confidence", "probability", "score")
SPEAKER_KEYS = ("speaker", "speakerlabel", "speakertag", "speakerid")

# A longer segment is split at the next sentence end, or else at the next space, because the models take short turns.
_SENTENCE_SPLIT_CHARACTERS, _FORCED_SPLIT_CHARACTERS = 500, 2000
_SENTENCE_END = re.compile(r"[.?!][\"”’)]*$")
# Alignment resynchronizes within this many skipped tokens, which covers a card number that is spelled out.
_MAX_SKIPPED_TOKENS = 24


class Alternative(NamedTuple):
    text: str
    confidence: float | None = None
    words: Sequence[Word] = ()


def get_word_content(item: Node) -> Node:
    """Return the object that holds the text and confidence of the word list entry `item`. AWS nests it."""
    return next(iter(item.list_children("alternatives")), item)


def parse_word(item: Node) -> Word:
    content = get_word_content(item)
    # Protocol buffers serialize an unset number as 0, so Google's confidence 0 and speaker tag 0 mean absent.
    speaker = item.get_label(*SPEAKER_KEYS)
    is_untagged = speaker == "0" and item.find_key(*SPEAKER_KEYS) == item.find_key("speakertag")
    confidence = content.get_confidence(*WORD_CONFIDENCE_KEYS) or None
    channel = item.get_label("channel", "channellabel")
    return Word(content.require_text(*WORD_TEXT_KEYS), confidence, None if is_untagged else speaker, channel)


def parse_words(owner: Node) -> list[Word]:
    return list(map(parse_word, owner.list_children("words", "items")))


def parse_token_words(owner: Node) -> list[Word]:
    """Join OpenAI's subword `logprobs` into words. A word's probability is the product over its tokens."""
    words: list[Word] = []
    for item in owner.list_children("logprobs"):
        token, probability = item.require_text("token"), exp(min(item.get_number("logprob") or 0.0, 0.0))
        if not words or token[:1].isspace():
            words.append(Word(token, probability))
        elif _normalize_token(token):
            words[-1] = Word(words[-1].text + token, (words[-1].confidence or 0.0) * probability)
    return words


def build_segments(
    alternatives: Sequence[Alternative], speaker: str | None = None, *, is_system: bool = False
) -> list[Segment]:
    """Convert one N-best list to segments, split where the speaker or the channel changes and where it is long.

    `speaker` applies unless the words have speakers. An empty list gives one empty segment, which is silence.
    """
    alternatives = alternatives or [Alternative("")]
    token_lists = [alternative.text.split() for alternative in alternatives]
    word_lists = [_assign_words(tokens, a.words) for tokens, a in zip(token_lists, alternatives, strict=True)]
    best_tokens, best_words = token_lists[0], word_lists[0]
    split_indices = _find_split_indices(best_tokens, best_words)
    boundary_lists = [_map_boundaries(best_tokens, split_indices, tokens) for tokens in token_lists]
    segments = []
    for index, start in enumerate([0, *split_indices]):
        first_word = best_words[start] if best_words else Word("")
        label = first_word.speaker or speaker or first_word.channel
        hypotheses = []
        for alternative, words, boundaries in zip(alternatives, word_lists, boundary_lists, strict=True):
            selected = words[boundaries[index] : boundaries[index + 1]]
            confidences = tuple(word.confidence for word in selected)
            hypotheses.append(
                Hypothesis(
                    " ".join(word.text for word in selected),
                    log(alternative.confidence) if alternative.confidence else None,
                    word_confidences=confidences if any(value is not None for value in confidences) else (),
                    speaker=label,
                )
            )
        segments.append(Segment(tuple(hypotheses), is_system, first_word.channel, first_word.start))
    return segments


def _assign_words(tokens: Sequence[str], words: Sequence[Word]) -> list[Word]:
    """Return one word for each of `tokens`, with the attributes of the vendor's `words` that align with it."""
    parts = [word._replace(text=part) for word in words for part in word.text.split() if _normalize_token(part)]
    assigned, previous = [], next(iter(parts), Word(""))
    for token, (start, stop) in zip(tokens, _align_tokens(tokens, [part.text for part in parts]), strict=True):
        previous = parts[start] if start < stop else previous
        confidences = (part.confidence for part in parts[start:stop] if part.confidence is not None)
        assigned.append(previous._replace(text=token, confidence=min(confidences, default=None)))
    return assigned


def _find_split_indices(tokens: Sequence[str], words: Sequence[Word]) -> list[int]:
    indices, length = [], 0
    for index, (previous, word) in enumerate(pairwise(words), 1):
        length += len(tokens[index - 1]) + 1
        limit = _SENTENCE_SPLIT_CHARACTERS if _SENTENCE_END.search(previous.text[-4:]) else _FORCED_SPLIT_CHARACTERS
        if length >= limit or (previous.speaker, previous.channel, previous.start) != word[2:]:
            indices.append(index)
            length = 0
    return indices


def _map_boundaries(best_tokens: Sequence[str], split_indices: Sequence[int], tokens: Sequence[str]) -> list[int]:
    """Return the segment boundaries in `tokens`, including both ends, that correspond to those in the 1-best."""
    if tokens is best_tokens or not split_indices:
        return [0, *split_indices, len(tokens)]
    ranges = _align_tokens(best_tokens, tokens)
    return [0, *(ranges[index][0] for index in split_indices), len(tokens)]


def _align_tokens(source: Sequence[str], target: Sequence[str]) -> list[tuple[int, int]]:
    """Return the range of `target` that corresponds to each token of `source`, in linear time.

    The tokens of a differing span, such as `7:25` for `seven twenty five`, all get the whole opposite span.
    """
    source_keys, target_keys = list(map(_normalize_token, source)), list(map(_normalize_token, target))
    ranges: list[tuple[int, int]] = []
    position = 0
    while (index := len(ranges)) < len(source):
        if position == len(target) or source_keys[index] == target_keys[position]:
            source_count, target_count = 1, int(position < len(target))
        else:
            source_window = source_keys[index : index + _MAX_SKIPPED_TOKENS]
            target_window = target_keys[position : position + _MAX_SKIPPED_TOKENS]
            offsets = {key: offset for offset, key in reversed(list(enumerate(target_window)))}
            anchors = [(offset, offsets[key]) for offset, key in enumerate(source_window) if key in offsets]
            source_count, target_count = min(anchors, key=sum, default=(len(source_window), len(target_window)))
        ranges += [(position, position + target_count)] * source_count
        position += target_count
    return ranges


def _normalize_token(token: str) -> str:
    return re.sub(r"[\W_]", "", token.casefold())
