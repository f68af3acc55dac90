"""A grammar of times of day, in spoken English and in the formats that recognisers output."""

import re
from dataclasses import dataclass
from datetime import time

from .numbers import NUMBER_WORD_VALUES, TEENS, TENS, UNITS


def _build_alternation(words: tuple[str, ...]) -> str:
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_GAP = r"[\s-]{1,3}"
_END = r"(?![a-z])"
_OH = r"(?:oh|o|zero)"
_UNIT = _build_alternation(UNITS[1:]) + _END
_TWO_DIGITS = rf"(?:{_build_alternation(TEENS)}{_END}|{_build_alternation(TENS[:4])}(?:[\s-]?{_UNIT}|{_END}))"
_HOUR = rf"(?:[0-9]{{1,2}}(?![0-9])|{_OH}{_GAP}(?:{_UNIT}|{_OH}{_END})|{_TWO_DIGITS}|{_UNIT}|zero{_END})"
_MINUTE = rf"(?:[0-9]{{2}}(?![0-9])|{_OH}{_GAP}(?:{_UNIT}|[0-9](?![0-9])|{_OH}{_END})|{_TWO_DIGITS}|hundred{_END})"
_NAMED = rf"(?:noon|mid[\s-]?day|mid[\s-]?night){_END}"
_DAY_PART = r"(?:morning|afternoon|evening|night)"
DAY_PATTERN = r"(?:today|tomorrow|yesterday|(?:mon|tues|wednes|thurs|fri|satur|sun)days?)"
# A period with a day reference carries more than the meridiem, so it is not part of the text that is replaced.
_DATED_PERIOD = rf"(?:(?:this|that|last|every|(?:on\s+)?{DAY_PATTERN})\s+{_DAY_PART}|tonight|(?:at\s+)?lunch\s?time)"
_UNDATED_PERIOD = rf"(?:in\s+(?:the\s+)?{_DAY_PART}|in\s+the\s+[ap]\.?\s?m|at\s+night)"

# The match includes the final period of `a.m.`, but not of `am.` or `p m.`, where it ends the sentence.
TIME_PATTERN = rf"""
    (?:
        (?:a\s+(?=quarter))?
        (?P<offset>three{_GAP}quarters|quarter|half|[0-9]{{1,2}}|{_TWO_DIGITS}|{_UNIT})
        (?P<minutes>\s+min(?:ute)?s?)? {_GAP}
        (?: (?P<direction>past|after|to|['’]?till?|until|before) {_GAP} | (?<=\bhalf[\s-]) )
        (?P<base>{_NAMED}|{_HOUR})
        (?(minutes) (?: (?::|{_GAP}) (?P<base_minute>{_MINUTE}) )? )
      | (?P<named>{_NAMED})
      | (?P<digits>[0-9]{{3,4}})(?![0-9])
      | (?P<hour>{_HOUR})
        (?: (?P<gap>\s?[:.]\s?|h|,?{_GAP}) (?:(?P<minute>{_MINUTE})|(?P<unit>{_UNIT})) )?
        (?: (?<=:[0-9]{{2}}) : (?P<second>[0-5][0-9]) )?
    )
    (?P<oclock>\s*o['’\s]?\s?clock{_END})?
    (?P<hours>\s*(?:hours|hrs?|h){_END})?
    (?: [\s-]{{0,2}} (?P<meridiem>[ap]) (?:\s?\.\s?m\b\.?|[\s-]?m\b|y?\se?m\b|(?<=:[0-9]{{2}}[ap])\b) )?
    (?: \s+ (?: (?P<period>{_UNDATED_PERIOD}|{_NAMED}) | (?P<dated_period>{_DATED_PERIOD}) ) {_END} )?
"""
TIME_PATTERN_FLAGS = re.VERBOSE | re.IGNORECASE
_ANY_PERIOD = rf"(?:{_UNDATED_PERIOD}|{_DATED_PERIOD}|{_DAY_PART})"
_ADVERB = r"(?:around|about|approximately|roughly|exactly|precisely)"
_FULL_EXPRESSION = re.compile(
    rf"""
    (?: (?P<leading_period>{_ANY_PERIOD}) ,?\s )?
    (?: (?P<at>at\s|@\s?) | (?:by|after|before)\s | t(?=[0-9]{{2}}:) )? (?:{_ADVERB}\s)?
    {TIME_PATTERN}
    (?: (?(at)(?<=[0-9])(?P<short_meridiem>[ap])|(?!)) | \s(?P<trailing_period>{_DAY_PART}) )?
    (?: \s (?:{_ADVERB}|sharp|or\sso|on\sthe\sdot) )?
    """,
    TIME_PATTERN_FLAGS,
)
_APPROXIMATION_SUFFIX = re.compile(r"[\s-]?ish\b", re.IGNORECASE)
_MAX_EXPRESSION_CHARACTERS = 80
_HALF_DAY_MINUTES = 12 * 60
_FRACTION_MINUTES = {"quarter": 15, "half": 30, "quarters": 45}
# The hours that each period can denote. The first keyword that occurs in the period applies.
_PERIOD_HOURS = {
    "morning": range(12),
    "afternoon": range(12, 22),
    "evening": (*range(15, 24), 0),
    "tonight": (*range(16, 24), *range(4)),
    "night": (*range(17, 24), *range(5)),
    "lunch": range(11, 15),
    "noon": (12,),
    "day": (12,),
}


