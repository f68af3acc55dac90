"""Provides the training loop, loss, checkpoints and hyperparameter planning that all models share."""
