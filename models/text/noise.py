"""Detects the parts of ASR output that are not words: event tags and hesitations."""

import re

from .normalization import split_words

_EVENT_TAG = re.compile(r"\[[^\]]{0,80}\]|<[^>]{0,80}>|\*[^*]{1,80}\*|^\s*\([^)]{0,80}\)\W*$")
# `mhm` and `uh-huh` are answers, so they are not hesitations.
_HESITATION = re.compile(r"h+m+|m{2,}|u+h+m*|u+m+|e+r+m*|a+h+|e+h+|o+h+")


def list_content_words(text: str) -> list[str]:
    """Return the words of `text` without event tags such as `[noise]`, hesitations and bare symbols."""
    words = split_words(_EVENT_TAG.sub(" ", text))
    if words == ["uh", "huh"]:
        return words
    return [word for word in words if any(map(str.isalnum, word)) and not _HESITATION.fullmatch(word)]
