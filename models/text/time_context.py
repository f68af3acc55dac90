"""Decides from the surrounding words whether a match of the time grammar is a time of day.

The less its own form marks an expression as a time, the more evidence the context must provide.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from . import time_cues as cues
from .numbers import TENS
from .time_parsing import ParsedTime, parse_number

_CONTEXT_CHARACTERS = 100
_FOLLOWING_WORD_COUNT = 4
_CLAUSE_SEPARATOR = re.compile(r"[.,;!?](?:\s|$)|\n|\b(?:and|but|because)\b", re.IGNORECASE)
_FILLERS = re.compile(r"(?:\W|\b(?:yes|yeah|no|ok|okay|um|uh|well|so|then|sure|please)\b)*", re.IGNORECASE)
# Detects a match that continues a number: `1234` in `555-1234`, or `two am` in the invalid `twenty two am`.
_NUMBER_CONTINUATION = re.compile(rf"(?:[0-9][,-]|[$£€]\s|\b(?:{'|'.join(TENS)}|o|oh|point)[\s-])$", re.IGNORECASE)
_PRECEDING_NUMBER = re.compile(rf"\b(?P<count>for\s+)?{cues.NUMBER_PATTERN}[\s-]+$", re.IGNORECASE)
# A range start without its own meridiem shares that of the range end: `2 to 4 pm`, `between 2 and 4 pm`.
_RANGE_START = re.compile(
    rf"\b(?:{cues.NUMBER_PATTERN}|quarter|half)(?:\s*o['’]?clock)?"
    r"(?:\s*[-–—]\s*|,?\s+(?:to|['’]?till?|until|through|thru|and|or)\s+)$",
    re.IGNORECASE,
)
_LIST_SEPARATOR = re.compile(r",?\s*(?:(?:or|and|to|until|till|[-–])\s*)?(?:(?:at|by|after|before)\s+)?", re.IGNORECASE)
_RADIO_CUE = cues.compile_prefix(r"on|play|(?:switch|turn|change|flip)\w*(?:\s+(?:it|over|back))?\s+to")
_FOR_OR_FROM = cues.compile_prefix("for|from")
_INTRODUCTORY_PHRASE = re.compile(
    r"(?:^|[.!?]\s)\s*(?:\w+,?\s+)?(?<!\w)(?:(?-i:At|By|After|Before|Around|Until|From)|^(?:at|by))\s+$", re.IGNORECASE
)
_QUARTER_HOUR_MINUTES = (15, 30, 45)
_AM_BAND_KILOHERTZ = range(530, 1710)


@dataclass(frozen=True)
class TimeCandidate:
    """A match of `TIME_PATTERN` in a sentence, and its parsed value."""

    match: re.Match[str]
    parsed_time: ParsedTime
    previous_time_end: int | None
    """The end offset of the previous time expression in the sentence."""

    @cached_property
    def prefix(self) -> str:
        return self.match.string[max(0, self.match.start() - _CONTEXT_CHARACTERS) : self.match.start()]

    @cached_property
    def suffix(self) -> str:
        return self.match.string[self.match.end() : self.match.end() + _CONTEXT_CHARACTERS]

    @cached_property
    def clause_prefix(self) -> str:
        return _CLAUSE_SEPARATOR.split(self.prefix)[-1]

    @cached_property
    def clause(self) -> str:
        """The clause up to the match, and its first `_FOLLOWING_WORD_COUNT` words after the match."""
        following_words = _CLAUSE_SEPARATOR.split(self.suffix)[0].split()[:_FOLLOWING_WORD_COUNT]
        return " ".join([self.clause_prefix, self.match["dated_period"] or "", *following_words])

    @property
    def has_colon(self) -> bool:
        return self.match["gap"] == ":" and (self.match["minute"] or "").isdigit()

    @property
    def has_leading_zero(self) -> bool:
        return bool(re.match(r"0|oh?\b|zero", self.match[0], re.IGNORECASE))

    @property
    def has_cue(self) -> bool:
        return self.follows(cues.STRONG_CUE) or self.follows(cues.WEAK_CUE)

    @property
    def starts_clause(self) -> bool:
        return bool(_FILLERS.fullmatch(self.clause_prefix))

    @property
    def starts_sentence(self) -> bool:
        return bool(_FILLERS.fullmatch(re.split(r"[.!?]\s", self.prefix)[-1]))

    @property
    def is_in_time_position(self) -> bool:
        return self.has_cue or self.starts_sentence or self.follows(cues.PROPOSAL_CUE)

    @property
    def continues_time_list(self) -> bool:
        end = self.previous_time_end
        return end is not None and bool(_LIST_SEPARATOR.fullmatch(self.match.string, end, self.match.start()))

    def follows(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.prefix))

    def precedes(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self.suffix))

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.clause))


def is_time_in_context(candidate: TimeCandidate) -> bool:
    """Return whether `candidate` is a time that can be reformatted without changing the meaning of the sentence."""
    match = candidate.match
    has_marker = match["meridiem"] or match["oclock"] or match["period"] or match["dated_period"]
    if match["second"] or _depends_on_other_words(candidate):
        return False
    if has_marker and candidate.follows(_RANGE_START) and not _follows_self_contained_time(candidate):
        return False
    if candidate.has_colon:
        return bool(match["meridiem"] or match["oclock"]) or _is_colon_time(candidate)
    if candidate.follows(_NUMBER_CONTINUATION):
        return False
    if match["offset"]:
        return _is_offset_time(candidate, has_marker=bool(has_marker))
    if match["named"]:
        is_name = re.match(r"\s+[A-Z][a-z]+(?<!day)\b", candidate.suffix) and not candidate.precedes(cues.PHRASE_END)
        return candidate.has_cue and not is_name  # not `at Midnight Diner`
    if has_marker:
        return not _includes_other_number(candidate) and _is_marked_time(candidate)
    return _is_military_time(candidate) if match["hours"] else _is_unmarked_time(candidate)


def _follows_self_contained_time(candidate: TimeCandidate) -> bool:
    """Return whether the list item before `candidate` is a time that cannot share its meridiem, as 17:15 cannot."""
    has_24_hour_time = re.search(r"\b(?:0[0-9]|1[3-9]|2[0-3]):[0-9]{2}\D*$", candidate.prefix)
    return candidate.continues_time_list and bool(has_24_hour_time or not candidate.parsed_time.has_meridiem)


def _depends_on_other_words(candidate: TimeCandidate) -> bool:
    """Return whether an explicit meridiem could contradict or shift what the other words of the clause state."""
    match, value = candidate.match, candidate.parsed_time.time
    if match["meridiem"]:
        # In `for o nine pm`, the zero belongs to the minute of a misrecognized time.
        return match["meridiem"].lower() == "p" and candidate.has_leading_zero and match[0][0].isalpha()
    period = (match["period"] or match["dated_period"] or "").lower()
    if period and (match["dated_period"] or "evening" in period) and "morning" not in period and value.hour < 4:
        return True  # `2:30 tonight` is on the next day, and `12 in the evening` is noon for some speakers
    if not value.hour and not value.minute and not candidate.has_leading_zero:
        return candidate.mentions(cues.DAY_WORD)  # midnight on Friday is not 12:00 am on Friday
    return not period and candidate.has_leading_zero and value.hour > 0 and candidate.mentions(cues.PM_WORD)


def _includes_other_number(candidate: TimeCandidate) -> bool:
    """Return whether a number in or before the match may be a date or a count, as in `October 6 10 am`."""
    match = candidate.match
    if match["unit"]:  # `two five pm`
        return "," in match["gap"] or not (candidate.has_cue or candidate.starts_sentence)
    if not match["minute"]:
        number = _PRECEDING_NUMBER.search(candidate.prefix)
        # The match may be the minute of the preceding number, except in `for two five pm`.
        return bool(number and match["hour"] and not (number["count"] and parse_number(match["hour"]) < 10))
    if match["gap"].strip() in (":", ".", "h"):
        return False
    if candidate.follows(cues.LABEL):
        return True
    is_hour_pair = 10 <= parse_number(match["minute"]) <= 12
    if not is_hour_pair and "," not in match["gap"]:
        return False
    if candidate.follows(_FOR_OR_FROM):
        return candidate.mentions(cues.HEADCOUNT_WORD)
    return not (candidate.is_in_time_position or candidate.continues_time_list)


def _is_marked_time(candidate: TimeCandidate) -> bool:
    """Return whether a number with am, pm, o'clock or a period of the day has no other interpretation."""
    match = candidate.match
    if match["oclock"]:
        return not re.match(r"\s+(?:position|direction|shadow)\b", candidate.suffix, re.IGNORECASE)
    if match["meridiem"]:
        is_question = (
            not match["minute"] and match[0].lower().endswith(" am") and re.match(r"\s+[iI]\b", candidate.suffix)
        )
        return not _is_radio_frequency(candidate) and (candidate.has_cue or not is_question)  # `which one am I on`
    if candidate.follows(cues.LABEL):
        return False
    # A period also follows counts and prices: `a table for 2 tonight`, `take about two in the morning`.
    if candidate.mentions(cues.QUANTITY_WORD) and not candidate.mentions(cues.EVENT_VERB):
        return False
    if candidate.follows(cues.STRONG_CUE) or (match["minute"] and match["minute"].lower() != "hundred"):
        return True
    return candidate.follows(cues.WEAK_CUE) and not re.search(
        r"\b(?:tak|took|for|ha[dv])", candidate.clause, re.IGNORECASE
    )


