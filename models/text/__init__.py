"""Text processing: normalization, alignment, phonetic keys, numbers and times."""
