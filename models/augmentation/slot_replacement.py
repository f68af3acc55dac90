"""Generates corpus copies with replaced names and shifted times: the 4x and 100x data of Jiang et al.

The corpus is delexicalized once. A copy is then a list of indices into a string pool, which Arrow gathers and joins, so
no Python code runs per turn.
"""

import random
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import time
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...data_contracts.dialogues import Dialogue
from ...data_contracts.slot_values import NULL_SLOT_VALUES, collect_slot_values
from ...data_contracts.turns_table import TURNS_TABLE, parse_turn_rows
from ..text.time_normalization import TimeStyle
from .slot_templates import NamePlaceholder, TemplateText, TimePlaceholder, delexicalize_dialogue

_DAY_MINUTES = 24 * 60
_MAX_SAMPLING_ATTEMPTS = 20
# Matches up to seven words without any delimiter of the slot value or dialogue act syntax.
_VALID_NAME_PATTERN = re.compile(r'(?=.*[^\W\d_])[^\s|;"()]+(?: [^\s|;"()]+){0,6}')


def sample_shards(shard_paths: Sequence[Path], turn_count: int | Literal["all"], seed: int) -> Iterator[Dialogue]:
    """Sample complete dialogues that total about `turn_count` turns. None repeats until each has been sampled once.

    The copy of each dialogue is random, so that a small sample has as many distinct utterances and names as possible.
    """
    turn_indices = pq.read_table(shard_paths[0], columns=["turn"])["turn"].to_pylist()
    start_rows = [row for row, turn_index in enumerate(turn_indices) if not turn_index]
    row_ranges = list(map(range, start_rows, [*start_rows[1:], len(turn_indices)], strict=False))
    use_all = turn_count == "all" or turn_count >= len(turn_indices) * len(shard_paths)
    rows_by_copy: defaultdict[int, list[int]] = defaultdict(list)
    if not use_all:
        rng, remaining_count = random.Random(seed), int(turn_count)
        unused_copies = [rng.sample(range(len(shard_paths)), len(shard_paths)) for _ in row_ranges]
        while remaining_count > 0:
            for index in rng.sample(range(len(row_ranges)), len(row_ranges)):
                if remaining_count > 0:
                    rows_by_copy[unused_copies[index].pop()] += row_ranges[index]
                    remaining_count -= len(row_ranges[index])
    for copy_index in range(len(shard_paths)) if use_all else sorted(rows_by_copy):
        table = pq.read_table(shard_paths[copy_index])
        table = table if use_all else pc.take(table, pa.array(sorted(rows_by_copy[copy_index])))
        yield from parse_turn_rows(table.to_pylist(), shard_paths[copy_index])


def get_shard_path(directory: Path, copy_index: int) -> Path:
    """Return the path of a shard. Copy 0 is the original corpus, with its times rewritten in the target format."""
    return directory / f"copy-{copy_index:04}.parquet"


