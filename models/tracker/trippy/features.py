"""Converts a turn to TripPy's input, a state change to its labels, and its decisions back to a state."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from ....data_contracts.dialogues import Dialogue, Turn, get_context_window
from ....data_contracts.errors import check_format_version
from ...modeling.batching import TokenSequence
from ...modeling.tokenization import Tokens
from ..prompts import State
from .values import GATE_VALUES, Utterance, ValueLexicon

FORMAT_VERSION = 1
_CONFIG_FILE = "trippy.json"


class Gate(IntEnum):
    """A gate class is the source of a slot's new value. The last three are the values of `GATE_VALUES`."""

    NONE = 0
    SPAN = 1
    INFORM = 2
    REFER = 3
    DONTCARE = 4
    YES = 5
    NO = 6


class SlotUpdate(NamedTuple):
    """A slot update is a label or a prediction. A slot without one retains its value."""

    slot_index: int
    gate: Gate
    start: int = 0
    """For `Gate.SPAN`, the token position of the first word."""
    end: int = 0
    """For `Gate.SPAN`, the token position of the last word."""
    source_index: int = 0
    """For `Gate.REFER`, the slot to copy from."""


@dataclass(frozen=True, slots=True)
class TrippyExample:
    tokens: Tokens
    informed_slots: tuple[int, ...]
    filled_slots: tuple[int, ...]
    labels: tuple[SlotUpdate, ...] = ()

    def to_sequences(self) -> list[TokenSequence]:
        return [TokenSequence(self.tokens, ())]


@dataclass(frozen=True)
class EncodedTurn:
    tokens: Tokens
    utterances: list[tuple[Utterance, list[int]]]
    """Each utterance, newest first, with the position in `tokens` of each word's first token."""
    informed: Mapping[str, str]
    previous_state: State

    def get_span_text(self, start: int, end: int) -> str:
        utterance, positions = next(entry for entry in self.utterances if start in entry[1])
        return utterance.get_phrase(positions.index(start), positions.index(end))


