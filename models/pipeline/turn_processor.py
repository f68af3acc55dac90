"""Runs the stages in order over a batch of dialogues. A live turn is a batch of one dialogue with one turn."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from typing import NamedTuple

from ...data_contracts.dialogues import MAX_CONTEXT_TURNS, TEXT_INPUT_RECOGNISER, Hypothesis, Turn, get_context_window
from ...data_contracts.model_directory import PipelineConfig
from ..corrector.inference import Correction
from ..text.noise import list_content_words
from ..text.normalization import split_words
from ..tracker.inference import iterate_turn_batches
from .confidence import compute_confidence, extract_confidence_features
from .domain_vocabulary import DomainVocabulary
from .edit_evidence import EditCandidate
from .loading import PipelineModels
from .name_registry import NameRegistry
from .result import Result
from .slot_stage import SlotStage
from .transcript_stage import TranscriptStage, TurnBuffer
from .value_grounding import ValueGrounder

MAX_CHARACTERS = 100_000
# Name matching searches this many recent system utterances, each truncated to this many characters.
_CONTEXT_TURNS, _CONTEXT_CHARACTERS = 8, 2000

TurnPosition = tuple[int, int]
"""The dialogue index and the turn index."""


@dataclass(frozen=True)
class DialogueContext:
    """A context holds everything that a dialogue's next turn depends on."""

    names: NameRegistry
    state: Mapping[str, str] = field(default_factory=dict)
    turns: tuple[Turn, ...] = ()
    """The most recent turns, with the corrected transcript in `user`."""


class TurnOutput(NamedTuple):
    result: Result
    context: DialogueContext
    confidence_features: list[float]
    edit_candidates: Sequence[EditCandidate]