def _is_radio_frequency(candidate: TimeCandidate) -> bool:
    value = candidate.parsed_time.time
    if candidate.match["meridiem"].lower() != "a" or 100 * (value.hour or 12) + value.minute not in _AM_BAND_KILOHERTZ:
        return False
    if not (candidate.match["digits"] or candidate.match["minute"]):
        return False
    names_station = candidate.mentions(cues.STATION_WORD) and not candidate.has_cue
    return names_station or candidate.mentions(cues.RADIO_WORD) or candidate.follows(_RADIO_CUE)


def _is_colon_time(candidate: TimeCandidate) -> bool:
    """Return whether `HH:MM` is a time rather than a score, a ratio, a citation or a duration."""
    if candidate.match["period"] or candidate.match["dated_period"]:
        return not candidate.follows(cues.DURATION_CUE)
    if candidate.follows(cues.DURATION_CUE) or candidate.precedes(cues.DURATION_SUFFIX):
        return False
    if candidate.mentions(cues.COLON_NUMBER_WORD):
        return False
    if candidate.follows(cues.STRONG_CUE) or candidate.continues_time_list:
        return True
    if candidate.match["hours"] and candidate.parsed_time.time.hour <= 12:
        return False
    if candidate.starts_sentence or candidate.follows(cues.PROPOSAL_CUE) or candidate.follows(cues.WEAK_CUE):
        return candidate.precedes(cues.PHRASE_END)
    if re.search(r"\b(?:from|between|since)\s+$", candidate.prefix, re.IGNORECASE):
        return True
    has_topic = candidate.mentions(cues.SCHEDULE_WORD) or candidate.mentions(cues.EVENT_VERB)
    has_topic = has_topic or candidate.previous_time_end is not None
    # `the film is 02:15` is a duration.
    is_short_duration = candidate.parsed_time.time.hour < 4 and candidate.prefix.rstrip().endswith(("is", "for"))
    return has_topic and not is_short_duration and (candidate.follows(cues.LINKING_WORD) or candidate.starts_clause)


