"""Decides which words and slot values of the training dialogues a model directory's text files may store."""

import re

from .numbers import NUMBER_WORD_VALUES
from .word_frequency import get_zipf_frequency

_NUMBER_WORD = rf"(?:{'|'.join(NUMBER_WORD_VALUES)}|oh|hundred|double|triple)"
_STREET = (
    "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|pl|close|terrace|crescent|square"
    "|circle|parkway|highway|hwy|gardens|grove|row|walk|mews|trail"
)
_TIME = re.compile(r"(?<![\w:.-])(?:[0-2]?\d:[0-5]\d(?:[ap]\.?m\b)?|[01]?\d(?:\.?[0-5]\d)?[ap]\.?m\b)(?![\w:-])", re.I)
_PRIVATE_DATA = re.compile(
    rf"""
    @ | :// | \w\.[a-z]{{2,}}\b | \ dot\ (?:com|org|net|co|edu|gov)\b     # e-mail addresses and URLs
  | \d(?:[\ ,./-]?\d){{2}}                                                # three or more digits
  | \b{_NUMBER_WORD}(?:[\ ,-]+{_NUMBER_WORD}\b){{2}}
  | (?<!\S)(?!\d+(?:st|nd|rd|th)\b)(?=\S{{0,40}}\d)(?=\S{{0,40}}[a-z])\S{{4}}    # codes, but not `4G` or `21st`
  | \b[a-z]{{1,2}}\d\w?\ \d[a-z]{{2}}\b                                   # postcodes
  | \b[a-z](?:[\ .-]{{1,2}}(?:[a-z]|\d|{_NUMBER_WORD})\b){{3}}            # spelled codes
  | ^\d+[a-z]?,?\ [^\W\d]+\ \w                                            # street addresses
  | \b(?:\d+[a-z]?|{_NUMBER_WORD}),?\ (?:\S+\ ){{1,3}}(?:{_STREET})\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PRIVATE_SLOT = re.compile(
    r"pass_?(?:word|code|phrase)|secret|security|memorable|maiden|e_?mail|address|phone_?n|post_?code|user_?name|birth"
    r"|(?:^|_)(?:pin|pwd|otp|token|ssn|cvv|cvc|iban|dob|addr|zip|login)(?:_|$)"
)
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
# (minimum Zipf frequency, minimum dialogue count). A rare word that few dialogues share may be a password or a surname.
_COMMON_WORD_THRESHOLDS = ((3.5, 2), (1.5, 10))


def has_private_data(text: str) -> bool:
    """Return whether `text` contains a code, a long number or an address. A time of day is none of these."""
    return bool(_PRIVATE_DATA.search(_TIME.sub("time", text)))


def is_private_slot(slot: str) -> bool:
    """Return whether the name `slot` denotes a secret or a contact detail, whose values can look like any word."""
    return bool(_PRIVATE_SLOT.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", slot).lower()))


def is_private_value(slot: str, value: str) -> bool:
    return is_private_slot(slot) or has_private_data(value)


def is_common_word(word: str, dialogue_count: int) -> bool:
    """Return whether the normalized `word`, which occurs in `dialogue_count` dialogues, identifies no caller."""
    if not _PLAIN_WORD.fullmatch(word):
        return False
    # wordfreq scores a hyphenated word by its parts, which would accept a passphrase.
    zipf = get_zipf_frequency(word) if word.count("-") < 2 else 0
    return any(zipf >= min_zipf and dialogue_count >= min_count for min_zipf, min_count in _COMMON_WORD_THRESHOLDS)
