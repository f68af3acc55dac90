"""Metrics, their confidence intervals, and model-free baselines."""
