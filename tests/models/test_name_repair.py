import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.dialogues import Hypothesis, Turn
from rehear.models import Match, NameIndex, find_names, repair_names
from rehear.models.evaluation.repair_benchmark import evaluate_name_repair, tune_name_repair
from rehear.models.repair.jiang_rules import JiangRules
from rehear.models.repair.mentions import find_mentions
from rehear.models.repair.name_table import NameTable
from rehear.models.repair.phrases import analyze_phrase
from rehear.models.repair.slot_dictionaries import build_slot_dictionaries
from rehear.models.text.phonetics import compute_spelling_key
from support.factories import make_dialogue

NAMES = ["Rosepine", "Naturita", "St. Louis", "Café München", "Avon Inn", "Phoenix", "Price", "WD-50", "東京", "Kenyon"]
INDEX = NameIndex([*NAMES, "", "—"])


@pytest.mark.parametrize(
    ("hypotheses", "expected_name"),
    [
        (["rose pine", "roscine"], "Rosepine"),
        (["roscine", "rose pine"], "Rosepine"),
        (["", "natureeta"], "Naturita"),
        ("Saint Louis.", "St. Louis"),
        (["cafe munchen"], "Café München"),
        (["feenicks"], "Phoenix"),
        (["w d fifty"], "WD-50"),
        (["東京"], "東京"),
        (["aston inn"], None),
        (["chicago", "chicago"], None),
        (["大阪"], None),
        (["", "?"], None),
        ([], None),
        (["rosepine " * 999], None),
    ],
)
def test_match_returns_expected_name_or_abstains(hypotheses, expected_name):
    match = INDEX.match(hypotheses)
    assert (match and match.name) == expected_name


def test_empty_index_returns_no_match():
    assert NameIndex([]).match(["rosepine"], context="rosepine") is None


def test_match_uses_all_hypotheses():
    index = NameIndex(["Dalford", "Galford", "Dalfort"])
    assert index.closest(["balford", "dalforb"]).name == "Dalford"
    assert index.closest(["balford", "galforb"]).name == "Galford"


def test_match_prefers_context_names_except_common_words():
    index = NameIndex(["Milford", "Melford", "Price", "Prise"])
    for name in ("Milford", "Melford"):
        assert index.match(["mulford"], context=f"Trains go to {name}, on Monday.").name == name
    assert index.closest(["pryse"], context="what price range?") == index.closest(["pryse"])


def test_match_abstains_when_hypotheses_agree_on_known_words():
    index = NameIndex(["Little Fountain", *(f"Town {i}" for i in range(20_000))])
    assert index.match(["little mountain", "little mountain"]) is None
    assert index.match(["litle fowntin", "little mountain"]).name == "Little Fountain"


def test_match_selects_spelling_variant_of_hypothesis():
    index = NameIndex(["Northlake", "North Lake"])
    assert [index.match([t]) for t in ("north lake", "northlake")] == [Match("North Lake", 1), Match("Northlake", 1)]


@given(st.lists(st.text(max_size=8), max_size=8), st.text(max_size=8))
def test_index_matches_exact_names_and_accepts_arbitrary_text(names, query_text):
    index = NameIndex(names)
    for name in names:
        if spelling := compute_spelling_key(" ".join(name.split())):
            assert compute_spelling_key(index.match([name]).name) == spelling
    assert (index.closest([query_text, query_text[1:]], query_text) or Match("", 0)).score <= 1
    assert all(
        query_text[edit.start : edit.end] == edit.heard for edit in find_names(index, query_text, [query_text[::-1]])
    )


def test_trigram_search_equals_linear_scan():
    rng = random.Random(0)
    syllables = [c + v + coda for c in "bdfklmnprstv" for v in "aeiou" for coda in ("", "n", "l", "s")]
    names = sorted({"".join(rng.choices(syllables, k=3)) for _ in range(4000)})
    table = NameTable(names, {})
    assert not table.is_exhaustive
    for name in rng.sample(names, 40):
        offset = rng.randrange(len(name))
        phrase = analyze_phrase((name[:offset] + rng.choice("abdeg") + name[offset + 1 :],))
        queries = [(phrase.phonetic, phrase.coarse)]
        _, retrieved = table.compute_similarities(queries, table.retrieve_entries(queries, 24))
        _, scanned = table.compute_similarities(queries, range(len(names)))
        assert retrieved.max() == scanned.max()


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("From natureeta to rose pine, please!", "From Naturita to Rosepine, please!"),
        ("is it near st. louys?", "is it near St. Louis?"),
        ("What is the price of a room in the canyon?", None),
        ("mail natureeta@example.org or see natureeta.example, code natureeta7 [natureeta]", None),
        ("", None),
    ],
)
def test_repair_names_replaces_only_name_spans(hypothesis, expected):
    assert repair_names(INDEX, hypothesis) == (expected or hypothesis)


