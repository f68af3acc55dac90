"""Correction of vendors' responses in JSON, JSON Lines and server-sent events."""

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from ....data_contracts.readers.vendors.files import JsonValue
from ....data_contracts.readers.vendors.nodes import Node
from ....data_contracts.readers.vendors.records import Segment, TranscriptCopy
from ....data_contracts.readers.vendors.responses import parse_responses
from ....data_contracts.readers.vendors.segments import WORD_CONFIDENCE_KEYS, WORD_TEXT_KEYS, get_word_content
from ...text.edits import Edit, apply_edits
from ...text.normalization import normalize_text
from .response_references import update_references
from .transcript_edits import SegmentCorrector, apply_edits_to_parts, diff_transcripts, project_edits

_END_KEYS = ("end", "endtime", "endoffset", "endoffsetmillis")
# Azure gives a word's time as an offset and a duration, in several units.
_DURATION_KEYS = [(f"offset{unit}", f"duration{unit}") for unit in ("", "inticks", "milliseconds")]
_ISO_DURATION = TypeAdapter(timedelta)


def correct_responses(text: str, values: Sequence[JsonValue], correct_segments: SegmentCorrector) -> str:
    """Return `text`, whose JSON values are `values`, with every copy of each 1-best corrected."""
    responses = list(parse_responses(record for value in values for record in value.list_records()))
    transcripts = correct_segments([segment for response in responses for segment in response.segments])
    if not transcripts:
        return text
    originals = deepcopy(values)
    edits = {segment: diff_transcripts(segment.hypotheses[0].text, transcripts[segment]) for segment in transcripts}
    for response in responses:
        for copy in response.copies:
            if any(segment in edits for segment in copy.segments):
                _edit_copy(copy, edits)
    file_edits = []
    for original, value in zip(originals, values, strict=True):
        if original.content != value.content:
            for (_, old_record), (_, record) in zip(original.list_records(), value.list_records(), strict=True):
                update_references(Node(old_record), Node(record))
            source = text[value.start : value.end]
            file_edits.append(Edit(value.start, value.end, source, _serialize_like(value.content, source)))
    return apply_edits(text, file_edits)


def _edit_copy(copy: TranscriptCopy, segment_edits: Mapping[Segment, Sequence[Edit]]) -> None:
    edits: list[Edit] = []
    offset = 0
    for segment in copy.segments:
        edits += (replace(e, start=e.start + offset, end=e.end + offset) for e in segment_edits.get(segment, ()))
        offset += len(segment.hypotheses[0].text) + 1
    if copy.is_lexical:
        edits = [replace(edit, text=normalize_text(edit.text)) for edit in edits if not re.search(r"\d", edit.text)]
    values = [field.record[field.key] for field in copy.fields]
    items = [Node(item) for value in values for item in value] if copy.kind == "words" else []
    parts = [get_word_content(item).require_text(*WORD_TEXT_KEYS) for item in items] if items else values
    separator = "" if copy.kind == "tokens" else " "
    source = " ".join(segment.hypotheses[0].text for segment in copy.segments)
    edited = apply_edits_to_parts(parts, separator, project_edits(source, edits, separator.join(parts)))
    if items:
        removed_ids = _edit_words(items, parts, edited)
        edited_values: list[Any] = [[item for item in value if id(item) not in removed_ids] for value in values]
    else:
        edited_values = edited
    for field, value in zip(copy.fields, edited_values, strict=True):
        field.record[field.key] = value


def _edit_words(items: Sequence[Node], texts: Sequence[str], edited_texts: Sequence[str]) -> set[int]:
    """Write `edited_texts` to a word list, and return the `id` of each entry to remove.

    Merged words become one entry. A split word remains one entry, because the time of the split is unknown.
    """
    groups: list[list[int]] = []
    for index, (text, edited_text) in enumerate(zip(texts, edited_texts, strict=True)):
        if groups and text and not edited_text.strip():
            groups[-1].append(index)
        else:
            groups.append([index])
    removed_ids: set[int] = set()
    for group in groups:
        new_text = edited_texts[group[0]]
        # If the edit only deletes words, the remaining word keeps its own entry.
        kept_index = next((index for index in group if texts[index].strip() == new_text.strip()), None)
        if kept_index is None:
            kept_index = group[0]
            _merge_words([items[index] for index in group], new_text)
        removed_ids.update(id(items[index].record) for index in group if index != kept_index or not new_text.strip())
    return removed_ids


def _merge_words(items: Sequence[Node], text: str) -> None:
    """Give the first of `items` the `text`, the end time of the last, and the lowest confidence."""
    first, contents = items[0], list(map(get_word_content, items))
    content = contents[0]
    content.record[content.find_key(*WORD_TEXT_KEYS)] = text
    if content.find_key("punctuatedword") and (key := content.find_key("word")):
        content.record[key] = normalize_text(text)
    scored = [node for node in contents if node.get_number(*WORD_CONFIDENCE_KEYS)]
    if scored and (key := content.find_key(*WORD_CONFIDENCE_KEYS)):
        lowest = min(scored, key=lambda node: node.get_number(*WORD_CONFIDENCE_KEYS) or 0)
        content.record[key] = lowest.get_value(*WORD_CONFIDENCE_KEYS)
    for last in items[1:]:
        for name in _END_KEYS:
            if key := last.find_key(name):
                first.record[key] = last.record[key]
        for offset_name, duration_name in _DURATION_KEYS:
            times = first.get_value(offset_name), last.get_value(offset_name), last.get_value(duration_name)
            if None not in times and (key := first.find_key(duration_name)):
                first.record[key] = _compute_duration(*times)


def _compute_duration(first_offset: Any, last_offset: Any, last_duration: Any) -> Any:
    times = first_offset, last_offset, last_duration
    if all(isinstance(time, int | float) for time in times):
        return last_offset + last_duration - first_offset
    first_offset, last_offset, last_duration = map(_ISO_DURATION.validate_python, times)
    return _ISO_DURATION.dump_python(last_offset + last_duration - first_offset, mode="json")


def _serialize_like(content: Any, source: str) -> str:
    """Serialize `content` with the indentation, line ending, separators and escaping of the JSON text `source`."""
    layout = re.search(r"(\r?\n)([ \t]*)", source)
    key_separator = re.search(r'"( ?: ?)', source)
    colon = key_separator[1] if key_separator else ": "
    separators = ("," if layout or colon == ":" else ", ", colon)
    serialized = json.dumps(content, indent=layout and layout[2], separators=separators, ensure_ascii=source.isascii())
    return serialized.replace("\n", layout[1]) if layout else serialized
