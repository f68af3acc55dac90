"""Estimates the probability that a turn's result is correct, by logistic regression on the stages' scores."""

from collections.abc import Sequence
from math import exp, log, log1p

from ..text.normalization import split_words
from ..text.word_frequency import get_zipf_frequency
from .regression import fit_weights, predict_probability
from .transcript_stage import TurnBuffer
from .value_grounding import ValueGrounder

_MIN_LOG_PROB = -20.0
_UNKNOWN_WORD_ZIPF = 2.0
_MIN_CALIBRATION_TURNS = 20
_PRIOR_PRECISION = 0.3
# A format 1 model has only the first six weights, and takes the others from here.
_PRIOR_WEIGHTS = (0, 0, 0, 0, 0, 0, -6, -1, 0)


def extract_confidence_features(buffer: TurnBuffer, grounder: ValueGrounder, *, has_state_change: bool) -> list[float]:
    """Return log-probabilities, word counts and signs of unfamiliar input, scaled so that no turn dominates the fit."""
    has_prediction = has_state_change or bool(buffer.acts) or any(r.stage == "corrector" for r in buffer.repairs)
    # If an unfamiliar turn uses no model output, the models' probabilities say nothing about the result.
    is_passed_through = not (has_prediction or grounder.is_familiar)
    log_probs = {} if is_passed_through else buffer.log_probs
    model_log_probs = (max(log_probs.get(name, 0), _MIN_LOG_PROB) for name in ("corrector", "tracker"))
    name_log_prob = sum(log(max(repair.score, 0.01)) for repair in buffer.repairs if repair.stage == "name")
    name_words = {word for repair in buffer.repairs if repair.stage == "name" for word in split_words(repair.text)}
    words = split_words(buffer.text)
    unknown_word_count = sum(
        get_zipf_frequency(word) < _UNKNOWN_WORD_ZIPF for word in words if word.isalpha() and word not in name_words
    )
    return [
        *model_log_probs,
        name_log_prob,
        min(unknown_word_count, 3),
        log1p(len(words)),
        has_prediction * (1 - grounder.familiarity),
        bool(grounder.rejected_count and not is_passed_through),
        is_passed_through,
    ]


def compute_confidence(weights: Sequence[float] | None, features: Sequence[float]) -> float:
    """Apply `weights`. If they are None, return the product of the stages' scores and the familiarity.

    That product is halved for each unknown word.
    """
    if weights is None:
        return round(exp(sum(features[:3])) * (1 - features[5]) / 2 ** features[3], 3)
    return round(predict_probability([*weights, *_PRIOR_WEIGHTS[len(weights) :]], _transform_features(features)), 3)


def fit_confidence_weights(features: Sequence[Sequence[float]], labels: Sequence[bool]) -> list[float] | None:
    if len(labels) < _MIN_CALIBRATION_TURNS:
        return None
    return fit_weights(list(map(_transform_features, features)), labels, _PRIOR_WEIGHTS, _PRIOR_PRECISION)


def _transform_features(features: Sequence[float]) -> list[float]:
    # The log-log scale puts probabilities 0.99 and 0.90 about as far apart as 0.90 and 0.35.
    return [1, *(log(0.01 - log_prob) for log_prob in features[:2]), *features[2:]]
