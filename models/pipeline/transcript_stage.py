"""Edits a turn's 1-best with name repair, then the corrector's output, then time normalization."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import expm1, log

from ...data_contracts.model_directory import PipelineConfig
from ..corrector.inference import Correction, estimate_transcript_scores
from ..repair.name_detection import DETECTION_THRESHOLD, score_sentence, select_edits
from ..text.edits import Edit, apply_edits
from ..text.familiarity import MIN_FAMILIARITY
from ..text.normalization import contains_phrase, normalize_text
from ..text.time_normalization import TimeStyle, find_times
from .domain_vocabulary import DomainVocabulary
from .edit_evidence import EditCandidate, TranscriptScorer, list_edit_candidates, score_candidates
from .edit_guards import EditGuard
from .name_registry import NameRegistry
from .result import Repair, RepairStage
from .value_mentions import requires_default_threshold

_MAX_MATCH_HYPOTHESES = 3
_CONTEXT_CHARACTERS = 200
_MIN_PROBABILITY = 1e-6
# Above `MIN_FAMILIARITY`, so that a familiar request with an unfamiliar clause gets the stricter threshold.
_HIGH_FAMILIARITY = 0.75


@dataclass
class TurnBuffer:
    """A buffer holds the mutable data of the turn that the stages are editing."""

    hypotheses: list[str]
    """The first item is the 1-best."""
    system_utterances: list[str]
    """The most recent utterances, in order. The last belongs to this turn."""
    names: NameRegistry
    vocabulary: DomainVocabulary
    text: str
    is_text_input: bool = False
    acts: str | None = None
    edit_candidates: Sequence[EditCandidate] = ()
    """The corrector's edits that passed the guards, whether or not they were applied."""
    repairs: list[Repair] = field(default_factory=list)
    suggestions: list[Repair] = field(default_factory=list)
    log_probs: dict[str, float] = field(default_factory=dict)

    def apply_changes(self, *changes: tuple[RepairStage, Edit]) -> None:
        effective = [(stage, edit) for stage, edit in changes if edit.heard != edit.text]
        self.text = apply_edits(self.text, (edit for _, edit in effective))
        self.repairs += (Repair(stage, edit.heard.strip(), edit.text.strip(), edit.score) for stage, edit in effective)

    def list_suggestions(self) -> tuple[Repair, ...]:
        """Return each suggested name once, most probable first, unless a later stage applied it."""
        suggestions: dict[str, Repair] = {}
        for suggestion in sorted(self.suggestions, key=lambda suggestion: -suggestion.score):
            suggestions.setdefault(normalize_text(suggestion.text), suggestion)
        return tuple(suggestion for name, suggestion in suggestions.items() if not contains_phrase(self.text, name))

    @property
    def context(self) -> str:
        return "\n".join(self.system_utterances)

    @property
    def top_hypotheses(self) -> list[str]:
        """Name matching uses only the first `_MAX_MATCH_HYPOTHESES` non-empty hypotheses."""
        return [text for text in self.hypotheses if text.strip()][:_MAX_MATCH_HYPOTHESES]


