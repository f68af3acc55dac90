"""The inference API: `Pipeline` holds a loaded model directory, and `Conversation` one live dialogue."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, Self

from ...data_contracts.dialogues import Dialogue, Turn, take_dialogues
from ...data_contracts.errors import RehearError, SizeLimitError, check_format_version
from ...data_contracts.model_directory import ModelNames, PipelineConfig
from ...data_contracts.name_entries import NameInput
from ...data_contracts.readers.dialogue_file import parse_turn, serialize_turn
from ...data_contracts.readers.text_files import decode_json
from ..repair.kept_phrases import KeptPhrases
from .hypothesis_input import normalize_hypotheses
from .loading import PipelineModels
from .name_registry import IndexedNames, NameRegistry
from .result import Result
from .turn_processor import MAX_CHARACTERS, DialogueContext, TurnProcessor

FORMAT_VERSION = 1
_CHUNK_TURNS = 4000

NBest = str | Sequence[str | Mapping[str, Any]]


class Pipeline:
    """A thread-safe pipeline corrects and tracks any number of dialogues. Create one with `load` or `from_names`."""

    def __init__(self, processor: TurnProcessor, names: NameRegistry) -> None:
        self.processor, self.names = processor, names
        self._lock = Lock()

    @classmethod
    def load(cls, model_directory: str | os.PathLike[str], threads: int | None = None) -> Self:
        """Load a pipeline from a model directory.

        Args:
            model_directory: A directory written by `rehear train` or `rehear run`.
            threads: The maximum number of CPU threads per model, shared by all dialogues. Defaults to
                `OMP_NUM_THREADS`, or else the core count.

        Returns:
            The loaded pipeline.

        Raises:
            RehearError: A file is missing or corrupt, or its `format_version` is not supported.
            ValueError: `threads` is less than 1.
        """
        path = Path(model_directory).expanduser()
        if threads is not None and threads < 1:
            raise ValueError(f"threads must be at least 1, got {threads}")
        config = PipelineConfig.load(path)
        try:
            processor = TurnProcessor(config, PipelineModels.load(path, config, threads))
            return cls(processor, NameRegistry(IndexedNames(ModelNames.load(path))))
        except RehearError:
            raise
        except Exception as error:  # The tokenizers library raises the base class `Exception`.
            raise RehearError(f"{path}: a model file is missing or corrupt: {error}") from error

    @classmethod
    def from_names(cls, names: Iterable[NameInput], keep: Iterable[str] = ()) -> Self:
        """Create a pipeline that repairs names and times, without a trained model or a download.

        Args:
            names: The names, spelled as they should appear in transcripts. Each is a string, or a mapping with
                `name` and `aliases`, a list of other texts that stand for the name.
            keep: Phrases that name repair must not change.

        Returns:
            The pipeline. Its results have no acts, and it never changes the state.

        Raises:
            TypeError: `names` or `keep` is a single string, or has an item of another form.
        """
        registry = NameRegistry(IndexedNames.from_entries(names), kept_phrases=KeptPhrases(keep))
        return cls(TurnProcessor(PipelineConfig(), PipelineModels()), registry)

    def add_names(self, names: Iterable[NameInput]) -> None:
        """Add names for every dialogue, effective from its next turn. The model directory is not modified.

        Args:
            names: The names, spelled as they should appear in transcripts. They match any name slot.

        Raises:
            TypeError: `names` is a single string, or has an item that `from_names` would reject.
        """
        with self._lock:
            self.names = self.names.merge_names(names)

    def remove_names(self, names: Iterable[NameInput]) -> None:
        """Remove names and their aliases for every dialogue, except from a dialogue's own names.

        The model directory is not modified.

        Args:
            names: The names, in any case and punctuation. Those that the pipeline lacks are ignored.

        Raises:
            TypeError: `names` is a single string, or has an item of another form.
        """
        with self._lock:
            self.names = self.names.remove_names(names)

    def start(self, state: Mapping[str, str] | None = None, names: Iterable[NameInput] = ()) -> Conversation:
        """Start a dialogue.

        Args:
            state: The initial dialogue state, as a mapping from slot to value.
            names: Additional names for this dialogue only.

        Returns:
            A dialogue without turns.

        Raises:
            RehearError: `state` is not a valid dialogue state.
            TypeError: `names` is a single string, or has an item that `from_names` would reject.
        """
        conversation = Conversation(self)
        conversation.state = dict(state or {})
        conversation.add_names(names)
        return conversation

    def resume(self, saved: str | bytes) -> Conversation:
        """Restore a serialized dialogue.

        Args:
            saved: The output of `Conversation.to_json`.

        Returns:
            The dialogue, with its state, context window and names.

        Raises:
            RehearError: `saved` is malformed, or its `format_version` is not supported.
        """
        return Conversation.from_json(self, saved)

    def predict(self, dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
        """Process recorded dialogues in batches, with the same transcripts, acts and states as `Conversation.hear`.

        Args:
            dialogues: The input, for example from `read_corpus`. Only each turn's `system` and `asr` are read.

        Returns:
            An iterator over the dialogues, whose turns hold the predicted `user`, `acts` and `state`. This is the
            format that the scorer and the writers accept.

        Raises:
            RehearError: A hypothesis or a system utterance exceeds 100,000 characters.
        """
        has_state = self.processor.is_tracking
        for dialogue, results in self.iterate_results(dialogues):
            turns = (Turn(user=r.transcript, acts=r.acts, state=r.state if has_state else None) for r in results)
            yield dialogue.with_turns(turns)

    def iterate_results(self, dialogues: Iterable[Dialogue]) -> Iterator[tuple[Dialogue, list[Result]]]:
        """Yield each dialogue with its turns' results. Only about `_CHUNK_TURNS` turns are in memory at a time."""
        remaining = iter(dialogues)
        while chunk := take_dialogues(remaining, _CHUNK_TURNS):
            for dialogue in chunk:
                for index, turn in enumerate(dialogue.turns):
                    check_text_length(turn, f"dialogue {dialogue.id}, turn {index}")
            batch = self.processor.process_turns([(DialogueContext(self.names), dialogue.turns) for dialogue in chunk])
            yield from zip(chunk, ([output.result for output in outputs] for outputs in batch), strict=True)


