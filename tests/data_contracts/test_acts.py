import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.acts import Act, Slot, format_acts, parse_acts
from rehear.models.modeling.act_serialization import delinearize_acts, linearize_acts


@pytest.mark.parametrize(
    ("text", "expected_acts"),
    [
        ("ack()|reqalts(food=thai)", [Act("ack"), Act("reqalts", (Slot("food", "=", "thai"),))]),
        ("inform(=dontcare)", [Act("inform", (Slot("", "=", "dontcare"),))]),
        ("request(addr, phone)", [Act("request", (Slot("addr"), Slot("phone")))]),
        ('deny(name!="a, (b)|c")', [Act("deny", (Slot("name", "!=", "a, (b)|c"),))]),
        (" book ( at = 5:30 pm ) | bye ", [Act("book", (Slot("at", "=", "5:30 pm"),)), Act("bye")]),
        ("", []),
    ],
)
def test_parse_acts_returns_expected_records(text, expected_acts):
    assert list(parse_acts(text)) == expected_acts


@pytest.mark.parametrize("text", ["inform(food=thai", "a()b()", "a()|", "(x)", 'a(b="c)', "food=thai", "a(" * 50_000])
def test_parse_acts_rejects_malformed_text(text):
    with pytest.raises(ValueError, match="not of the form"):
        parse_acts(text)


NAMES = st.text("ab_-:%é", min_size=1, max_size=4)
VALUES = st.text("ab ,|()=!:%2é", max_size=6).map(lambda text: " ".join(text.split()))
SLOTS = st.builds(Slot, NAMES) | st.builds(Slot, NAMES | st.just(""), st.sampled_from(["=", "!="]), VALUES)
ACT_LISTS = st.lists(
    st.builds(Act, NAMES, st.lists(SLOTS, max_size=3, unique=True).map(tuple)), max_size=3, unique=True
)


@given(ACT_LISTS)
def test_acts_round_trip_through_formatting_and_linearization(acts):
    text = format_acts(acts)
    assert list(parse_acts(text)) == acts
    assert delinearize_acts(linearize_acts(text)) == text


@given(st.text('ab ,|()=!:%27c"', max_size=20))
def test_delinearize_acts_returns_valid_notation_for_any_output(model_output):
    text = delinearize_acts(model_output)
    assert format_acts(parse_acts(text)) == text


def test_act_linearization_matches_expected_format():
    assert (
        linearize_acts('inform(food="asian oriental",task=find)|bye()')
        == "inform: food= asian oriental, task= find| bye"
    )
    assert delinearize_acts("inform: food= thai, food= thai| bye| bye") == "inform(food=thai)|bye()"
