"""Name repair within sentences, with the scorer that ships in the package. Expected values are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.readers.name_benchmarks import read_sentence_rows
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.models import NameIndex, Pipeline, find_names, repair_names
from rehear.models.repair.phrases import split_name_words
from rehear.models.text.language_detection import detect_foreign_language
from rehear.models.text.number_readings import list_spoken_forms
from support.stubs import make_stub_pipeline


def repair(sentence, *names, **options):
    return repair_names(NameIndex(names), sentence, **options)


@pytest.mark.parametrize(
    ("sentence", "name", "expected"),
    [
        ("I take atorvastaten at night", "Atorvastatin", "I take Atorvastatin at night"),
        ("renew my met formin please", "Metformin", "renew my Metformin please"),
        ("a bus to Albakerkey, today", "Albuquerque", "a bus to Albuquerque, today"),
        ("we deploy on cuberneties now", "Kubernetes", "we deploy on Kubernetes now"),
        ("Ibuprofin helps.", "ibuprofen", "Ibuprofen helps."),
        ("is Okonkwoh's office open?", "Okonkwo", "is Okonkwo's office open?"),
        ("two enchilladas, please", "Enchilada", "two Enchiladas, please"),
        ("Ein Ticket nach Tuskaloosa, bitte", "Tuscaloosa", "Ein Ticket nach Tuscaloosa, bitte"),
    ],
)
def test_misrecognized_name_is_repaired(sentence, name, expected):
    assert repair(sentence, name) == expected


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        ("She takes lorazepam daily.", "Diazepam"),
        ("He has hyperthyroidism.", "Hypothyroidism"),
        ("I want to unsubscribe.", "Subscribe"),
        ("Ask for Mr. Henderson.", "Anderson"),
        ("We drove to Knoxville.", "Nashville"),
        ("Meet me at Alder East.", "Alder West"),
        ("the investment's value", "Investments"),
        ("I get pins and needles", "pain"),
        ("That is Okonkwo's car.", "Okonkwo"),
        ("Two Chromecasts, please.", "Chromecast"),
        ("Send Ngozi a message.", "Ngozi"),
        ("Is Bellmore near here?", "Bellmore Heights"),
        ("We use Joomla! at work.", "Joomla!"),
        ("Open Zigbee 7.", "Zigbee 2"),
        ("it is spelled s m y t h e", "Smith"),
        ("a one way ticket", "A1"),
        ("gate 96 is closed", "Ninety Six"),
        ("Necesito cambiar mi reserva para mañana.", "Reserve"),
        ("Je voudrais annuler ma commande.", "Commando"),
    ],
)
def test_correct_words_are_not_changed(sentence, name):
    assert repair(sentence, name) == sentence


@pytest.mark.parametrize(
    ("sentence", "name", "expected"),
    [
        ("i have a k p m g account", "KPMG", "i have a KPMG account"),
        ("It is K.P.M.G. again", "KPMG", "It is KPMG again"),
        ("that's a d a m s, yes", "Adams", "that's Adams, yes"),
        ("it is O-K-A-F-O-R.", "Okafor", "it is Okafor."),
        ("i shop at h and m", "H&M", "i shop at H&M"),
        ("my xbox three sixty broke", "Xbox 360", "my Xbox 360 broke"),
        ("a boeing seven forty seven", "Boeing 747", "a Boeing 747"),
        ("cancel disney plus today", "Disney+", "cancel Disney+ today"),
    ],
)
def test_spoken_letters_and_numbers_are_found(sentence, name, expected):
    assert repair(sentence, name) == expected


def test_numbers_have_paired_and_cardinal_readings():
    assert [" ".join(form.split()) for form in list_spoken_forms("Room 105")] == [
        "Room one oh five",
        "Room one hundred five",
        "Room one hundred and five",
    ]
    assert list_spoken_forms("Room 15") == []


@pytest.mark.parametrize(
    ("sentence", "expected_language"),
    [("quiero cancelar mi pedido", "es"), ("wo ist mein paket", "de"), ("natureeta via rosepine", None)],
)
def test_foreign_language_is_detected(sentence, expected_language):
    assert detect_foreign_language(sentence.split()) == expected_language


def test_second_hypothesis_does_not_undo_clear_repair():
    [alone] = find_names(NameIndex(["Rosepine"]), "a train to rose pine")
    for other in ("a train to roscine", "a train to rose pine", "a train to those times"):
        [edit] = find_names(NameIndex(["Rosepine"]), "a train to rose pine", [other])
        assert edit.score >= alone.score


@pytest.mark.parametrize("evidence", [{"others": ["a train to Naturita"]}, {"context": "Was that Naturita?"}])
def test_name_in_other_hypothesis_or_system_utterance_raises_score(evidence):
    index, sentence = NameIndex(["Naturita"]), "a train to nature eater"
    [alone], [supported] = (find_names(index, sentence, threshold=0.05, **options) for options in ({}, evidence))
    assert supported.score > alone.score


@given(st.text("aisrx S.,'’&-1é", max_size=30), st.lists(st.text("aisrx .'&+1", max_size=8), max_size=4))
def test_edits_are_disjoint_spans_with_probabilities(sentence, names):
    edits = find_names(NameIndex(names), sentence, [sentence[1:]], sentence, threshold=0.001)
    offsets = [offset for edit in edits for offset in (edit.start, edit.end)]
    assert offsets == sorted(offsets)
    assert all(sentence[edit.start : edit.end] == edit.heard != "" and 0 < edit.score <= 1 for edit in edits)


def test_from_names_applies_aliases_and_kept_phrases():
    names = ["Rosepine", "Rosebowl", {"name": "Ngozi", "aliases": ["and go see"]}]
    conversation = Pipeline.from_names(names, keep=["Rose Bowl"]).start()
    assert conversation.hear("call and go see in rose pine").transcript == "call Ngozi in Rosepine"
    assert conversation.hear("the rose bowl's gate").transcript == "the rose bowl's gate"
    assert Pipeline.from_names(names).start().hear("to rose bowl").transcript == "to Rosebowl"


def test_kept_phrase_protects_slot_value():
    options = {"state": {"to": "rose pine"}, "name_slots": {"to": ["town"]}}
    pipeline = make_stub_pipeline(listed_names=["Rosepine"], **options)
    assert pipeline.start().hear("to rose pine").state == {"to": "Rosepine"}
    pipeline.names = Pipeline.from_names([], keep=["rose pine"]).names.merge_names(["Rosepine"])
    result = pipeline.start().hear("to rose pine")
    assert (result.transcript, result.state) == ("to rose pine", {"to": "rose pine"})


def test_name_below_threshold_is_suggested():
    result = make_stub_pipeline(listed_names=["Naturita"], names_in_text=1).start().hear("to natureeta")
    [suggestion] = result.suggestions
    assert (result.transcript, suggestion.heard, suggestion.text) == ("to natureeta", "natureeta", "Naturita")
    assert 0.5 < suggestion.score < 1
    assert not Pipeline.from_names(["Naturita"]).start().hear("to natureeta").suggestions


def test_remove_names_removes_listed_and_added_names_with_aliases():
    pipeline = Pipeline.from_names(["Rosepine", "Naturita"])
    pipeline.add_names([{"name": "Ngozi", "aliases": ["and go see"]}])
    conversation, sentence = pipeline.start(), "and go see from rose pine to natureeta"
    assert conversation.hear(sentence).transcript == "Ngozi from Rosepine to Naturita"
    pipeline.remove_names(["rosepine", "Ngozi", "Absent"])
    assert conversation.hear(sentence).transcript == "and go see from rose pine to Naturita"


def test_resumed_dialogue_retains_aliases():
    pipeline = Pipeline.from_names([])
    saved = pipeline.start(names=[{"name": "Ngozi", "aliases": ["and go see"]}]).to_json()
    assert pipeline.resume(saved).hear("call and go see").transcript == "call Ngozi"


def test_name_in_one_list_is_not_replaced_from_another():
    conversation = Pipeline.from_names(["Natureeta"]).start(names=["Naturita"])
    assert conversation.hear("to natureeta").transcript == "to Natureeta"


@pytest.mark.parametrize(
    "arguments", [("Rosepine",), ([7],), ([{"name": "A", "aliases": "b"}],), ([{"nme": "A"}],), (["A"], "Rose Bowl")]
)
def test_from_names_rejects_malformed_arguments(arguments):
    with pytest.raises(TypeError, match="must be"):
        Pipeline.from_names(*arguments)


@pytest.mark.slow
def test_large_list_changes_few_references(corpus_directory):
    index = NameIndex(read_name_list(corpus_directory / "names/us_cities.csv.gz", ["CITY"]))
    references = [row.reference for row in read_sentence_rows(corpus_directory / "real/earnings21-dev.jsonl.gz")[::7]]
    changed = [text for text in references if split_name_words(repair_names(index, text)) != split_name_words(text)]
    assert len(changed) <= 0.01 * len(references)
