"""English negation words and their scope."""

import re

from .normalization import split_words

_NEGATOR = r"""
    not | never | no | nope | none | nothing | nobody | nowhere | neither | nor | without | cannot | \w+n't
  | (?:do|does|did|is|are|was|were|ca|wo|would|could|should|has|have|had|ai)nt
"""
_NEGATOR_PATTERN = re.compile(_NEGATOR, re.VERBOSE)
_CLAUSE_PUNCTUATION = re.compile(r"[,;.!?:](?:\s|$)|\s[-–—]\s")
# ASR output may have no punctuation, so a conjunction or a new subject also starts a clause.
_CLAUSE_START = re.compile(
    r"and|but|so|because|if|unless|though|although|then|just|only|maybe|instead|rather|please|sorry|make|how|what"
    r"|(?:i|we|it|that|let)(?:'\w+)?|im"
)
# `don't mind Friday` and `no later than six` do not reject the value that follows.
_SCOPE_BREAKER = re.compile(r"mind|care|matter|know|sure|forget|wait|before|after|until|till|than|by|past|problem")
# A bare `no` is an answer, as in `no chinese food`, unless one of these words precedes it.
_BEFORE_DETERMINER = re.compile(r"ha(?:ve|s|d)|got|with|is|are|\w+'(?:s|ve)|bring(?:ing)?|tak(?:e|ing)|need|want")
_EXCLUSION = re.compile(r"(?:any\w*|day|time) but|\w* except|instead of|(?:rather|other) than|apart from")
_NEGATED_PREDICATE = re.compile(
    r"(?:(?:does|is|wo|would)n'?t|(?:does|is|will|would) not|is no)(?: really| going to| be| any)*"
    r" (?:work|suit|do|good|possible|ok|okay|convenient|right|an option)\b"
)
_MAX_SCOPE_WORDS, _WINDOW_CHARACTERS = 7, 120


def is_negator(word: str) -> bool:
    return bool(_NEGATOR_PATTERN.fullmatch(word))


def is_negated(text: str, start: int, end: int) -> bool:
    """Return whether the speaker rejects `text[start:end]`, as in `I can't do Friday` or `Friday won't work`."""
    suffix = _CLAUSE_PUNCTUATION.split(text[end : end + _WINDOW_CHARACTERS])[0]
    if _NEGATED_PREDICATE.match(" ".join(split_words(suffix))):
        return True
    words = ["", *split_words(_CLAUSE_PUNCTUATION.split(text[max(0, start - _WINDOW_CHARACTERS) : start])[-1])]
    for index in range(len(words) - 1, max(0, len(words) - 1 - _MAX_SCOPE_WORDS), -1):
        word, previous_word = words[index], words[index - 1]
        if word in ("no", "nope"):
            # In cased text, an answer would be followed by a comma.
            is_determiner = _BEFORE_DETERMINER.fullmatch(previous_word) or (
                index == len(words) - 1 and not text.islower()
            )
            return word == "no" and bool(is_determiner)
        if _EXCLUSION.fullmatch(f"{previous_word} {word}"):
            return True
        if is_negator(word):
            return previous_word not in ("why", "if")
        if _CLAUSE_START.fullmatch(word) or _SCOPE_BREAKER.fullmatch(word):
            return False
    return False
