"""Word-level and character-level alignment of two strings."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from .normalization import normalize_text


def find_diff_spans(source: Sequence[str], target: Sequence[str]) -> list[tuple[int, int, int, int]]:
    """Return each maximal differing span as (source start, source end, target start, target end)."""
    spans: list[tuple[int, int, int, int]] = []
    for opcode in Levenshtein.opcodes(source, target):
        if opcode.tag != "equal":
            is_adjacent = spans and (spans[-1][1], spans[-1][3]) == (opcode.src_start, opcode.dest_start)
            source_start, _, target_start, _ = (
                spans.pop() if is_adjacent else (opcode.src_start, 0, opcode.dest_start, 0)
            )
            spans.append((source_start, opcode.src_end, target_start, opcode.dest_end))
    return spans


def get_aligned_words(source: str, start: int, end: int, target: str) -> str:
    """Return the words of `target` whose midpoints align with `source[start:end]` at character level."""
    offsets, doubled_midpoints, words = _align_characters(source, target)
    # Include the spaces on both sides of the span, so that insertions at its boundaries belong to it.
    low, high = offsets[start - 1] if start else 0, offsets[end]
    return " ".join(words[bisect_left(doubled_midpoints, 2 * low) : bisect_left(doubled_midpoints, 2 * high + 1)])


def lowercase_preserving_offsets(text: str) -> str:
    """Lowercase `text` without changing its length. `str.lower` expands `İ` to two characters."""
    return "".join(character.lower()[0] for character in text)


def find_phrase(phrase: str, text: str) -> re.Match[str] | None:
    """Return the first match of `phrase` at word boundaries in the normalized `text`."""
    return re.search(rf"(?<!\S){re.escape(normalize_text(phrase))}(?!\S)", text) if normalize_text(phrase) else None


def find_aligned_value(value: str, reference: str, hypothesis: str) -> str | None:
    """Return the words of `hypothesis` that align with `value` in the normalized `reference`, or None if absent."""
    match = find_phrase(value, reference)
    return get_aligned_words(reference, *match.span(), normalize_text(hypothesis)) if match else None


@lru_cache(maxsize=16)
def _align_characters(source: str, target: str) -> tuple[list[int], list[int], list[str]]:
    """Return the `target` offset of each `source` character, each target word's doubled midpoint, and the words."""
    offsets = [
        min(opcode.dest_start + offset, opcode.dest_end)
        for opcode in Levenshtein.opcodes(source, target)
        for offset in range(opcode.src_end - opcode.src_start)
    ]
    words = list(re.finditer(r"\S+", target))
    return [*offsets, len(target)], [word.start() + word.end() for word in words], [word[0] for word in words]