class Conversation:
    """A conversation is one live dialogue, created by `Pipeline.start`. Use it from one thread at a time."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._state: dict[str, str] = {}
        self._turns: tuple[Turn, ...] = ()
        self._names = NameRegistry(None)

    @property
    def state(self) -> dict[str, str]:
        """The dialogue state maps slots to values. The caller may mutate or replace it between turns."""
        return self._state

    @state.setter
    def state(self, state: Mapping[str, str]) -> None:
        self._state = dict(parse_turn({"state": dict(state)}, "state").state or {})

    def add_names(self, names: Iterable[NameInput]) -> None:
        """Add names for this dialogue only.

        Args:
            names: The names, spelled as they should appear in transcripts. They match any name slot.

        Raises:
            TypeError: `names` is a single string, or has an item that `from_names` would reject.
        """
        self._names = self._names.merge_names(names)

    def hear(
        self, hypotheses: NBest | Mapping[str, Any] | None, system: str | None = "", commit: bool = True
    ) -> Result:
        """Process one user turn.

        Args:
            hypotheses: A string, an N-best list (best first), a speech vendor's parsed JSON response, or a mapping
                from recogniser name to any of those. A list item is a string or a mapping with `text` and an optional
                `score`. The recogniser name `typed` denotes text input, which is tracked but not edited.
            system: The system utterance that precedes this turn.
            commit: If false, the dialogue is not modified. Use this for partial hypotheses.

        Returns:
            The turn's transcript, acts, state, repairs, confidence and suggestions.

        Raises:
            RehearError: An argument or the state is malformed, or a string exceeds 100,000 characters.
        """
        asr = normalize_hypotheses(hypotheses, self._pipeline.processor.config.recognisers)
        turn = parse_turn({"system": system, "asr": asr, "state": self._state}, "hear")
        check_text_length(turn, "hear")
        shared_names = self._pipeline.names
        names = replace(shared_names, added=self._names.added + shared_names.added)
        context = DialogueContext(names, turn.state or {}, self._turns)
        [[output]] = self._pipeline.processor.process_turns([(context, [turn])])
        if commit:
            self._state, self._turns = dict(output.context.state), output.context.turns
        return output.result

    def to_json(self) -> str:
        """Serialize the dialogue for `Pipeline.resume`.

        Returns:
            A JSON string with the state, the most recent turns and this dialogue's names.
        """
        names = [added.list_entries() for added in self._names.added]
        turns = list(map(serialize_turn, self._turns))
        return json.dumps({"format_version": FORMAT_VERSION, "state": self._state, "turns": turns, "names": names})

    @classmethod
    def from_json(cls, pipeline: Pipeline, saved: str | bytes) -> Self:
        conversation = cls(pipeline)
        try:
            fields = decode_json(saved)
            check_format_version("saved dialogue", fields["format_version"], FORMAT_VERSION)
            conversation.state = fields["state"]
            conversation._turns = tuple(parse_turn(turn, "saved dialogue") for turn in fields["turns"])
            for names in fields["names"]:
                conversation.add_names(names)
        except (ValueError, KeyError, TypeError) as error:
            raise RehearError(f"saved dialogue: expected the output of to_json: {error!r}") from error
        return conversation


def check_text_length(turn: Turn, location: str) -> None:
    length = max(map(len, (turn.system, *(hypothesis.text for nbest in turn.asr.values() for hypothesis in nbest))))
    if length > MAX_CHARACTERS:
        raise SizeLimitError(f"{location}: string length {length:,} exceeds the limit of {MAX_CHARACTERS:,} characters")
