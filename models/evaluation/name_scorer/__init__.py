"""Fits the lexicon and the name scorer that ship in the package."""
