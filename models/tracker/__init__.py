"""Dialogue state tracking, in the sentinel format of Jiang et al. and in a compact format."""
