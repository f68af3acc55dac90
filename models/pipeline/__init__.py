"""Inference with a saved model: the `Pipeline` API, its stages, and the packaging of a model directory."""
