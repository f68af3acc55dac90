"""The tracker's compact and sentinel formats, and the slot schema, value spellings and history that they share."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from random import Random
from string import capwords
from typing import Any, Self
from urllib.parse import unquote

from ...data_contracts.config.tracker import SlotDescription, TrackerConfig
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.errors import RehearError
from ...data_contracts.slot_values import NULL_SLOT_VALUES
from ..modeling.act_serialization import escape_delimiters
from ..modeling.tokenization import LosslessTokenizer, Tokens
from ..text.normalization import normalize_text
from ..text.private_data import is_private_value

CONFIG_FILE = "tracker.json"
_CASE_FUNCTIONS: dict[str, Callable[[str], str]] = {"upper": str.upper, "title": capwords}

State = Mapping[str, str]


@dataclass(frozen=True)
class TrackerPrompts(ABC):
    tokenizer: LosslessTokenizer
    config: TrackerConfig
    """`config.slots` lists every slot of the schema."""
    spellings: Mapping[str, str]
    """The model generates lower case. This maps its values to the training spellings that differ."""
    value_cases: Mapping[str, str] = field(default_factory=dict)
    """Maps a slot to `upper` or `title`, the case of its private values, which `spellings` omits."""

    @abstractmethod
    def build_prompt(self, state: State, turns: Sequence[Turn]) -> Tokens:
        """Build the prompt for the last of `turns` from the previous `state`. Each turn's `user` is the input text."""

    @abstractmethod
    def build_target(self, previous_state: State, state: State) -> Tokens: ...

    @abstractmethod
    def parse_output(self, previous_state: State, output: Tokens) -> dict[str, str]:
        """Return the new state. Malformed parts of `output` are ignored."""

    def shuffle_schema(self, rng: Random) -> Self:
        """Return the prompts for one training example. Only a format with slot indices randomizes them."""
        return self

    @property
    def max_input_tokens(self) -> int:
        """The prompt's token budget. The current turn may always use half of it."""
        return min(self.config.input_tokens, self.tokenizer.spec.positions // 2)

    def save(self, model_directory: Path) -> None:
        fields = {**asdict(self.config), "spellings": self.spellings, "value_cases": self.value_cases}
        (model_directory / CONFIG_FILE).write_text(json.dumps(fields))

    def _restore_spelling(self, slot: str, value: str) -> str:
        if slot in self.value_cases and value not in NULL_SLOT_VALUES and is_private_value(slot, value):
            return _CASE_FUNCTIONS[self.value_cases[slot]](value)
        return self.spellings.get(value, value)

    def _encode_history(self, turns: Sequence[Turn], max_utterances: int, reserved_tokens: int) -> Tokens:
        """Encode the current turn and up to `max_utterances` previous utterances, leaving `reserved_tokens` unused.

        The oldest utterances are dropped first. The current turn is truncated only if it alone exceeds the budget.
        """
        encode, max_tokens = self.tokenizer.encode, self.max_input_tokens
        token_budget = max_tokens - reserved_tokens - len(self.tokenizer.add_special_tokens(()))
        utterances = [
            utterance
            for turn in turns
            for utterance in (("system:", turn.system.lower()), ("user:", normalize_text(turn.user or "")))
        ]
        tokens = (*encode("user:"), *encode(utterances[-1][1])[: max(token_budget, max_tokens // 2)])
        for speaker, text in utterances[-2 : -2 - max_utterances : -1]:
            utterance_tokens = (*encode(speaker), *encode(text)) if text else ()
            if len(utterance_tokens) + len(tokens) > token_budget:
                break
            tokens = utterance_tokens + tokens
        return tokens


class CompactPrompts(TrackerPrompts):
    """The prompt contains the previous state and the most recent turns, and the target only the changed slots:

        hotel area east stars 4 | system: ... user: ...   ->   hotel area: dontcare; hotel stars:

    An empty value deletes the slot. A no-change turn has an empty target.
    """

    def build_prompt(self, state: State, turns: Sequence[Turn]) -> Tokens:
        # A prefix word that several slots share, such as their domain, is serialized once.
        entries = sorted(
            (*self._labels[slot].partition(" "), value) for slot, value in state.items() if slot in self._labels
        )
        groups = (
            " ".join([prefix, *(f"{suffix} {fold_value(value)}" for _, _, suffix, value in group)])
            for prefix, group in groupby(entries, lambda entry: entry[0])
        )
        encode = self.tokenizer.encode
        tokens = (*encode("; ".join(groups))[: self.config.input_tokens // 2], *encode("|"))
        return self.tokenizer.add_special_tokens(tokens + self._encode_history(turns, self.config.history, len(tokens)))

    def build_target(self, previous_state: State, state: State) -> Tokens:
        changes = (
            f"{label}: {escape_delimiters(fold_value(state.get(slot, '')), ';')}".strip()
            for slot, label in self._labels.items()
            if previous_state.get(slot) != state.get(slot)
        )
        return self.tokenizer.encode("; ".join(changes))

    def parse_output(self, previous_state: State, output: Tokens) -> dict[str, str]:
        state = dict(previous_state)
        for change in self.tokenizer.decode(output).split(";"):
            label, colon, value = (part.strip() for part in change.partition(":"))
            if colon and (slot := self._slots_by_label.get(label)):
                if value:
                    state[slot] = self._restore_spelling(slot, unquote(value))
                else:
                    state.pop(slot, None)
        return state

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Map each slot to its label in the prompt: `hotel-area` becomes `hotel area`, unless two slots collide."""
        labels = {slot: format_slot_label(slot) for slot in self.config.slots}
        label_counts = Counter(labels.values())
        return {
            slot: escape_delimiters(label if label and label_counts[label] == 1 else slot, ";:")
            for slot, label in labels.items()
        }

    @cached_property
    def _slots_by_label(self) -> dict[str, str]:
        return {" ".join(label.split()): slot for slot, label in self._labels.items()}


class SentinelPrompts(TrackerPrompts):
    """The prompt contains the entire dialogue, and the target every slot, as in Jiang et al., section 2.2:

        user: ... system: ... user: ... | taxi-destination: <extra_id_0> | taxi-departure: <extra_id_1> ...
        ->   <extra_id_0> pizza hut <extra_id_1> none ...

    `|` substitutes for the paper's `<sep>`, which is not in T5's vocabulary.
    """

    def build_prompt(self, state: State, turns: Sequence[Turn]) -> Tokens:
        history = self._encode_history(turns, 2 * len(turns), len(self._slot_queries))
        return self.tokenizer.add_special_tokens(history + self._slot_queries)

    def build_target(self, previous_state: State, state: State) -> Tokens:
        values = ((sentinel, fold_value(state.get(slot, "none"))) for sentinel, slot in self._slots_by_sentinel.items())
        return tuple(token for sentinel, value in values for token in (sentinel, *self.tokenizer.encode(value)))

    def parse_output(self, previous_state: State, output: Tokens) -> dict[str, str]:
        starts = [index for index, token in enumerate(output) if token in self._slots_by_sentinel]
        values = {
            self._slots_by_sentinel[output[start]]: self.tokenizer.decode(output[start + 1 : end])
            for start, end in pairwise([*starts, len(output)])
        }
        updates = {slot: self._restore_spelling(slot, v) for slot, v in values.items() if v not in ("", "none")}
        return {slot: value for slot, value in previous_state.items() if slot not in values} | updates

    @cached_property
    def _slots_by_sentinel(self) -> dict[int, str]:
        token_ids = self.tokenizer.special_token_ids
        try:
            return {token_ids[f"<extra_id_{index}>"]: slot for index, slot in enumerate(self.config.slots)}
        except KeyError as error:
            raise RehearError(
                f"format='sentinel' requires a sentinel token for each of {len(self.config.slots)} slots, "
                f"but the base model has no {error.args[0]}; use format='compact'"
            ) from error

    @cached_property
    def _slot_queries(self) -> Tokens:
        queries = ((*self.tokenizer.encode(f"| {slot}:"), token) for token, slot in self._slots_by_sentinel.items())
        return tuple(token for query in queries for token in query)


def create_tracker_prompts(
    tokenizer: LosslessTokenizer, config: TrackerConfig, dialogues: Iterable[Dialogue]
) -> TrackerPrompts:
    from .d3st_prompts import complete_descriptions  # it imports this module

    counts = Counter(item for dialogue in dialogues for turn in dialogue.turns for item in (turn.state or {}).items())
    spellings, value_cases = _infer_spellings(counts)
    config = replace(config, slots=tuple(sorted({*(slot for slot, _ in counts), *config.slots})))
    config = replace(config, descriptions=complete_descriptions(config, counts) if config.format == "d3st" else ())
    return _get_prompts_class(config)(tokenizer, config, spellings, value_cases)


def load_prompts(model_directory: Path) -> TrackerPrompts:
    fields = json.loads((model_directory / CONFIG_FILE).read_text())
    spellings, value_cases = fields.pop("spellings"), fields.pop("value_cases", {})
    tuple_fields: dict[str, Any] = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
    tuple_fields["descriptions"] = tuple(
        SlotDescription(slot["name"], slot["description"], tuple(slot["values"]))
        for slot in fields.get("descriptions", ())
    )
    config = TrackerConfig(**fields | tuple_fields)
    return _get_prompts_class(config)(LosslessTokenizer.load(model_directory), config, spellings, value_cases)


def _get_prompts_class(config: TrackerConfig) -> type[TrackerPrompts]:
    from .d3st_prompts import D3stPrompts  # it imports this module

    return {"compact": CompactPrompts, "sentinel": SentinelPrompts, "d3st": D3stPrompts}[config.format]


def _infer_spellings(counts: Counter[tuple[str, str]]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the `spellings` and `value_cases` of `TrackerPrompts`, given the `counts` of (slot, value) pairs."""
    spellings: dict[str, str] = {}
    private_values: dict[str, list[str]] = {}
    for (slot, value), _ in reversed(counts.most_common()):
        if is_private_value(slot, value):
            private_values.setdefault(slot, []).append(value)
        else:
            spellings[fold_value(value)] = value
    value_cases = {
        slot: case
        for slot, values in private_values.items()
        for case, convert in reversed(_CASE_FUNCTIONS.items())
        if 2 * sum(convert(value.lower()) == value != value.lower() for value in values) > len(values)
    }
    return {key: value for key, value in spellings.items() if key != value}, value_cases


def format_slot_label(slot: str) -> str:
    return fold_value(re.sub("[-_]", " ", slot))


def fold_value(value: str) -> str:
    return " ".join(value.lower().split())
