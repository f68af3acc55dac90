"""The input shapes that `hear` accepts, and how its work grows with the input."""

import json
import sys
from itertools import product
from types import MappingProxyType

import pytest

from rehear.data_contracts.errors import RehearError
from support.stubs import make_stub_pipeline

TEXT = "to rose pine"


def count_calls(function, *arguments):
    """Return the number of Python and C function calls that `function` makes."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.parametrize(
    "hypotheses",
    [
        TEXT,
        (TEXT, "to roscine"),
        {"text": TEXT, "score": -1, "language": "en"},
        [MappingProxyType({"Text": TEXT}), "to roscine"],
        [{"text": TEXT, "start": 0, "end": 2}, {"text": "to roscine", "start": 0.1, "end": 2}],
        {"whisper": TEXT, "wav2vec2": ("to roscine",), "google-speech-to-text": None},
        {"whisper": {"text": TEXT}},
        {"old_model": TEXT},
    ],
)
def test_hear_accepts_documented_shapes(hypotheses):
    assert make_stub_pipeline(recognisers={"old_model": "old_model"}).start().hear(hypotheses).transcript == TEXT


@pytest.mark.parametrize(
    "hypotheses",
    [
        0.9,
        True,
        b"\0\0",
        {TEXT},
        (TEXT, 0.9),
        [[TEXT]],
        [None],
        {1: TEXT},
        {"text": 5},
        {"whisper": 0.9},
        {"error": "timeout"},
        {"requestId": "a1", "speech": TEXT},
        {"message_type": "SessionBegins"},
        {"whisper": TEXT, "language": "en"},
        [{"text": "to", "start": 0, "end": 1}, {"text": "rose", "start": 1, "end": 2}],
        json.dumps({"status": "ok", "speech": TEXT}),
    ],
)
def test_hear_rejects_other_values_and_names_accepted_shapes(hypotheses):
    with pytest.raises(RehearError, match=r"^hear: .*a string, .*N-best list"):
        make_stub_pipeline().start().hear(hypotheses)


def assert_transcript_or_shape_error(response, is_transcript):
    try:
        transcript = make_stub_pipeline().start().hear(response).transcript
    except RehearError as error:
        assert "N-best list" in str(error)
    else:
        assert is_transcript(transcript)


@pytest.mark.parametrize(
    "response",
    [
        {"RecognitionStatus": "Success", "DisplayText": TEXT, "Offset": 1800000, "Duration": 9400000},
        {"RecognitionStatus": "Success", "DisplayText": TEXT},
        {"confidence": 0.9, "transcript": TEXT},
    ],
)
def test_hear_never_takes_response_metadata_for_a_hypothesis(response):
    assert_transcript_or_shape_error(response, TEXT.__eq__)


def test_hear_returns_transcript_or_shape_error_for_vendor_responses(corpus_directory):
    paths = sorted(corpus_directory.glob("vendors/*.json"))
    assert paths
    for path in paths:
        assert_transcript_or_shape_error(json.loads(path.read_bytes()), lambda transcript: transcript.endswith("."))


@pytest.mark.parametrize("alternative_count", [0, 2])
def test_hear_work_is_linear_in_the_number_of_times(alternative_count):
    def hear_times(time_count):
        text = "".join(f"at {index % 12 + 1}:{index % 59:02} p.m. " for index in range(time_count))
        result = make_stub_pipeline().start().hear([text, *[text.replace("at", "by")] * alternative_count])
        assert result.transcript.count(" pm") == time_count

    assert count_calls(hear_times, 200) < 4.6 * count_calls(hear_times, 50)


def test_turn_work_does_not_depend_on_the_number_of_add_names_calls():
    names = ["".join(letters).title() for letters in product("bklm", "aeiou", ("rwick", "ston", "nby"), "aeiou")]

    def count_turn_calls(batches):
        pipeline = make_stub_pipeline()
        for batch in batches:
            pipeline.add_names(batch)
        return count_calls(pipeline.start().hear, "a train to ler wicka")

    count_turn_calls([names])  # fills the caches that all pipelines share
    assert count_turn_calls([name] for name in names) < 1.2 * count_turn_calls([names])
