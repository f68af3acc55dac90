"""Prepares a corpus: splits, recogniser roles and corpus statistics."""
