"""Wraps a pretrained causal or sequence-to-sequence model, with its tokenization and batch collation."""