class TranscriptStage:
    def __init__(self, config: PipelineConfig) -> None:
        self._config = config
        self._stop_words = frozenset(config.ordinary_words)
        self.time_style = TimeStyle.like(config.times_like)

    def edit_transcript(
        self, buffer: TurnBuffer, correction: Correction | None, scorer: TranscriptScorer | None
    ) -> None:
        """Edit `buffer` in place. The corrector may not edit a matched name, because the name may be unseen."""
        config = self._config
        if correction:
            buffer.acts, buffer.log_probs["corrector"] = correction.turn.acts, correction.log_prob
        if buffer.is_text_input:
            return
        name_edits = self._find_name_edits(buffer, buffer.top_hypotheses[1:])
        changes: list[tuple[RepairStage, Edit]] = [("name", edit) for edit in name_edits]
        if correction and (threshold := self._select_threshold(buffer)) is not None:
            buffer.edit_candidates = self._list_scored_candidates(buffer, correction, name_edits, scorer, threshold)
            for candidate in buffer.edit_candidates:
                if (probability := candidate.compute_probability(config.edit_weights)) >= threshold:
                    changes += (("corrector", replace(edit, score=round(probability, 3))) for edit in candidate.edits)
        buffer.apply_changes(*changes)
        if any(stage == "corrector" for stage, _ in changes):
            # Match again: the corrector generates lower case, and its output may now approximate a name.
            buffer.apply_changes(*(("name", edit) for edit in self._find_name_edits(buffer, [])))
        if config.times_in_text:
            # The edit guards do not apply: `find_times` preserves the value, although it changes the digits.
            buffer.apply_changes(*(("time", edit) for edit in find_times(buffer.text, self.time_style)))

    def _select_threshold(self, buffer: TurnBuffer) -> float | None:
        config, hypotheses = self._config, buffer.top_hypotheses
        if config.correction is None or config.familiar_correction is None or len(hypotheses) < 2:
            return config.correction
        is_familiar = max(map(buffer.vocabulary.compute_familiarity, hypotheses)) >= _HIGH_FAMILIARITY
        return config.familiar_correction if is_familiar else config.correction

    def _list_scored_candidates(
        self,
        buffer: TurnBuffer,
        correction: Correction,
        name_edits: Sequence[Edit],
        scorer: TranscriptScorer | None,
        threshold: float,
    ) -> list[EditCandidate]:
        """Call `scorer` only as a last resort, because its forward passes cost more than the generation."""
        transcript, log_prob = correction.turn.user, correction.log_prob
        if transcript is None:
            return []
        candidates = list_edit_candidates(buffer.hypotheses, transcript, log_prob, name_edits, buffer.vocabulary)
        if not candidates or not scorer:
            return candidates
        if correction.beam:
            return score_candidates(candidates, transcript, partial(estimate_transcript_scores, correction.beam))
        # No other transcript can have more than the remaining probability, which bounds each edit's from below.
        remainder = log(max(-expm1(log_prob), _MIN_PROBABILITY))
        bounded = [candidate.with_scores(log_prob, remainder) for candidate in candidates]
        accepted = [c for c in bounded if c.compute_probability(self._config.edit_weights) >= threshold]
        undecided = [candidate for candidate in bounded if candidate not in accepted]
        return accepted + (score_candidates(undecided, transcript, scorer) if undecided else [])

    def _find_name_edits(self, buffer: TurnBuffer, alternatives: Sequence[str]) -> list[Edit]:
        """Return the edits to apply, and add the suggestions to `buffer`."""
        # Names from `add_names` are matched even if tuning on the dev split disabled the built-in dictionary.
        names = buffer.names if self._config.names_in_text is not None else replace(buffer.names, builtin=None)
        if not names:
            return []
        scored = score_sentence(
            names.list_indexes(),
            buffer.text,
            alternatives,
            buffer.context,
            ordinary=self._stop_words,
            kept_phrases=names.kept_phrases,
        )
        applied, suggested = (
            [edit for edit in (adjust_name_case(edit, names) for edit in edits) if is_safe_name_edit(buffer, edit)]
            for edits in select_edits(scored, self._config.names_in_text or DETECTION_THRESHOLD)
        )
        buffer.suggestions += (Repair("name", edit.heard, edit.text, edit.score) for edit in suggested)
        return [edit for edit in applied if edit.score >= DETECTION_THRESHOLD or _allows_low_score(buffer, edit)]


def _allows_low_score(buffer: TurnBuffer, edit: Edit) -> bool:
    """Return whether the turn resembles the dev split, on which a threshold below the default was tuned."""
    if requires_default_threshold(edit.heard, len(buffer.top_hypotheses)):
        return False
    context = buffer.text[max(0, edit.start - _CONTEXT_CHARACTERS) : edit.start]
    context += f" {buffer.text[edit.end : edit.end + _CONTEXT_CHARACTERS]}"
    if not (vocabulary := buffer.vocabulary).training_words:
        return True
    return (
        vocabulary.compute_known_information(context) > 0 and vocabulary.compute_familiarity(context) >= MIN_FAMILIARITY
    )


def adjust_name_case(edit: Edit, names: NameRegistry) -> Edit:
    """Preserve the transcript's case if the name occurs only in the training annotations and in no name list."""
    if names.is_listed(edit.text):
        return edit
    if normalize_text(edit.text) == normalize_text(edit.heard):
        return replace(edit, text=edit.heard)
    needs_title_case = edit.text.islower() and edit.heard.istitle() and "'" not in edit.text
    return replace(edit, text=edit.text.title()) if needs_title_case else edit


def is_safe_name_edit(buffer: TurnBuffer, edit: Edit) -> bool:
    """Check only the replaced span against the edit guards, because a dictionary name is trusted."""
    guard = EditGuard(buffer.text, [])
    return edit.score == 1 or guard.is_safe_edit([replace(edit, text="name")]) or not edit.heard.isascii()