class TrippyFeaturizer:
    """Encodes a turn as `[CLS] user [SEP] system [SEP] earlier utterances, newest first, each with [SEP]`."""

    def __init__(
        self, tokenizer: Any, slots: Sequence[str], lexicon: ValueLexicon, *, history: int, input_tokens: int
    ) -> None:
        self.tokenizer, self.slots, self.lexicon = tokenizer, list(slots), lexicon
        self._history, self._input_tokens = history, input_tokens
        self._cls_id, self._sep_id = tokenizer.cls_token_id, tokenizer.sep_token_id
        self._encode_word = lru_cache(maxsize=1 << 16)(self._tokenize_word)
        self._parse_utterance = lru_cache(maxsize=1 << 10)(Utterance.from_text)

    @classmethod
    def load(cls, model_directory: Path, tokenizer: Any) -> Self:
        fields = json.loads((model_directory / _CONFIG_FILE).read_text())
        check_format_version(model_directory, fields.pop("format_version"), FORMAT_VERSION)
        return cls(tokenizer, lexicon=ValueLexicon(**fields.pop("lexicon")), **fields)

    def save(self, model_directory: Path) -> None:
        fields = {"slots": self.slots, "history": self._history, "input_tokens": self._input_tokens}
        fields |= {"format_version": FORMAT_VERSION, "lexicon": asdict(self.lexicon)}
        (model_directory / _CONFIG_FILE).write_text(json.dumps(fields))
        self.tokenizer.save_pretrained(model_directory)

    def encode_turn(self, previous_state: State, turns: Sequence[Turn]) -> EncodedTurn:
        """Encode the last of `turns`. Words beyond `input_tokens` are dropped, so the oldest utterance is cut first."""
        texts = [text for turn in reversed(turns) for text in (turn.user, turn.system)]
        tokens, utterances = [self._cls_id], []
        for utterance in map(self._parse_utterance, texts[: self._history + 1]):
            positions = []
            for start, end in utterance.offsets:
                word_tokens = self._encode_word(utterance.text[start:end])
                if len(tokens) + len(word_tokens) >= self._input_tokens:
                    break
                positions.append(len(tokens))
                tokens += word_tokens
            utterances.append((Utterance(utterance.text, utterance.offsets[: len(positions)]), positions))
            tokens.append(self._sep_id)
            if len(positions) < len(utterance.offsets) or len(tokens) == self._input_tokens:
                break
        informed = self.lexicon.find_informed_values(self._parse_utterance(turns[-1].system))
        return EncodedTurn(tuple(tokens), utterances, informed, previous_state)

    def build_example(self, turn: EncodedTurn, labels: Iterable[SlotUpdate] = ()) -> TrippyExample:
        informed = tuple(index for index, slot in enumerate(self.slots) if slot in turn.informed)
        filled = tuple(index for index, slot in enumerate(self.slots) if slot in turn.previous_state)
        return TrippyExample(turn.tokens, informed, filled, tuple(labels))

    def apply_updates(self, turn: EncodedTurn, updates: Iterable[SlotUpdate]) -> dict[str, str]:
        """Return the new state. References are resolved last, so that they can copy a value of the same turn."""
        state, references = dict(turn.previous_state), {}
        for update in updates:
            slot = self.slots[update.slot_index]
            if update.gate == Gate.SPAN:
                state[slot] = self.lexicon.resolve_phrase(slot, turn.get_span_text(update.start, update.end))
            elif update.gate == Gate.INFORM and slot in turn.informed:
                state[slot] = turn.informed[slot]
            elif update.gate == Gate.REFER:
                references[slot] = self.slots[update.source_index]
            elif update.gate >= Gate.DONTCARE:
                state[slot] = GATE_VALUES[update.gate - Gate.DONTCARE]
        return state | {slot: state[source] for slot, source in references.items() if source in state}

    def label_dialogue(self, dialogue: Dialogue) -> Iterator[tuple[TrippyExample, State]]:
        """Yield the example of each annotated turn, and the state that its labels and all earlier ones produce.

        Labels are relative to that state, so a value that no mechanism can copy is labelled once one can.
        """
        state: State = {}
        for index, turn in enumerate(dialogue.turns):
            if turn.state is None:
                continue
            encoded = self.encode_turn(state, get_context_window(dialogue.turns, index))
            changed = (i for i, slot in enumerate(self.slots) if turn.state.get(slot) not in (None, state.get(slot)))
            labels = [label for i in changed if (label := self._label_change(encoded, i, turn.state))]
            state = self.apply_updates(encoded, labels)
            yield self.build_example(encoded, labels), state

    def _label_change(self, turn: EncodedTurn, slot_index: int, reference_state: State) -> SlotUpdate | None:
        """Select the first source that has the value: the user, the inform memory, another slot, or earlier text."""
        value = reference_state[slot := self.slots[slot_index]]
        if value in GATE_VALUES:
            return SlotUpdate(slot_index, Gate(Gate.DONTCARE + GATE_VALUES.index(value)))

        def find_span(utterances: Sequence[tuple[Utterance, list[int]]]) -> SlotUpdate | None:
            spans = (
                SlotUpdate(slot_index, Gate.SPAN, positions[first], positions[last])
                for utterance, positions in utterances
                for phrase, first, last in utterance.iterate_phrases()
                if self.lexicon.resolve_phrase(slot, phrase) == value
            )
            return next(spans, None)

        if user_span := find_span(turn.utterances[:1]):
            return user_span
        if turn.informed.get(slot) == value:
            return SlotUpdate(slot_index, Gate.INFORM)
        for source_index, source in enumerate(self.slots):
            if turn.previous_state.get(source) == value == reference_state.get(source):
                return SlotUpdate(slot_index, Gate.REFER, source_index=source_index)
        return find_span(turn.utterances[1:])

    def _tokenize_word(self, word: str) -> Tokens:
        # Byte-level tokenizers mark the start of a word with a space. BERT's drops control characters entirely.
        return tuple(self.tokenizer.encode(f" {word}", add_special_tokens=False)) or (self.tokenizer.unk_token_id,)