def _is_military_time(candidate: TimeCandidate) -> bool:
    """Return whether a number with `hours` is a time rather than a duration, as in `after 1000 hours of use`."""
    if candidate.precedes(cues.DURATION_SUFFIX) or candidate.follows(cues.DURATION_CUE):
        return False
    if candidate.has_leading_zero:
        return True
    if candidate.parsed_time.time.hour < 10 or candidate.mentions(cues.QUANTITY_WORD):
        return False
    if candidate.parsed_time.time.minute:
        return candidate.follows(cues.STRONG_CUE) or (candidate.starts_sentence and candidate.precedes(cues.PHRASE_END))
    if candidate.follows(cues.AT_CUE):
        return _has_schedule_evidence(candidate) or candidate.mentions(cues.EVENT_VERB)
    is_elapsed_time = candidate.prefix.lower().rstrip().endswith("after")
    return candidate.follows(cues.STRONG_CUE) and not is_elapsed_time and _has_schedule_evidence(candidate)


def _has_schedule_evidence(candidate: TimeCandidate) -> bool:
    is_reply = _FILLERS.fullmatch(cues.AT_CUE.sub("", candidate.prefix)) and not candidate.match["digits"]
    has_verb = cues.SCHEDULE_VERB.search(candidate.clause_prefix)
    has_noun = candidate.follows(cues.SCHEDULE_NOUN_CUE) or candidate.precedes(cues.DAY_SUFFIX)
    return bool(is_reply or has_verb or has_noun or candidate.continues_time_list)