class SlotReplacer:
    def __init__(
        self,
        dialogues: Sequence[Dialogue],
        names: Mapping[str, Sequence[str]],
        time_slots: Collection[str],
        style: TimeStyle,
    ) -> None:
        """Delexicalize `dialogues`. `names` maps each slot to be replaced to its replacement names."""
        self._dialogues = dialogues
        self._pool = {style.format_time(time(*divmod(minute, 60))): minute for minute in range(_DAY_MINUTES)}
        lower_case = all(value == value.lower() for value in collect_slot_values(dialogues, names))
        self._names = {slot: filter_replacement_names(pool, lower_case=lower_case) for slot, pool in names.items()}
        self._templates = [
            delexicalize_dialogue(d, [slot for slot in names if self._names[slot]], time_slots) for d in dialogues
        ]
        keys = ((index, value) for index, template in enumerate(self._templates) for value in template.names)
        self._placeholders = {key: index for index, key in enumerate(keys)}
        for slot_names in self._names.values():
            for name in slot_names:
                self._intern_text(name)

        turns = [(index, turn) for index, template in enumerate(self._templates) for turn in template.turns]
        self._columns = {
            name: self._build_column((index, getattr(turn, name)) for index, turn in turns)
            for name in ("system", "user", "acts")
        }
        states = [turn.state for _, turn in turns]
        self._values = self._build_column((i, text) for i, turn in turns for text in (turn.state or {}).values())
        self._slots = pa.array([slot for state in states for slot in state or {}], pa.string())
        self._state_offsets = pa.array(accumulate((len(state or {}) for state in states), initial=0), pa.int32())
        self._state_null_mask = pa.array([state is None for state in states])
        self._strings = pa.array(self._pool, pa.string())
        self._dialogue_indices = np.array([index for index, _ in turns])
        self._turn_indices = pa.array([turn for d in dialogues for turn in range(len(d.turns))], pa.int32())

    def write_shards(
        self, output_directory: Path, copy_indices: Iterable[int], seed: int, worker_count: int = 1
    ) -> None:
        """Write one shard per copy. It depends only on `seed` and its index, so 4 copies are a prefix of 100."""

        def write_shard(index: int) -> None:
            TURNS_TABLE.write_table(self.build_copy(index, seed), get_shard_path(output_directory, index))

        with ThreadPoolExecutor(worker_count) as executor:
            list(executor.map(write_shard, copy_indices))

    def build_copy(self, copy_index: int, seed: int) -> pa.Table:
        name_indices, shifts = self._sample_replacements(copy_index, seed)
        texts = {
            name: column.relexicalize(self._strings, name_indices, shifts) for name, column in self._columns.items()
        }
        state_type, asr_type = TURNS_TABLE.schema.field("state").type, TURNS_TABLE.schema.field("asr").type
        values = self._values.relexicalize(self._strings, name_indices, shifts)
        pairs = pa.StructArray.from_arrays([self._slots, values], type=state_type.value_type)
        ids = [f"{dialogue.id}@{copy_index}" if copy_index else dialogue.id for dialogue in self._dialogues]
        columns = texts | {
            "dialogue_id": pa.array(ids).take(self._dialogue_indices),
            "turn": self._turn_indices,
            "turn_label": pa.nulls(len(self._dialogue_indices), pa.string()),
            "split": pa.array([d.split for d in self._dialogues], pa.string()).take(self._dialogue_indices),
            "asr": pa.repeat(pa.scalar([], asr_type), len(self._dialogue_indices)),
            "state": pa.ListArray.from_arrays(self._state_offsets, pairs, state_type, mask=self._state_null_mask),
        }
        return pa.table(columns, TURNS_TABLE.schema)

    def _sample_replacements(self, copy_index: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a pool index per name placeholder (-1 retains the name) and a shift in minutes per dialogue."""
        name_indices = np.full(len(self._placeholders) + 1, -1)  # the last entry serves non-placeholder segments
        if not copy_index:
            return name_indices, np.zeros(len(self._templates), int)
        rng = random.Random(f"{seed}/{copy_index}")
        for index, template in enumerate(self._templates):
            used_values = set(template.values)
            for value, slot in template.names.items():
                candidates = (rng.choice(self._names[slot]) for _ in range(_MAX_SAMPLING_ATTEMPTS))
                # If the dictionary is too small to supply a distinct name, the original value is retained.
                if name := next((name for name in candidates if name.lower() not in used_values), None):
                    used_values.add(name.lower())
                    name_indices[self._placeholders[index, value]] = self._pool[name]
        return name_indices, np.array([rng.randrange(_DAY_MINUTES) for _ in self._templates])

    def _intern_text(self, text: str) -> int:
        return self._pool.setdefault(text, len(self._pool))

    def _build_column(self, texts: Iterable[tuple[int, TemplateText | None]]) -> _TemplateColumn:
        segments: list[tuple[int, int, int]] = []
        offsets, null_mask = [0], []
        for dialogue_index, text in texts:
            for segment in text or ():
                if isinstance(segment, NamePlaceholder):
                    placeholder_index = self._placeholders[dialogue_index, segment.value]
                    segments.append((self._intern_text(segment.surface_form), placeholder_index, -1))
                elif isinstance(segment, TimePlaceholder):
                    segments.append((segment.minute, -1, dialogue_index if segment.is_shifted else -1))
                elif segment:
                    segments.append((self._intern_text(segment), -1, -1))
            offsets.append(len(segments))
            null_mask.append(text is None)
        return _TemplateColumn(segments, offsets, null_mask)


class _TemplateColumn:
    def __init__(self, segments: list[tuple[int, int, int]], offsets: list[int], null_mask: list[bool]) -> None:
        """Store `segments` as (pool index, placeholder index of a name or -1, dialogue index of a time or -1)."""
        self._pool_indices, self._placeholders, self._dialogues = np.array(segments, np.int32).reshape(-1, 3).T
        self._offsets, self._null_mask = pa.array(offsets, pa.int32()), pa.array(null_mask, pa.bool_())

    def relexicalize(self, pool: pa.Array, name_indices: np.ndarray, shifts: np.ndarray) -> pa.Array:
        # The first `_DAY_MINUTES` pool entries are the formatted times, indexed by minute of the day.
        indices = np.where(
            self._dialogues < 0, self._pool_indices, (self._pool_indices + shifts[self._dialogues]) % _DAY_MINUTES
        )
        indices = np.where(name_indices[self._placeholders] < 0, indices, name_indices[self._placeholders])
        return pc.binary_join(pa.ListArray.from_arrays(self._offsets, pool.take(indices), mask=self._null_mask), "")


def filter_replacement_names(names: Iterable[str], *, lower_case: bool) -> list[str]:
    """Return the valid names, sorted, without a leading `the`, which the surrounding sentence supplies."""
    stripped = (re.sub(r"(?i)^the ", "", name.lower() if lower_case else name) for name in names)
    return sorted(
        {name for name in stripped if _VALID_NAME_PATTERN.fullmatch(name) and name.lower() not in NULL_SLOT_VALUES}
    )
