"""Generates synthetic training data by slot replacement and ASR error simulation."""