def _is_unmarked_time(candidate: TimeCandidate) -> bool:
    """Return whether the context alone identifies a time: `arrive by 1500`, `meet around seven thirty`."""
    match, value = candidate.match, candidate.parsed_time.time
    is_spoken = match[0][0].isalpha()
    is_booking = candidate.follows(_FOR_OR_FROM) and candidate.mentions(cues.SCHEDULE_WORD)
    is_proposal = is_spoken and (candidate.follows(cues.PROPOSAL_CUE) or (is_booking and value.minute > 12))
    if not (candidate.has_cue or is_proposal) or not candidate.precedes(cues.PHRASE_END):
        return False
    if candidate.mentions(cues.QUANTITY_WORD) or candidate.follows(cues.DURATION_CUE) or "," in match[0]:
        return False
    if match["digits"] and re.search(r"\b(?:call|reach|phone|text|dial)\b", candidate.clause_prefix, re.IGNORECASE):
        return False
    if candidate.has_leading_zero:
        return is_spoken or len(match["digits"] or match["hour"] + "00") == 4  # not `at 0.25` or `at 007`
    if (match["minute"] or "").lower() == "hundred" and value.hour <= 12:
        return False
    is_year = value.hour >= 10 and (match["digits"] or (is_spoken and value.hour > 12))
    if (
        is_year
        and not candidate.follows(cues.AT_CUE)
        and (value.hour == 20 or candidate.mentions(cues.PAST_TENSE_WORD))
    ):
        return False
    if _has_schedule_evidence(candidate) or (candidate.follows(cues.UNTIL_CUE) and is_spoken and not is_year):
        return True
    weak_evidence = (
        is_spoken and value.hour <= 12 and not candidate.prefix.lower().rstrip().endswith("by"),
        value.minute in _QUARTER_HOUR_MINUTES,
        candidate.mentions(cues.EVENT_VERB) or candidate.follows(cues.UNTIL_CUE),
        is_spoken and candidate.mentions(cues.SCHEDULE_WORD),
    )
    return sum(weak_evidence) >= 2


def _is_offset_time(candidate: TimeCandidate, *, has_marker: bool) -> bool:
    """Return whether the match is an offset from an hour.

    `ten to six` can also be a range or odds, `a quarter to one` a fraction, and `5 after 6 pm` a count and a time.
    """
    match = candidate.match
    direction = (match["direction"] or "").lower()
    is_fraction = bool(re.search("quarter|half", match["offset"], re.IGNORECASE))
    if not has_marker and (not candidate.precedes(cues.PHRASE_END) or candidate.mentions(cues.QUANTITY_WORD)):
        return False
    if direction == "past":
        return True
    if direction in ("after", "before") and not is_fraction:
        # `20 minutes before 6 pm` is relative to another event.
        return direction == "after" and not match["minutes"] and candidate.follows(cues.AT_CUE)
    if match["meridiem"] and not match["minutes"] and direction and parse_number(match["base"]) == 12:
        return False  # the meridiem of `quarter to twelve pm` may qualify either 12:00 or 11:45
    if is_fraction:
        is_scheduled = candidate.follows(cues.LINKING_WORD) and candidate.mentions(cues.SCHEDULE_WORD)
        return bool(match["meridiem"] or match["oclock"]) or candidate.is_in_time_position or is_scheduled
    if match["minutes"]:
        return has_marker or candidate.has_cue or candidate.follows(cues.PROPOSAL_CUE)
    has_evidence = has_marker or _has_schedule_evidence(candidate) or candidate.mentions(cues.EVENT_VERB)
    return has_evidence and candidate.follows(cues.STRONG_CUE)


def classify_final_period(candidate: TimeCandidate, suffix: str) -> bool | None:
    """Return whether the final period of `a.m.` or `p.m.` before `suffix` ends the sentence, or None if ambiguous."""
    if re.match(r"""["”'’)]*[ \t]*(?:\n|$)""", suffix):
        return True
    if not re.match(r"""["”'’)]*\s+[A-Z]""", suffix):
        return False
    suffix = suffix.lstrip("\"”'’)")
    if cues.TIME_QUALIFIER.match(suffix):
        return False
    if candidate.follows(_INTRODUCTORY_PHRASE) and re.match(r"\s+I\b", suffix):  # `At 9 a.m. I leave`
        return False
    if candidate.follows(cues.DETERMINER):  # `the 6 p.m. Boston flight`, but `take the 6 p.m. It is faster`
        return bool(cues.SENTENCE_OPENER.fullmatch(re.split(r"\b(?<=\w)", suffix)[0]))
    return True if cues.SENTENCE_OPENER.match(suffix) else None
