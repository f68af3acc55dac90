"""The ranking of misrecognized names, and each vendor's format and limits."""

import json

import pytest

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.models.serving.keyterm_formats import KEYTERM_FORMATS, estimate_token_count, format_aws_phrase
from rehear.models.serving.keyterms import count_name_errors

NAMES = ["Rosepine", "Lerwick", "York", "New York", "Tarrastow"]


def count_errors(*pairs):
    turns = tuple(Turn(asr={"asr": (Hypothesis(text),)}, user=reference) for text, reference in pairs)
    return count_name_errors([Dialogue("a", turns)], NAMES)


def test_references_rank_names_by_errors_and_then_error_rate():
    counts = count_errors(
        ("to the wick", "to Lerwick"),
        ("to LERWICK.", "to Lerwick"),
        ("to a store", "to tarrastow"),
        ("new work and new fork", "New York and New York's"),
        ("to rose pine", "to rose pine"),
    )
    assert counts.rank_names() == ["New York", "Tarrastow", "Lerwick"]


def test_repair_stands_in_for_missing_references_and_ignores_case_changes():
    counts = count_errors(("a train to rose pine", None), ("a train to lerwick", None), ("to rose pine", ""))
    assert (dict(counts.errors), counts.repaired_turn_count, counts.reference_turn_count) == ({"Rosepine": 1}, 2, 1)


def test_errors_are_counted_for_the_selected_recogniser():
    turn = Turn(asr={"a": (Hypothesis("york"),), "b": (Hypothesis("fork"),)}, user="york")
    rankings = [count_name_errors([Dialogue("a", (turn,))], NAMES, name).rank_names() for name in (None, "b")]
    assert rankings == [[], ["York"]]


@pytest.mark.parametrize(
    ("vendor", "expected"),
    [
        ("deepgram", {"keyterm": ["New York", "BBC"]}),
        ("deepgram-keywords", {"keywords": ["New York", "BBC"]}),
        ("assemblyai", {"keyterms_prompt": ["New York", "BBC"]}),
        ("assemblyai-streaming", {"keyterms_prompt": ["New York", "BBC"]}),
        ("google", {"phrases": [{"value": "New York"}, {"value": "BBC"}]}),
        ("azure", {"phrases": ["New York", "BBC"]}),
        ("whisper", "New York, BBC\n"),
        ("aws", "Phrase\tSoundsLike\tIPA\tDisplayAs\nNew-York\t\t\tNew York\nB.B.C.\t\t\tBBC\n"),
    ],
)
def test_terms_are_serialized_in_the_vendor_format(vendor, expected):
    text = KEYTERM_FORMATS[vendor].serialize_terms(["New York", "BBC"])
    assert (text if isinstance(expected, str) else json.loads(text)) == expected


@pytest.mark.parametrize(
    ("vendor", "name", "expected_count"),
    [
        ("deepgram", "ab", 100),
        ("deepgram", "a" * 18, 50),
        ("deepgram-keywords", "a" * 18, 100),
        ("assemblyai", "a b", 500),
        ("assemblyai", "a b c d e f g", 0),
        ("assemblyai-streaming", "a" * 50, 100),
        ("assemblyai-streaming", "a" * 51, 0),
        ("whisper", "a" * 18, 22),
        ("google", "a", 5000),
        ("google", "a" * 100, 1000),
        ("google", "a" * 101, 0),
        ("aws", "a" * 48, 499),
        ("aws", "東京", 0),
        ("azure", "a", 500),
    ],
)
def test_selection_stays_within_the_vendor_limits(vendor, name, expected_count):
    assert len(KEYTERM_FORMATS[vendor].select_terms([name] * 5001).terms) == expected_count


def test_token_estimate_counts_each_byte_that_is_not_a_lower_case_letter():
    assert [estimate_token_count(term) for term in ("Rosepine", "AB 12", "東京")] == [6, 5, 7]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("VX02Q", "V.X.-zero-two-Q."),
        ("ABCs", "A.B.C.-s"),
        ("DynamoDB", "Dynamo-D.B."),
        ("St. John's - Café", "St-John's-Cafe"),
        ("AT&T", "A.T.-and-T."),
        ("U.S. Bank", "U.S.-Bank"),
        ("LERWICK", "LERWICK"),
        ("Tromsø", "Tromso"),
    ],
)
def test_aws_phrase_uses_the_english_character_set(name, expected):
    assert format_aws_phrase(name) == expected
