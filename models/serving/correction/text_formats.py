"""Correction of plain text, SRT and WebVTT. Only the characters of an edit change.

The file is edited in place and not parsed and written again, because subtitle libraries renumber cues, reformat
timestamps or drop markup.
"""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from ....data_contracts.readers.vendors.segments import Alternative, build_segments
from ...text.edits import Edit, apply_edits
from .transcript_edits import SegmentCorrector, diff_transcripts

type TextFormat = Literal["text", "srt", "vtt"]

TIMING_LINE = re.compile(r"^[ \t]*\d[\d:,.]*[ \t]*-->", re.MULTILINE)
_LINE = re.compile(r"(?:\A|(?<=\n)|(?<=\r)(?!\n))[^\r\n]*")
_SPEAKER_CHANGE = re.compile(r"(?:<[^<>]*>|\{[^{}]*\}|\s)*?(?:[-–—]|>>|&gt;&gt;|<v[ .])")
_CUE_ATOM = re.compile(
    r"(?P<space>\r\n|[\r\n]|(?i:<br ?/?>)|\\N)"
    r"|(?P<markup></?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}|(?<!\w)[-–—](?=[^\W\d]))"
    r"|(?P<entity>&#?\w{1,32};)|."
)


def correct_text(text: str, text_format: TextFormat, correct_segments: SegmentCorrector) -> str:
    """Return `text` with each line, or each speaker's part of a cue, corrected. Raise `ValueError` if it is invalid."""
    lines = list(_LINE.finditer(text))
    spans = [line.span() for line in lines] if text_format == "text" else list(_find_cue_spans(lines, text_format))
    sources = [text[start:end] for start, end in spans]
    spoken_texts = sources if text_format == "text" else [_split_cue(source)[0] for source in sources]
    segment_lists = [build_segments([Alternative(spoken_text)]) for spoken_text in spoken_texts]
    transcripts = correct_segments([segment for segments in segment_lists for segment in segments])
    file_edits = []
    for span, source, spoken_text, segments in zip(spans, sources, spoken_texts, segment_lists, strict=True):
        if any(segment in transcripts for segment in segments):
            corrected = " ".join(transcripts.get(segment, segment.hypotheses[0].text) for segment in segments)
            edits = diff_transcripts(spoken_text, corrected)
            edited = apply_edits(source, edits) if text_format == "text" else _edit_cue(source, edits, text_format)
            file_edits.append(Edit(*span, source, edited))
    return apply_edits(text, file_edits)


def _find_cue_spans(lines: Sequence[re.Match[str]], text_format: TextFormat) -> Iterator[tuple[int, int]]:
    """Yield the span of each cue's text, split at each line that starts with a speaker mark."""
    texts = [line[0] for line in lines]
    is_timing = [bool(TIMING_LINE.match(text)) for text in texts] + [False]
    if text_format == "vtt" and not "".join(texts).lstrip().startswith("WEBVTT"):
        raise ValueError("line 1: expected the header WEBVTT")
    if text_format == "srt" and not any(is_timing) and any(map(str.strip, texts)):
        raise ValueError("no cue found; expected a timing line such as 00:00:01,000 --> 00:00:02,000")
    span: tuple[int, int] | None = None
    is_in_cue = False
    for index, (line, text) in enumerate(zip(lines, texts, strict=True)):
        is_cue_number = is_timing[index + 1] and text.strip().isdigit()
        # Only an empty line ends a WebVTT cue. Comments, styles and the next cue's identifier follow it.
        is_in_cue = is_timing[index] or (is_in_cue and bool(text or text_format == "srt"))
        is_cue_text = is_in_cue and bool(text.strip()) and not is_timing[index] and not is_cue_number
        if span and (not is_cue_text or _SPEAKER_CHANGE.match(text)):
            yield span
            span = None
        if is_cue_text:
            span = span[0] if span else line.start(), line.end()
    if span:
        yield span


def _split_cue(source: str) -> tuple[str, list[str], list[int]]:
    """Return the spoken text of a cue, the atoms of `source`, and the atom index of each spoken character."""
    characters, atom_indices = [], []
    atoms: list[str] = []
    for atom in _CUE_ATOM.finditer(source):
        spoken = {"space": " ", "markup": "", "entity": html.unescape(atom[0]), None: atom[0]}[atom.lastgroup]
        characters.append(spoken)
        atom_indices += [len(atoms)] * len(spoken)
        atoms.append(atom[0])
    return "".join(characters), atoms, atom_indices


def _edit_cue(source: str, edits: Sequence[Edit], text_format: TextFormat) -> str:
    """Apply edits of the spoken text. A replacement takes the markup of its first character, and all tags remain."""
    spoken_text, atoms, atom_indices = _split_cue(source)
    for edit in reversed(edits):
        indices = atom_indices[edit.start : edit.end]
        spaces = (atoms[i] for i, character in zip(indices, edit.heard, strict=True) if character == " ")
        line_break = next((atom for atom in spaces if atom != " "), None)
        for index in indices:
            atoms[index] = ""
        atoms[indices[0]] = html.escape(edit.text, quote=False) if text_format == "vtt" else edit.text
        if line_break:
            # A line break inside a merged word moves to the next space on its line.
            offsets = (offset for offset in range(edit.end, len(spoken_text)) if spoken_text[offset] == " ")
            next_index = next((atom_indices[offset] for offset in offsets if atoms[atom_indices[offset]]), None)
            if next_index is not None and atoms[next_index] == " ":
                atoms[next_index] = line_break
    # A line break that moved to a trailing space would leave an empty line, which ends the cue.
    return re.sub(r"(\r\n|\n|\r(?!\n))[ \t]*(?=[\r\n]|\Z)", "", "".join(atoms))
