"""Summarizes the repairs to untranscribed turns, and selects low-confidence turns for manual transcription."""

import heapq
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.readers.table_files import format_turn_cells, write_rows
from ..pipeline.pipeline import Pipeline
from ..preprocessing.splits import REVIEW_ID_SEPARATOR
from ..text.normalization import normalize_text

MAX_REVIEW_TURNS = 300
_MAX_REPORTED_REPAIRS = 20


def write_review_queue(
    pipeline: Pipeline, dialogues: Iterable[Dialogue], reviewed_ids: set[str], output_path: Path
) -> dict[str, Any]:
    """Write the least confident turns that are not in `reviewed_ids` to `output_path`, with an empty `user` column."""
    candidates: dict[str, tuple[float, dict[str, str]]] = {}
    repair_counts: Counter[tuple[str, str, str]] = Counter()
    turn_count = changed_count = 0
    for dialogue, results in pipeline.iterate_results(dialogues):
        for index, (turn, result) in enumerate(zip(dialogue.turns, results, strict=True)):
            if turn.user is not None or not turn.asr:
                continue
            turn_count, changed_count = turn_count + 1, changed_count + bool(result.repairs)
            repair_counts.update((repair.stage, repair.heard, repair.text) for repair in result.repairs)
            row_id = dialogue.id if REVIEW_ID_SEPARATOR in dialogue.id else f"{dialogue.id}{REVIEW_ID_SEPARATOR}{index}"
            if row_id not in reviewed_ids and normalize_text(result.transcript):
                cells = format_turn_cells(Turn(turn.system, turn.asr))
                row = {"dialogue_id": row_id, **{column: cell for column, cell in cells.items() if cell is not None}}
                row |= {"suggestion": result.transcript, "confidence": f"{result.confidence:.2f}"}
                score = result.confidence - _measure_disagreement(turn)
                # Deduplicate by 1-best, because a repeated utterance adds no training signal.
                candidates.setdefault(normalize_text(turn.one_best), (score, row))
    rows = [row for _, row in heapq.nsmallest(MAX_REVIEW_TURNS, candidates.values(), key=lambda item: item[0])]
    if rows:
        asr_columns = dict.fromkeys(column for row in rows for column in row if column.startswith("asr"))
        write_rows(["dialogue_id", "system", *asr_columns, "suggestion", "user", "confidence"], rows, output_path)
    top_repairs = [[*repair, count] for repair, count in repair_counts.most_common(_MAX_REPORTED_REPAIRS)]
    return {"turns": turn_count, "changed": changed_count, "to_review": len(rows), "repairs": top_repairs}


def _measure_disagreement(turn: Turn) -> float:
    one_best, *alternatives = [normalize_text(h.text) for nbest in turn.asr.values() for h in nbest[:2]] or [""]
    return max((Levenshtein.normalized_distance(one_best, text) for text in alternatives), default=0)
