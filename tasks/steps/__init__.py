"""The cached steps and the uncached tasks that flows call."""
