"""Offline tuning and evaluation. Nothing else in `models` imports this package."""
