from datetime import time
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.models import TimeStyle, find_times, parse_time, rewrite_time, rewrite_times
from rehear.models.text.numbers import number_to_words
from support.stubs import make_stub_pipeline

DSTC11, MULTIWOZ = TimeStyle.like(["0:04 am", "3:15 pm"]), TimeStyle.like(["00:04", "15:15"])
ALL_TIMES = [time(hour, minute) for hour in range(24) for minute in range(60)]


def test_parse_time_matches_shared_cases(corpus_directory):
    rows = [line.split("\t") for line in (corpus_directory / "../cases/times.tsv").read_text().splitlines()[1:]]
    assert len(rows) > 30
    for text, expected in rows:
        assert parse_time(text) == (time.fromisoformat(expected) if expected else None), text


def generate_spoken_forms(value):
    hour, meridiem = number_to_words(value.hour % 12 or 12), "p m" if value.hour >= 12 else "a m"
    minute = (
        ""
        if not value.minute
        else f"oh {number_to_words(value.minute)}"
        if value.minute < 10
        else number_to_words(value.minute)
    )
    yield f"{hour} {minute} {meridiem}"
    yield f"{hour} {minute.replace('oh', 'o').replace('ty ', 'ty-')} {meridiem.upper().replace(' ', '.')}."
    yield f"{value.hour % 12 or 12}{value.minute:02}{meridiem.replace(' ', '')}"
    period = "in the morning" if value.hour < 12 else "in the afternoon" if value.hour < 18 else "in the evening"
    yield f"{hour} {minute or 'oclock'} {period}"
    if not 10 <= value.hour <= 12:  # `ten oh one` does not determine am or pm
        yield f"{'zero ' if value.hour < 10 else ''}{number_to_words(value.hour)} {minute or 'hundred hours'}"
    if value.minute:
        next_hour = (value.hour + 1) % 24
        yield f"{number_to_words(value.minute)} minutes past {hour} {meridiem}"
        meridiem = "pm" if next_hour >= 12 else "am"
        yield f"{number_to_words(60 - value.minute)} minutes to {number_to_words(next_hour % 12 or 12)} {meridiem}"


def test_every_minute_round_trips_through_written_and_spoken_forms():
    styles = [DSTC11, MULTIWOZ, TimeStyle.like(["12:04AM"]), TimeStyle.like(["3.08 p.m."])]
    for value in ALL_TIMES:
        assert [parse_time(style.format_time(value)) for style in styles] == [value] * 4
        for words in generate_spoken_forms(value):
            assert parse_time(words) == value, words
            assert rewrite_times(f"leave at {words} please", DSTC11) == f"leave at {DSTC11.format_time(value)} please"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("quarter to midnight", "23:45"),
        ("ten to twelve pm", "11:50"),
        ("ten to one", "12:50"),
        ("twelve thirty at night", "00:30"),
        ("nine tonight", "21:00"),
        ("12 noon", "12:00"),
        ("9. 47\u202fAM", "09:47"),
        ("at 24:00", "00:00"),
        ("twenty twenty", "20:20"),
        ("five to twelve in the morning", "11:55"),
        ("twenty to twelve in the evening", "23:40"),
        ("ten to one in the afternoon", "12:50"),
        ("ten past twelve in the morning", "00:10"),
        ("4:15 tonight", "16:15"),
        ("half eight", "08:30"),
        ("half six in the evening", "18:30"),
        ("three quarters past 4pm", "16:45"),
        ("quarter til five", "04:45"),
        ("two minutes to six thirty", "06:28"),
        ("oh five hundred", "05:00"),
        ("6:41p", "18:41"),
        ("at 4p", "16:00"),
        ("@ 9am", "09:00"),
        ("4 in the PM", "16:00"),
        ("6ish pm", "18:00"),
        ("10-ish", "10:00"),
        ("noonish", "12:00"),
        ("at about 2pm", "14:00"),
        ("5 pm sharp", "17:00"),
        ("4:10 in afternoon", "16:10"),
        ("9 in the night", "21:00"),
        ("half past two afternoon", "14:30"),
        ("in the evening at six", "18:00"),
        ("tonight at 9:15", "21:15"),
        ("Friday morning at 9", "09:00"),
        ("1 o'clock lunchtime", "13:00"),
        ("at six", "06:00"),
        ("at ten five", "10:05"),
        ("8:14:59 pm", "20:14:59"),
        ("T09:05:01", "09:05:01"),
        ("six p . m .", "18:00"),
        ("19h30", "19:30"),
        ("12 midnight", "00:00"),
    ],
)
def test_parse_time_accepts_offsets_periods_and_named_times(text, expected):
    assert parse_time(text) == time.fromisoformat(expected)


