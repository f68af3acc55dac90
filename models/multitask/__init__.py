"""Implements joint ASR error correction and language understanding, following Qian, Shi and Zeng (2020)."""
