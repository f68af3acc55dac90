"""Readers, with one module per file format. `corpus.read_corpus` dispatches to them."""