NON_TIMES = ["7", "one five", "two hours", "17:15 am", "5:3", "2 to 4", "$12.50", "9" * 999, "am", "12a", "finish"]
NON_TIMES += ["9-11 am", "6, 10 am", "half to one", "7 am in the evening", "at two hours", "two to four pm"]


@pytest.mark.parametrize("text", NON_TIMES)
def test_parse_time_rejects_non_time_text(text):
    assert parse_time(text) is None
    assert rewrite_time(text, DSTC11) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Leave by 1204am, arrive by 308 P.M. Thanks!", "Leave by 0:04 am, arrive by 3:08 pm. Thanks!"),
        ("for 2 at 7 p.m. on Friday", "for 2 at 7:00 pm on Friday"),
        ("for 2 10:30 PM.", "for 2 10:30 pm."),
        ("a table for two five pm", "a table for two 5:00 pm"),
        ("for 5 after 6 pm", "for 5 after 6:00 pm"),
        ("at ten to eleven pm", "at 10:50 pm"),
        ("at 7 am i need a taxi", "at 7:00 am i need a taxi"),
        ("tr5049 leaves at 17:15 or at noon", "tr5049 leaves at 5:15 pm or at 12:00 pm"),
        ("pick us up at 715", "pick us up at 7:15"),
        ("can you come at eight twenty", "can you come at 8:20"),
        ("set an alarm for 630", "set an alarm for 6:30"),
        ("dinner is at 7.30, isn't it", "dinner is at 7:30, isn't it"),
        ("the doors open at 715", "the doors open at 7:15"),
        ("call me around six forty five", "call me around 6:45"),
        ("I must arrive by 1930", "I must arrive by 7:30 pm"),
        ("we sail at oh five thirty", "we sail at 5:30 am"),
        ("report at 1400 hours", "report at 2:00 pm"),
        ("I finish at half five", "I finish at 5:30"),
        ("it's a quarter to nine", "it's 8:45"),
        ("the bus is at twenty to four", "the bus is at 3:40"),
        ("the 18:45 train, or 19:15", "the 6:45 pm train, or 7:15 pm"),
        ("book it for 20:00 please", "book it for 8:00 pm please"),
        ("20:00", "8:00 pm"),
        ("open from 09:00 to 17:30", "open from 9:00 am to 5:30 pm"),
        ("open 9 am-5 pm", "open 9:00 am-5:00 pm"),
        ("June 2, 11 am", "June 2, 11:00 am"),
        ("may five ten thirty am", "may five 10:30 am"),
        ("at 9 tonight", "at 9:00 pm tonight"),
        ("at 6 tomorrow morning", "at 6:00 am tomorrow morning"),
        ("at 5 p.m. this evening", "at 5:00 pm this evening"),
        ("at 6 in the evening, please", "at 6:00 pm, please"),
        ("at 9 in the morning session", "at 9:00 am in the morning session"),
        ("at the station at 740 AM", "at the station at 7:40 am"),
        ("Join at 2 p.m. New York time", "Join at 2:00 pm New York time"),
        ("Join at 2 p.m. GMT", "Join at 2:00 pm GMT"),
        ("Take the 9 a.m. Denver train", "Take the 9:00 am Denver train"),
        ("At 9 a.m. I leave", "At 9:00 am I leave"),
        ("Come at 9 a.m. May 4", "Come at 9:00 am May 4"),
        ("Come at 9 a.m. May I ask why?", "Come at 9:00 am. May I ask why?"),
        ("Come at 9 a.m. Bring a coat.", "Come at 9:00 am. Bring a coat."),
        ("Take the 9 a.m. It is faster.", "Take the 9:00 am. It is faster."),
        ("Is it at 9 a.m.?", "Is it at 9:00 am?"),
        ("by 0645 or after seventeen forty five", "by 6:45 am or after 5:45 pm"),
    ],
)
def test_rewrite_times_reformats_times_in_sentence(text, expected):
    assert rewrite_times(text, DSTC11) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I am sure. Which one am I on?",
        "take train 1204 or TR0645, train 308 in the morning",
        "call me at 555 1234, 01223 351880 or 555-1230",
        "it costs £12.50, 10.10 pounds, priced at twelve fifty.",
        "a table for 2 tonight at Midnight Diner, at 1200 Main Street",
        "ready by 2020. it takes 1:30 hours, two hours or ten to twenty minutes",
        "open 9-11 am, version 1.10.12, 12:30:45, for twenty two am",
        "April 9 11 am",
        "a table for six ten pm",
        "the bus leaves at 3 5 pm",
        "she lives at 1430",
        "the church was finished by 1820",
        "settlers arrived around 1620",
        "we will meet the target by 2030",
        "bake it at three twenty five",
        "leave it at 350",
        "flights start at 450",
        "meet me at 1120 on Oak Street",
        "call me at 911",
        "the index closed at 1215",
        "it rose by 9.15",
        "switch to 880 AM",
        "listen to ten ten a m",
        "we won 21:18",
        "on Sunday we read John 13:16",
        "the ratio is 16:10",
        "pause the film at 14:20",
        "the flight takes about 02:15",
        "the film is 02:15",
        "my time was 18:30",
        "change the oil after 1500 hours",
        "it lasts 1200 hrs",
        "he has flown 1515 hours",
        "add a quarter to one cup of milk",
        "sales rose by a quarter to 12",
        "cut it in half two times",
        "take about two in the morning",
        "odds are at ten to one",
        "from ten to eleven pm",
        "I work ten till six pm",
        "between 2 and 4 pm",
        "at 2 or 3 pm",
        "from 2:30 to 4:30 pm",
        "2 – 4 p.m.",
        "4-11 pm",
        "20 minutes before six",
        "by midnight on Friday",
        "at 2:30 tonight",
        "at 12 in the evening",
        "tonight at 07:30",
        "at quarter to twelve pm",
        "at 8:14:59 pm",
        "the 3 o'clock position",
        "We land at 5 p.m. Heathrow staff meet us.",
        "the plane is cruising at 1200",
        "the bus holds about 120",
        "we expect about 230 for dinner",
        "5 amps, 2 amazing rooms, the sixth one, 25:70",
    ],
)
@pytest.mark.parametrize("style", [DSTC11, MULTIWOZ])
def test_rewrite_times_preserves_non_time_numbers(text, style):
    assert rewrite_times(text, style) == text