@dataclass(frozen=True)
class ParsedTime:
    time: time
    has_meridiem: bool
    """Whether the expression determines am or pm: True for `17:30` and `05:30`, False for `5:30`."""


def parse_time(text: str) -> time | None:
    """Parse a time of day in spoken or written English.

    Args:
        text: One complete time expression, such as `quarter past six in the evening` or `1204am`.

    Returns:
        The time, or None if `text` is not a time expression. Without am or pm, the hour is returned unchanged.
    """
    parsed_time = parse_time_expression(text)
    return parsed_time.time if parsed_time else None


def parse_time_expression(text: str) -> ParsedTime | None:
    if len(text) > _MAX_EXPRESSION_CHARACTERS:
        return None
    text, suffix_count = _APPROXIMATION_SUFFIX.subn("", " ".join(text.split()).strip(' .,;!?"'))
    match = _FULL_EXPRESSION.fullmatch(text)
    return parse_time_match(match, is_marked=bool(suffix_count or match["at"])) if match else None


def parse_time_match(match: re.Match[str], *, is_marked: bool = False) -> ParsedTime | None:
    """Convert a match of `TIME_PATTERN`, or return None if its groups do not form a valid time.

    `is_marked` states that the text around the match identifies a time, which makes a single number an hour.
    """
    groups = {name: (text or "").lower() for name, text in match.groupdict().items()}
    hour_text = groups["base"] or groups["named"] or groups["hour"] or groups["digits"][:-2]
    is_named = bool(re.fullmatch(_NAMED, hour_text))
    hour = 12 if is_named else parse_number(hour_text)
    minute = parse_number(groups["minute"] or groups["unit"] or groups["base_minute"] or groups["digits"][-2:])
    meridiem = groups["meridiem"] or groups.get("short_meridiem", "")
    period = next((text for name, text in groups.items() if name.endswith("period") and text), "")
    if spelled_meridiem := re.fullmatch(r"in\s+the\s+([ap])\.?\s?m", period):
        meridiem, period = meridiem or spelled_meridiem[1], ""
    if is_named or re.fullmatch(_NAMED, period):
        if hour != 12:
            return None
        meridiem = meridiem or ("a" if "night" in (hour_text if is_named else period) else "p")
        period = period if groups["dated_period"] and not groups["offset"] and "night" not in hour_text else ""
    has_marker = meridiem or period or groups["oclock"] or (is_marked and not groups["hours"])
    # Reject a single number, `one five` and `two hours`.
    if groups["hour"] and not (groups["minute"] or has_marker or (groups["unit"] and not hour)):
        return None
    if minute > 59 or hour > 24 or (hour == 24 and minute) or (meridiem == "a" and hour > 12):
        return None
    # `9-11 am` is a range, and `6, 10 am` is a number followed by a time.
    is_hour_pair = has_marker and groups["minute"] and 10 <= minute <= 12
    if is_hour_pair and ("," in groups["gap"] or ("-" in groups["gap"] and hour_text.isdigit())):
        return None
    offset = _parse_offset(groups, hour)
    if offset is None:
        return None

    is_military = groups["hours"] and (groups["digits"] or groups["minute"] == "hundred")
    has_meridiem = bool(meridiem or is_military or hour > 12 or re.match(r"0|oh?\b|zero", hour_text))
    if meridiem:
        hour = hour % 12 + 12 * (meridiem == "p")
    total_minutes = 60 * hour + minute + offset
    if period:
        # The period qualifies the result, not the base hour: `ten to twelve in the morning` is 11:50.
        candidates = [total_minutes] if meridiem or hour > 12 else [total_minutes, total_minutes + _HALF_DAY_MINUTES]
        period_hours = next(hours for keyword, hours in _PERIOD_HOURS.items() if keyword in period)
        candidates = [minutes for minutes in candidates if minutes // 60 % 24 in period_hours]
        if not candidates:
            return None
        total_minutes, has_meridiem = candidates[0], True
    elif not has_meridiem and total_minutes < 60:
        total_minutes += _HALF_DAY_MINUTES  # ten to one is 12:50
    hour, minute = divmod(total_minutes % (24 * 60), 60)
    return ParsedTime(time(hour, minute, int(groups["second"] or 0)), has_meridiem)


def _parse_offset(groups: dict[str, str], hour: int) -> int | None:
    """Return the signed minutes of `ten past` or `quarter to`, 0 without an offset, or None if it is invalid."""
    text = groups["offset"]
    if not text:
        return 0
    offset = _FRACTION_MINUTES.get(re.split(_GAP, text)[-1]) or parse_number(text)
    if not 0 < offset < 60:
        return None
    if groups["direction"] in ("past", "after"):
        return offset
    if not groups["direction"]:
        return offset if 1 <= hour <= 12 else None  # half seven is 7:30
    # `2 to 4` is a range, and `half to one` a quantity.
    is_range = not groups["minutes"] and (text == "half" or offset % 5 or offset > 25 or hour > 12)
    return None if is_range else -offset


def parse_number(text: str) -> int:
    """Sum the numbers in `text`. `oh` and `hundred` count as 0: `oh five` is 5, and `nine hundred` has minute 0."""
    tokens = re.findall(rf"[0-9]+|{_build_alternation(tuple(NUMBER_WORD_VALUES))}", text.lower())
    return sum(int(token) if token.isdigit() else NUMBER_WORD_VALUES[token] for token in tokens)
