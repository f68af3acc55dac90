"""Labels the corrector's edits on annotated turns, and fits the regression that accepts them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...data_contracts.dialogues import Dialogue, Hypothesis, take_dialogues
from ..pipeline.edit_evidence import DEFAULT_EDIT_WEIGHTS, EditFeatures
from ..pipeline.pipeline import Pipeline
from ..pipeline.regression import fit_weights
from ..pipeline.turn_processor import DialogueContext
from ..scoring.counts import count_word_errors
from ..text.edits import apply_edits

_PRIOR_PRECISION = 1.0
# An edit that replaces one error with another is not worth making, but it harms less than a new error.
_NEUTRAL_SAMPLE_WEIGHT = 0.3
_MAX_SAMPLE_WEIGHT = 2
_SINGLE_HYPOTHESIS_TURNS = 200
# On dev, these may correlate with correct edits. They are far larger on unfamiliar input, where they signal errors.
_RISK_FEATURES = (
    "output_uncertainty",
    "sound_distance",
    "relative_sound_distance",
    "turn_sound_distance",
    "context_novelty",
    "context_scarcity",
    "removed_novelty",
)


class EditSample(NamedTuple):
    features: EditFeatures
    removed_error_count: int
    """Negative if the edit adds word errors."""


def list_single_hypothesis_dialogues(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Return some `dialogues` with only their 1-best, which is often all that live input has."""
    sample = take_dialogues(
        (d for d in dialogues if any(sum(map(len, t.asr.values())) > 1 for t in d.turns)), _SINGLE_HYPOTHESIS_TURNS
    )
    return [d.with_turns(replace(t, asr={"": (Hypothesis(t.one_best),)}) for t in d.turns) for d in sample]


def collect_edit_samples(pipeline: Pipeline, dialogues: Sequence[Dialogue]) -> list[EditSample]:
    processor, samples = pipeline.processor, []
    batch = processor.process_turns([(DialogueContext(pipeline.names), dialogue.turns) for dialogue in dialogues])
    for dialogue, outputs in zip(dialogues, batch, strict=True):
        for turn, output in zip(dialogue.turns, outputs, strict=True):
            text = processor.prepare_asr_input(turn).one_best
            for candidate in output.edit_candidates if turn.user is not None else ():
                before, after = (
                    count_word_errors(turn.user or "", t) for t in (text, apply_edits(text, candidate.edits))
                )
                samples.append(EditSample(candidate.features, before - after))
    return samples


def fit_edit_weights(
    samples: Sequence[EditSample], prior_weights: Sequence[float] = DEFAULT_EDIT_WEIGHTS
) -> Mapping[str, float]:
    """Fit the regression, in which a risk feature that would get a positive weight is omitted."""
    labels = [sample.removed_error_count > 0 for sample in samples]
    scales = [min(abs(sample.removed_error_count), _MAX_SAMPLE_WEIGHT) or _NEUTRAL_SAMPLE_WEIGHT for sample in samples]
    zeros: dict[str, float] = {}
    while True:
        features, prior = (
            [s.features._replace(**zeros) for s in samples],
            EditFeatures(*prior_weights)._replace(**zeros),
        )
        weights = EditFeatures(*fit_weights(features, labels, prior, _PRIOR_PRECISION, scales))._asdict()
        if not (positive := [name for name in _RISK_FEATURES if weights[name] > 0]):
            return weights
        zeros |= dict.fromkeys(positive, 0)
