"""Time formats, and the detection and reformatting of times in slot values and sentences.

A slot value is assumed to be a time if it parses as one. In a sentence, a number is more often a price, a count or
a code, so a match also requires contextual cues.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import time
from itertools import product
from typing import NamedTuple

from .edits import Edit, apply_edits
from .time_context import TimeCandidate, classify_final_period, is_time_in_context
from .time_cues import PHRASE_END
from .time_parsing import TIME_PATTERN, TIME_PATTERN_FLAGS, ParsedTime, parse_time_expression, parse_time_match

_SUFFIXES = [
    (space + am, space + pm)
    for am, pm in (("am", "pm"), ("AM", "PM"), ("a.m.", "p.m."), ("A.M.", "P.M."))
    for space in (" ", "")
]


@dataclass(frozen=True)
class TimeStyle:
    """An output format for times of day. `TimeStyle.like` infers one from examples.

    Attributes:
        suffixes: The am and pm suffixes of a 12-hour format, or None for the 24-hour format.
        zero_hour: Whether a 12-hour format writes `0:04 am` rather than `12:04 am`.
        padded: Whether the hour is zero-padded to two digits.
        separator: The string between the hour and the minute.
    """

    suffixes: tuple[str, str] | None = None
    zero_hour: bool = False
    padded: bool = True
    separator: str = ":"

    @classmethod
    def like(cls, examples: Iterable[str]) -> TimeStyle:
        """Infer a format from examples.

        Args:
            examples: Formatted times, such as the slot values of a training set. Other strings are ignored.

        Returns:
            The style that reproduces the largest number of `examples` exactly.

        Raises:
            ValueError: No example is a time.
        """
        counts = Counter((text, parsed.time) for text in examples if (parsed := parse_time_expression(text)))
        if not counts:
            raise ValueError("none of the examples is a time: expected at least one such as '3:08 pm' or '15:08'")
        # A tie selects the earlier style: 12:04 am, 3:08 pm, 03:08.
        styles = [cls(padded=padded, separator=separator) for padded, separator in product((True, False), ":.")]
        styles += [cls(*fields) for fields in product(_SUFFIXES, (False, True), (False, True), ":.")]
        return max(styles, key=lambda style: sum(n for (text, t), n in counts.items() if style.format_time(t) == text))

    def format_time(self, value: time) -> str:
        hour, suffix = value.hour, ""
        if self.suffixes:
            hour, suffix = hour if self.zero_hour and not hour else hour % 12 or 12, self.suffixes[hour >= 12]
        return f"{hour:0{1 + self.padded}}{self.separator}{value.minute:02}{suffix}"

    def format_parsed_time(self, parsed_time: ParsedTime) -> str:
        """Format `parsed_time`. If its meridiem is unknown, omit the suffix and the leading zero."""
        value = parsed_time.time
        return self.format_time(value) if parsed_time.has_meridiem else f"{value.hour}{self.separator}{value.minute:02}"


_WORD_START = re.compile(r"(?<![\w$£€#+/@:.'’])\w")
# The group is atomic, because a shorter match could omit the meridiem.
_TIME = re.compile(rf"(?>{TIME_PATTERN}) (?![\w%@/]|[:.,][0-9]|(?<=[0-9])-[0-9])", TIME_PATTERN_FLAGS)


class TimeSpan(NamedTuple):
    start: int
    end: int
    parsed_time: ParsedTime
    ends_sentence: bool
    """Whether the final period of `a.m.` or `p.m.` also ends the sentence."""
    is_ambiguous: bool = False
    """Whether reformatting could change the meaning, as for a score in the format HH:MM or the end of a range."""


def rewrite_time(value: str, style: TimeStyle) -> str:
    """Reformat a slot value that is a time.

    Args:
        value: The slot value.
        style: The output format.

    Returns:
        The time in `style`, or `value` unchanged if it is not a time expression or has seconds.
    """
    parsed_time = parse_time_expression(value)
    return style.format_parsed_time(parsed_time) if parsed_time and not parsed_time.time.second else value


def rewrite_times(sentence: str, style: TimeStyle) -> str:
    """Reformat every time expression in a sentence.

    Args:
        sentence: The text to rewrite.
        style: The output format.

    Returns:
        `sentence` with the edits of `find_times` applied.
    """
    return apply_edits(sentence, find_times(sentence, style))


def find_times(sentence: str, style: TimeStyle) -> list[Edit]:
    """Find the time expressions in a sentence.

    Args:
        sentence: The text to search.
        style: The format of the replacement texts.

    Returns:
        One edit per unambiguous time expression, in sentence order and without overlaps.
    """
    edits = []
    for span in find_time_spans(sentence):
        if span.is_ambiguous:
            continue
        text, end = style.format_parsed_time(span.parsed_time), span.end
        if not text.endswith("."):
            text += "." if span.ends_sentence else ""
        elif sentence[end : end + 1] == ".":
            end += 1  # `p.m.` absorbs the period of the sentence
        edits.append(Edit(span.start, end, sentence[span.start : end], text))
    return edits


def find_time_spans(sentence: str) -> list[TimeSpan]:
    """Return the time expressions of `sentence`. Every HH:MM is included, even if it is ambiguous."""
    spans: list[TimeSpan] = []
    previous_time_end = None
    for word in _WORD_START.finditer(sentence):
        if (spans and word.start() < spans[-1].end) or not (match := _TIME.match(sentence, word.start())):
            continue
        if not (parsed_time := parse_time_match(match)):
            continue
        candidate = TimeCandidate(match, parsed_time, previous_time_end)
        is_time = is_time_in_context(candidate)
        if not is_time and not (candidate.has_colon and not match["second"]):
            continue
        end = _find_replacement_end(candidate)
        ends_sentence = sentence[end - 1] == "." and classify_final_period(candidate, sentence[end:])
        is_ambiguous = not is_time or ends_sentence is None
        spans.append(TimeSpan(match.start(), end, parsed_time, bool(ends_sentence), is_ambiguous))
        previous_time_end = match.end() if is_time else None
    return spans


def _find_replacement_end(candidate: TimeCandidate) -> int:
    """Exclude a period of the day that states more than am or pm: `tonight`, or `in the morning session`."""
    match = candidate.match
    if match["dated_period"]:
        period_start = match.start("dated_period")
    elif match["period"] and match["period"].lower().startswith(("in", "at")) and not candidate.precedes(PHRASE_END):
        period_start = match.start("period")
    else:
        return match.end()
    return match.start() + len(match.string[match.start() : period_start].rstrip())