def test_repair_names_preserves_stop_words_and_common_words():
    assert repair_names(INDEX, "the feenicks") == "the Phoenix"
    assert repair_names(INDEX, "the feenicks", ordinary={"feenicks"}) == "the feenicks"
    assert repair_names(INDEX, "the price of a room") == "the price of a room"


def test_jiang_rules_apply_each_of_five_rules():
    assert JiangRules(["rose"]).match("rose pine", threshold=0.5) is None  # rule ii
    assert JiangRules(["avon inn and spa"]).match("avon inn", threshold=0.5) is None  # rule iii
    rules = JiangRules(["Avon Inns", "Aston Inn"])
    assert rules.match("avon inn", threshold=0.7).name == "Avon Inns"
    assert rules.match("avon inn", "try the Aston Inn.", 0.7).name == "Aston Inn"  # rule iv
    assert rules.match("avon inn", "try the Aston Inn.", 0.99) is None  # rule v
    large_dictionary = JiangRules([*(f"avon inn{n}" for n in range(10)), "aston inn"])
    assert large_dictionary.match("avon inn", "aston inn", 0.7).name != "aston inn"  # rule i


def make_mention_dialogue(value, *hypotheses, slot="to", id="d"):
    asr = {name: (Hypothesis(f"go to {text} today"),) for name, text in zip("ab", hypotheses, strict=True)}
    return make_dialogue(Turn("where?", asr, f"go to {value} today", state={slot: value}), id=id)


def test_find_mentions_aligns_value_with_each_hypothesis():
    dialogue = make_mention_dialogue("rosepine", "Rose Pine,", "roscine")
    [mention] = find_mentions([make_dialogue(*dialogue.turns * 2)], ["to"])
    assert (mention.value, mention.hypotheses, mention.context) == ("rosepine", ("rose pine", "roscine"), "where?")


def test_slot_dictionary_includes_variants_of_its_entity_types():
    dictionary = [
        ("place", "Aliso Viejo, California"),
        ("station", "Alder (VTA)"),
        ("place", "Mc Bride"),
        ("hotel", "Avon Inn"),
    ]
    names_by_slot = build_slot_dictionaries(
        dictionary,
        [make_mention_dialogue("ely", "", ""), make_mention_dialogue("dontcare", "", "")],
        {"to": ["place", "station"]},
    )
    assert names_by_slot == {"to": ("ely", "Aliso Viejo, California", "Aliso Viejo", "McBride", "Alder")}


def test_benchmark_excludes_dev_values_from_tuning_and_counts_outcomes():
    dictionary, slots = [("place", "Naturita"), ("hotel", "Kenwood")], {"to": ["place"], "at": ["hotel"]}
    dev = [
        make_mention_dialogue("naturita", "nature eater", "natureeta"),
        make_mention_dialogue("zanwood", "zanwod", "zanwod", slot="at", id="e"),
    ]
    tuning = tune_name_repair(dictionary, [], dev, slots)
    assert (tuning["recogniser"], tuning["methods"]["NameIndex"]["slots"]) == ("b", ["to"])

    pairs = [("naturita", "naturita"), ("naturita", "natureeta"), ("naturitta", "naturitta"), ("chicago", "shicago")]
    test = [
        make_mention_dialogue(value, hypothesis, hypothesis, id=str(index))
        for index, (value, hypothesis) in enumerate(pairs)
    ]
    tuning["methods"]["NameIndex"]["threshold"] = 0.7
    results = evaluate_name_repair(dictionary, dev, test, slots, tuning)
    for records in (results["values"]["NameIndex"], results["sentences"]["outcomes"]):
        outcomes = {record["outcome"]: (record["in_dictionary"], record["count"]) for record in records}
        assert outcomes == {"correct": (True, 1), "good": (True, 1), "bad": (False, 1), "wrong": (False, 1)}
