"""Splits a long utterance into segments that fit a model's token budget."""

from collections.abc import Callable, Sized

from .normalization import normalize_text


def split_into_segments(text: str, encode: Callable[[str], Sized], max_tokens: int) -> list[str]:
    """Return `[text]` if it fits. Otherwise split between words, after a sentence if the segment is half full."""
    if len(encode(normalize_text(text))) <= max_tokens:
        return [text]
    segments, token_count = [list[str]()], 0
    for word in text.split():
        word_token_count = len(encode(normalize_text(word)))
        is_after_sentence = 2 * token_count > max_tokens and segments[-1][-1].endswith((".", "?", "!"))
        if token_count and (is_after_sentence or token_count + word_token_count > max_tokens):
            segments.append([])
            token_count = 0
        segments[-1].append(word)
        token_count += word_token_count
    return [" ".join(words) for words in segments]
