"""The ways in which a number inside a name is read aloud."""

import re
from itertools import islice, product

from .numbers import number_to_words

_LONG_NUMBER = re.compile(r"(?<![0-9])([1-9][0-9]{2,3})(?![0-9])")
_MAX_READING_COUNT = 8


def list_spoken_forms(name: str) -> list[str]:
    """Return the readings of `name` other than digit by digit, such as `Microsoft three sixty five`."""
    # Odd indices hold the numbers.
    parts = _LONG_NUMBER.split(name.replace("+", " plus "))
    options = [_list_readings(int(part)) if index % 2 else [part] for index, part in enumerate(parts)]
    forms = (" ".join(choice) for choice in islice(product(*options), _MAX_READING_COUNT))
    return [form for form in forms if form != name]


def _list_readings(number: int) -> list[str]:
    """Return `number`, from 100 to 9999, read in pairs and as a cardinal with and without `and`."""
    hundreds, remainder = divmod(number, 100)
    thousands, hundreds_digit = divmod(hundreds, 10)
    scales = ((thousands, "thousand"), (hundreds_digit, "hundred"))
    cardinal = " ".join(f"{number_to_words(count)} {scale}" for count, scale in scales if count)
    head, tail = number_to_words(hundreds), number_to_words(remainder)
    if not remainder:
        return [f"{head} hundred", cardinal]
    paired = f"{head} oh {tail}" if remainder < 10 else f"{head} {tail}"
    return [paired, f"{cardinal} {tail}", f"{cardinal} and {tail}"]
