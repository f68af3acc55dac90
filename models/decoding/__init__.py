"""Generates tokens with CTranslate2 or transformers behind one interface."""