class TurnProcessor:
    def __init__(self, config: PipelineConfig, models: PipelineModels) -> None:
        self.config, self.models = config, models
        self._training_words = frozenset(config.ordinary_words)
        self._transcript_stage = TranscriptStage(config)
        self._slot_stage = SlotStage(config, self._transcript_stage.time_style)

    @property
    def is_tracking(self) -> bool:
        return bool(self.models.tracker and self.config.tracking)

    def process_turns(self, dialogues: Sequence[tuple[DialogueContext, Sequence[Turn]]]) -> list[list[TurnOutput]]:
        """Return the outputs of each dialogue's turns. Only a turn's `system` and `asr` are read."""
        histories = [[*context.turns, *map(self.prepare_asr_input, turns)] for context, turns in dialogues]
        windows = {
            (index, turn_index): get_context_window(histories[index], turn_index)
            for index, (context, _) in enumerate(dialogues)
            for turn_index in range(len(context.turns), len(histories[index]))
        }
        corrections = self._run_corrector(windows)
        jobs = [
            (turns, dialogues[position[0]][0].names, corrections.get(position)) for position, turns in windows.items()
        ]
        buffers: list[list[tuple[Turn, TurnBuffer]]] = [[] for _ in dialogues]
        for ((index, _), turns), buffer in zip(windows.items(), self._edit_transcripts(jobs), strict=True):
            buffers[index].append((turns[-1], buffer))

        outputs: list[list[TurnOutput]] = [[] for _ in dialogues]
        for turn_index, active in iterate_turn_batches(list(map(len, buffers))):
            contexts = [outputs[index][-1].context if turn_index else dialogues[index][0] for index in active]
            batch = [buffers[index][turn_index] for index in active]
            for index, output in zip(active, self._update_contexts(contexts, batch), strict=True):
                outputs[index].append(output)
        return outputs

    def prepare_asr_input(self, turn: Turn) -> Turn:
        """Strip the annotations from `turn`, and put the best recogniser with a non-empty 1-best first."""
        order = [name for name in self.config.recognisers if name in turn.asr] + list(turn.asr)
        nbest_lists = {self.config.recognisers.get(name, name): turn.asr[name] for name in dict.fromkeys(order)}
        ranked = sorted(nbest_lists, key=lambda name: not any(split_words(h.text) for h in nbest_lists[name][:1]))
        return Turn(turn.system, {name: nbest_lists[name] or (Hypothesis(""),) for name in ranked})

    def _run_corrector(self, windows: Mapping[TurnPosition, Sequence[Turn]]) -> dict[TurnPosition, Correction]:
        """Decode all turns in one call, because the corrector does not depend on previous results."""
        corrector, has_edits = self.models.corrector, self.config.correction is not None
        positions = [
            position
            for position, turns in windows.items()
            if (self.models.predicts_acts or (has_edits and not _is_text_input(turns[-1])))
            and any(list_content_words(h.text) for nbest in turns[-1].asr.values() for h in nbest)
        ]
        if not corrector or not positions:
            return {}
        return dict(zip(positions, corrector([windows[p] for p in positions], self.config.search), strict=True))

    def _edit_transcripts(
        self, jobs: Sequence[tuple[Sequence[Turn], NameRegistry, Correction | None]]
    ) -> list[TurnBuffer]:
        thread_count = min(self.models.thread_count, len(jobs))
        # Only the scorer's forward passes release the GIL, and a beam makes them unnecessary.
        if thread_count < 2 or not self.models.transcript_scorer or self.config.search.consensus:
            return list(starmap(self._edit_transcript, jobs))
        with ThreadPoolExecutor(thread_count + 1) as executor:
            return list(executor.map(lambda job: self._edit_transcript(*job), jobs))

    def _edit_transcript(self, turns: Sequence[Turn], names: NameRegistry, correction: Correction | None) -> TurnBuffer:
        buffer = _create_turn_buffer(turns, DomainVocabulary(self._training_words, names))
        # Silence and noise bypass the corrector, and have no acts.
        buffer.acts = "" if self.models.predicts_acts else None
        scorer = self.models.transcript_scorer and partial(self.models.transcript_scorer, turns)
        self._transcript_stage.edit_transcript(buffer, correction, scorer)
        return buffer

    def _update_contexts(
        self, contexts: Sequence[DialogueContext], batch: Sequence[tuple[Turn, TurnBuffer]]
    ) -> list[TurnOutput]:
        states = [dict(context.state) for context in contexts]
        # Silence and noise bypass the tracker.
        indices = [index for index, (_, buffer) in enumerate(batch) if list_content_words(buffer.text)]
        if self.models.tracker and self.is_tracking:
            inputs = [(states[i], [*contexts[i].turns, replace(batch[i][0], user=batch[i][1].text)]) for i in indices]
            predictions = self.models.tracker(inputs, self.config.tracker_beams)
            for index, (state, log_prob) in zip(indices, predictions, strict=True):
                states[index], batch[index][1].log_probs["tracker"] = state, log_prob
        outputs = []
        for context, (turn, buffer), predicted_state in zip(contexts, batch, states, strict=True):
            grounder = ValueGrounder(self.config, buffer, context.state)
            grounded_state = grounder.ground_state(predicted_state)
            buffer.acts = grounder.ground_acts(buffer.acts, grounded_state)
            state = self._slot_stage.repair_slots(buffer, context.state, grounded_state)
            features = extract_confidence_features(buffer, grounder, has_state_change=state != context.state)
            confidence = compute_confidence(self.config.confidence, features)
            recent_turns = (*context.turns, replace(turn, user=buffer.text))[-MAX_CONTEXT_TURNS:]
            result = Result(
                buffer.text, buffer.acts, dict(state), tuple(buffer.repairs), confidence, buffer.list_suggestions()
            )
            next_context = DialogueContext(context.names, state, recent_turns)
            outputs.append(TurnOutput(result, next_context, features, buffer.edit_candidates))
        return outputs


def _create_turn_buffer(turns: Sequence[Turn], vocabulary: DomainVocabulary) -> TurnBuffer:
    nbest_lists = list(turns[-1].asr.values())
    # Interleave by rank, so that every recogniser's 1-best precedes any second hypothesis.
    ranks = range(max(map(len, nbest_lists), default=0))
    hypotheses = [nbest[rank].text for rank in ranks for nbest in nbest_lists if rank < len(nbest)] or [""]
    utterances = [turn.system[-_CONTEXT_CHARACTERS:] for turn in turns[-_CONTEXT_TURNS:]]
    return TurnBuffer(
        hypotheses, utterances, vocabulary.names, vocabulary, turns[-1].one_best, _is_text_input(turns[-1])
    )


def _is_text_input(turn: Turn) -> bool:
    return next(iter(turn.asr), None) == TEXT_INPUT_RECOGNISER
