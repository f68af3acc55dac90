"""Repair of the indices, counts and offsets by which a response refers to its own words, after an edit."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from ....data_contracts.readers.vendors.nodes import Node
from .transcript_edits import diff_transcripts


def update_references(original: Node, corrected: Node) -> None:
    """Update the response `corrected` in place. `original` is the same response before the edits."""
    if isinstance(corrected.get_value("results"), dict):
        _update_deepgram_indices(original.get_child("results"), corrected.get_child("results"))
        _update_aws_items(original.get_child("results"), corrected.get_child("results"))
    elif corrected.has_list("transcript"):
        for old, new in zip(original.list_children("transcript"), corrected.list_children("transcript"), strict=True):
            _update_character_offsets(old, new)


def _update_deepgram_indices(original: Node, corrected: Node) -> None:
    channel_pairs = zip(original.list_children("channels"), corrected.list_children("channels"), strict=True)
    for channel_index, pair in enumerate(channel_pairs):
        best_nodes = [next(iter(channel.list_children("alternatives")), Node({})) for channel in pair]
        old_starts, starts = ([w.get_number("start") or 0 for w in node.list_children("words")] for node in best_nodes)
        if len(old_starts) == len(starts):
            continue
        # The analyses of the whole response count the words of the first channel.
        analyses = [corrected.get_value(name) for name in ("topics", "intents", "sentiments") if not channel_index]
        for record in _iterate_objects([best_nodes[1].record, analyses]):
            for key in ("start_word", "end_word"):
                if isinstance(index := record.get(key), int) and index >= 0:
                    is_word = index < len(old_starts)
                    record[key] = max(bisect_right(starts, old_starts[index]) - 1, 0) if is_word else len(starts)
        for record in _iterate_objects([best_nodes[1].get_value("paragraphs"), corrected.get_value("paragraphs")]):
            node = Node(record)
            if (
                isinstance(record.get("num_words"), int)
                and (node.get_number("channel") or channel_index) == channel_index
            ):
                start, end = node.get_number("start") or 0, node.get_number("end") or 0
                old_count, count = (bisect_left(s, end) - bisect_left(s, start) for s in (old_starts, starts))
                record["num_words"] += count - old_count


def _update_aws_items(original: Node, corrected: Node) -> None:
    old_items, items = original.list_children("items"), corrected.list_children("items")
    removed_ids = {item.get_number("id") for item in old_items} - {item.get_number("id") for item in items}
    for segment in corrected.list_children("audiosegments"):
        if key := segment.has_list("items") and segment.find_key("items"):
            segment.record[key] = [id for id in segment.record[key] if not isinstance(id, int) or id not in removed_ids]
    # An entry of `speaker_labels` repeats the times of its item.
    end_times = {item.get_number("starttime"): item.get_value("endtime") for item in items}
    for segment in corrected.get_child("speakerlabels").list_children("segments"):
        if len(items) < len(old_items) and (key := segment.find_key("items")):
            entries = [entry for entry in segment.list_children("items") if entry.get_number("starttime") in end_times]
            segment.record[key] = [e.record | {"end_time": end_times[e.get_number("starttime")]} for e in entries]


def _update_character_offsets(original: Node, corrected: Node) -> None:
    """Shift the offsets of Call Analytics' issues, outcomes and action items in one turn."""
    edits = diff_transcripts(original.require_text("content"), corrected.require_text("content"))
    for record in _iterate_objects(corrected.record):
        for offsets in _iterate_objects(record.get("CharacterOffsets")):
            for key in ("Begin", "End"):
                if isinstance(offset := offsets.get(key), int):
                    offsets[key] += sum(len(edit.text) - len(edit.heard) for edit in edits if edit.end <= offset)


def _iterate_objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _iterate_objects(child)
