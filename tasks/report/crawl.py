"""Formats the change report of one crawl."""

from collections.abc import Sequence

from ...crawlers.versions import SourceDiff
from .tables import Cell, Table, escape_markdown

_MAX_LISTED_NAMES = 50


def format_crawl_report(version: int, diffs: Sequence[SourceDiff]) -> str:
    rows: list[list[Cell]] = [
        [d.kind, d.source, d.size, len(d.added), len(d.removed), f"FAILED: {d.error}" if d.error else "OK"]
        for d in diffs
    ]
    caption = "A failed source retains the names from its last successful crawl. changes.json lists every change."
    columns = ["Entity type", "Source", "Names", "Added", "Removed", "Status"]
    sections = [Table("changes", f"Dictionary version {version}", caption, columns, rows).format_markdown()]
    for diff in diffs:
        lists = {"Added": diff.added, "Removed": diff.removed, "Notes": diff.notes}
        if lines := [f"- {title}: {_format_truncated_list(items)}\n" for title, items in lists.items() if items]:
            sections.append(f"### {escape_markdown(f'{diff.kind}: {diff.source}')}\n\n{''.join(lines)}")
    return "\n".join(sections)


def _format_truncated_list(items: Sequence[str]) -> str:
    suffix = f"; and {len(items) - _MAX_LISTED_NAMES:,} more" if len(items) > _MAX_LISTED_NAMES else ""
    return escape_markdown("; ".join(items[:_MAX_LISTED_NAMES])) + suffix
