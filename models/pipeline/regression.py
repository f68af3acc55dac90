"""Logistic regression with a Gaussian prior, for the small models that tuning fits on the dev split."""

from collections.abc import Sequence

import numpy as np

_NEWTON_STEPS = 50
# A full Newton step can diverge from a starting point whose predictions are saturated.
_MAX_STEP = 1.0


def predict_probability(weights: Sequence[float], features: Sequence[float]) -> float:
    return float(_apply_sigmoid(np.dot(weights, features)))


def fit_weights(
    features: Sequence[Sequence[float]],
    labels: Sequence[bool],
    prior_weights: Sequence[float],
    prior_precision: float,
    sample_weights: Sequence[float] | None = None,
) -> list[float]:
    """Return the maximum a posteriori weights. With few samples, they remain near `prior_weights`."""
    prior = np.array(prior_weights, float)
    design_matrix, targets = np.array(features, float).reshape(-1, len(prior)), np.array(labels, float)
    scales = np.ones(len(targets)) if sample_weights is None else np.array(sample_weights)
    weights, ridge = prior.copy(), prior_precision * np.eye(len(prior))
    for _ in range(_NEWTON_STEPS):
        probabilities = _apply_sigmoid(design_matrix @ weights)
        hessian = (design_matrix.T * (scales * probabilities * (1 - probabilities))) @ design_matrix + ridge
        gradient = design_matrix.T @ (scales * (targets - probabilities)) - ridge @ (weights - prior)
        step = np.linalg.solve(hessian, gradient)
        weights += step / max(1, np.abs(step).max() / _MAX_STEP)
    return [round(float(weight), 5) for weight in weights]


def _apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    probabilities: np.ndarray = 1 / (1 + np.exp(-np.clip(logits, -30, 30)))
    return probabilities