@pytest.mark.parametrize("style", [DSTC11, MULTIWOZ])
def test_rewrite_omits_unknown_meridiem(style):
    assert rewrite_times("at five thirty, 11:15 or 8 o'clock", style) == "at 5:30, 11:15 or 8:00"
    assert [rewrite_time(value, style) for value in ("530", "one fifteen", "12:30")] == ["5:30", "1:15", "12:30"]


def test_rewrite_times_does_not_duplicate_final_period():
    assert rewrite_times("Come at 5pm. Thanks.", TimeStyle.like(["3:08 p.m."])) == "Come at 5:00 p.m. Thanks."


def test_rewrite_time_preserves_seconds():
    assert rewrite_time("20:14:59", DSTC11) == "20:14:59"


def test_pipeline_applies_time_style_that_changes_digits():
    conversation = make_stub_pipeline(times_like=["3:08 pm"]).start()
    assert conversation.hear("at 19:30 or quarter past six pm").transcript == "at 7:30 pm or 6:15 pm"


def test_time_style_is_inferred_from_examples():
    value = time(0, 4)
    assert (DSTC11.format_time(value), MULTIWOZ.format_time(value)) == ("0:04 am", "00:04")
    assert TimeStyle.like(["3:08 PM", "4:00 PM", "dontcare", "15:45"]).format_time(value) == "12:04 AM"
    with pytest.raises(ValueError, match="none of the examples"):
        TimeStyle.like(["soon"])


TOKENS = ["at", "for", "to", "past", "twelve", "twenty", "oh", "five", "7", "30", "1204", ":", ".", "-", "a m", "pm"]
TOKENS += ["noon", " ", " ", " ", "o'clock", "hours", "İ", "٣", "half", "tonight", ","]


@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_find_times_returns_disjoint_edits_with_valid_times(text):
    edits = find_times(text, DSTC11)
    assert all(text[edit.start : edit.end] == edit.heard and parse_time(edit.text) is not None for edit in edits)
    assert all(first.end <= second.start for first, second in pairwise(edits))
