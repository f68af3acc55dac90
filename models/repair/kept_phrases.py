"""Phrases that name repair must not change."""

from collections.abc import Iterable, Sequence

from .phrases import Words, split_name_words
from .spans import Token, tokenize_sentence


class KeptPhrases:
    """Matches phrases regardless of case, punctuation and a possessive."""

    def __init__(self, phrases: Iterable[str]) -> None:
        provided = list(phrases)
        if isinstance(phrases, str) or not all(isinstance(phrase, str) for phrase in provided):
            raise TypeError(f"keep must be a list of strings, got {phrases!r:.60}")
        self._phrases = {_remove_possessives(split_name_words(phrase)) for phrase in provided}
        self._word_counts = set(map(len, self._phrases)) - {0}

    def find_token_indices(self, tokens: Sequence[Token]) -> set[int]:
        """Return the indices of the `tokens` that are part of a kept phrase."""
        if not self._word_counts:
            return set()
        token_indices = [index for index, token in enumerate(tokens) for _ in token.words]
        words = _remove_possessives(word for token in tokens for word in token.words)
        return {
            index
            for word_count in self._word_counts
            for start in range(len(words) - word_count + 1)
            if words[start : start + word_count] in self._phrases
            for index in token_indices[start : start + word_count]
        }

    def has_overlap(self, sentence: str, start: int, end: int) -> bool:
        """Return whether `sentence[start:end]` overlaps a kept phrase."""
        tokens = tokenize_sentence(sentence) if self._word_counts else []
        return any(tokens[index].start < end and start < tokens[index].end for index in self.find_token_indices(tokens))


NO_KEPT_PHRASES = KeptPhrases(())


def _remove_possessives(words: Iterable[str]) -> Words:
    return tuple(word.removesuffix("'s") for word in words)
