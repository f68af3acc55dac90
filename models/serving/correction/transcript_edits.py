"""Recovery of edits from a corrected transcript, and their projection onto other copies of the same text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from rapidfuzz.distance import Levenshtein

from ....data_contracts.readers.vendors.records import Segment
from ...text.alignment import find_diff_spans, lowercase_preserving_offsets
from ...text.edits import Edit, apply_edits

type SegmentCorrector = Callable[[Sequence[Segment]], Mapping[Segment, str]]
"""Returns the corrected transcript of each segment whose 1-best changes."""

_WORD = re.compile(r"\w+")
_TOKEN_REMAINDER = re.compile(r"\S*")


def diff_transcripts(text: str, corrected: str) -> list[Edit]:
    """Return the edits that give `text` the tokens of `corrected`, in order. Whitespace differences are ignored.

    Each edit covers as few tokens as possible, so that word timings survive, and at least one, so that it has a time.
    """
    tokens, new_tokens = list(re.finditer(r"\S+", text)), corrected.split()
    old_tokens = [token[0] for token in tokens]
    edits = []
    for first, stop, new_first, new_stop in _find_anchored_spans(old_tokens, new_tokens):
        boundaries = _find_shared_boundaries(old_tokens[first:stop], new_tokens[new_first:new_stop])
        for (low, new_low), (high, new_high) in pairwise(boundaries):
            start, end = tokens[first + low].start(), tokens[first + high - 1].end()
            replacement = " ".join(new_tokens[new_first + new_low : new_first + new_high])
            if text[start:end] != replacement:
                edits.append(_trim_punctuation(text, start, end, replacement))
    return edits


def project_edits(source: str, edits: Sequence[Edit], target: str) -> list[Edit]:
    """Translate `edits` of `source` to `target`, which has the same words apart from formatting and insertions.

    An edit is omitted if `target` does not have its words, such as `seven thirty` for `7:30`.
    """
    source_words, target_words = list(_WORD.finditer(source)), list(_WORD.finditer(target))
    opcodes = Levenshtein.opcodes(*([word[0].casefold() for word in words] for words in (source_words, target_words)))
    target_indices = {
        opcode.src_start + offset: opcode.dest_start + offset
        for opcode in opcodes
        if opcode.tag == "equal"
        for offset in range(opcode.src_end - opcode.src_start)
    }
    word_starts = [word.start() for word in source_words]
    projected = []
    for edit in edits:
        first, stop = bisect_left(word_starts, edit.start), bisect_left(word_starts, edit.end)
        target_first = target_indices.get(first, -len(source))
        if first == stop or any(target_indices.get(i) != target_first + i - first for i in range(first, stop)):
            continue
        start, end = target_words[target_first].start(), target_words[target_indices[stop - 1]].end()
        # Punctuation at the edges of an edit, such as the last period of `p.m.`, is replaced where `target` has it.
        prefix, suffix = source[edit.start : word_starts[first]], source[source_words[stop - 1].end() : edit.end]
        start -= len(prefix) if target.endswith(prefix, 0, start) else 0
        end += len(suffix) if target.startswith(suffix, end) else 0
        projected.append(Edit(start, end, target[start:end], edit.text))
    return projected


def apply_edits_to_parts(parts: Sequence[str], separator: str, edits: Sequence[Edit]) -> list[str]:
    """Apply ordered `edits` of `separator.join(parts)`, and return the parts.

    An edit that spans several parts goes to the first, with any punctuation that follows it directly.
    """
    text = separator.join(parts)
    starts = list(accumulate((len(part) + len(separator) for part in parts), initial=0))
    part_edits: dict[int, list[Edit]] = {}
    for edit in edits:
        first, last = bisect_right(starts, edit.start) - 1, bisect_right(starts, edit.end - 1) - 1
        match = _TOKEN_REMAINDER.match(text, edit.end, starts[last] + len(parts[last]))
        remainder = match[0] if match and separator and first < last else ""
        for index in range(first, last + 1):
            start, end = max(edit.start - starts[index], 0), edit.end + len(remainder) - starts[index]
            replacement = edit.text + remainder if index == first else ""
            part_edits.setdefault(index, []).append(Edit(start, end, "", replacement))
    edited = list(parts)
    for index, current_edits in part_edits.items():
        edited[index] = apply_edits(parts[index], current_edits)
        if separator and not parts[index][:1].isspace():
            edited[index] = edited[index].lstrip()
    return edited


def _find_anchored_spans(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int, int]]:
    """Yield the differing spans. An insertion or a deletion is extended by a neighbouring token."""
    pending: tuple[int, int, int, int] | None = None
    for first, stop, new_first, new_stop in find_diff_spans(old, new) if old else ():
        if first == stop or new_first == new_stop:
            if stop < len(old):
                stop, new_stop = stop + 1, new_stop + 1
            elif first:
                first, new_first = first - 1, new_first - 1
        if pending and first < pending[1]:
            first, new_first = pending[0], pending[2]
        elif pending:
            yield pending
        pending = first, stop, new_first, new_stop
    if pending:
        yield pending


def _find_shared_boundaries(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the pairs of token indices at which a character alignment matches spaces, and both ends."""
    old_text, new_text = (lowercase_preserving_offsets(" ".join(tokens)) for tokens in (old, new))
    old_spaces, new_spaces = (
        {space.start(): index for index, space in enumerate(re.finditer(" ", text), 1)} for text in (old_text, new_text)
    )
    shared = [
        (old_spaces[offset], new_spaces[offset - opcode.src_start + opcode.dest_start])
        for opcode in Levenshtein.opcodes(old_text, new_text)
        if opcode.tag == "equal"
        for offset in range(opcode.src_start, opcode.src_end)
        if offset in old_spaces
    ]
    return [(0, 0), *shared, (len(old), len(new))]


def _trim_punctuation(text: str, start: int, end: int, replacement: str) -> Edit:
    """Exclude the punctuation that the span and `replacement` share at either edge."""
    while end - start > 1 and not text[start].isalnum() and replacement.startswith(text[start]):
        start, replacement = start + 1, replacement[1:]
    while end - start > 1 and not text[end - 1].isalnum() and replacement.endswith(text[end - 1]):
        end, replacement = end - 1, replacement[:-1]
    return Edit(start, end, text[start:end], replacement)
