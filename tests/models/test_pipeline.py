"""Tests a saved model on live turns and on files, and each stage's rules with stub models."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.model_directory import PipelineConfig
from rehear.models import Pipeline
from rehear.models.decoding.ctranslate2_engine import VOCABULARY_MAP_FILE, write_vocabulary_map
from rehear.models.decoding.engine import load_engine
from rehear.models.modeling.tokenization import LosslessTokenizer
from rehear.models.pipeline.confidence import compute_confidence, fit_confidence_weights
from rehear.models.pipeline.loading import PipelineModels
from rehear.models.pipeline.name_registry import NameRegistry
from rehear.models.pipeline.turn_processor import TurnProcessor
from rehear.models.repair.context_matching import match_system_utterance
from rehear.models.scoring.metrics import compute_metrics, normalize_numbers_and_times
from rehear.models.text.edits import apply_edits, compute_edits
from rehear.models.text.normalization import split_words
from support.factories import add_states, make_restaurant_dialogues
from support.imports import list_imported_modules
from support.stubs import make_stub_pipeline

TEST_DIALOGUES = add_states(make_restaurant_dialogues(12, "test"))


@pytest.fixture(scope="module")
def pipeline(model_directory):
    return Pipeline.load(model_directory, threads=1)


def process_live(pipeline, dialogue):
    conversation = pipeline.start()
    return [conversation.hear([h.text for h in t.hypotheses], system=t.system) for t in dialogue.turns]


def test_pipeline_predicts_transcript_acts_and_state(pipeline):
    assert compute_metrics(TEST_DIALOGUES, pipeline.predict(TEST_DIALOGUES)) == {
        "wer": 0,
        "ser": 0,
        "act_accuracy": 100,
        "slot_f1": 100,
        "frame_accuracy": 100,
        "jga": 100,
        "slot_error_rate": 0,
    }
    result = pipeline.start().hear(["Tie food.", "Thai food.", "Tie food uh."], system="What food?")
    assert (result.transcript, result.acts, result.state) == ("Thai food.", "inform(food=thai)", {"venue-food": "thai"})
    assert [(r.stage, r.heard, r.text) for r in result.repairs] == [("corrector", "Tie", "Thai")]
    assert 0.5 < result.confidence <= 1


@pytest.mark.parametrize("search", [SearchConfig(), SearchConfig("beam", 4, consensus=True)])
def test_batched_and_concurrent_live_results_are_equal(pipeline, search):
    config = pipeline.processor.config.model_copy(update={"search": search, "tracker_beams": search.width})
    pipeline = Pipeline(TurnProcessor(config, pipeline.processor.models), pipeline.names)
    with ThreadPoolExecutor(4) as pool:
        live = [result for results in pool.map(partial(process_live, pipeline), TEST_DIALOGUES) for result in results]
    batched = [result for _, results in pipeline.iterate_results(TEST_DIALOGUES) for result in results]
    assert [(r.transcript, r.acts, r.state) for r in live] == [(r.transcript, r.acts, r.state) for r in batched]
    assert [r.confidence for r in live] == pytest.approx([r.confidence for r in batched], abs=0.01)


def test_predictions_ignore_annotations_and_later_turns(pipeline):
    unannotated = [d.with_turns(Turn(t.system, t.asr) for t in d.turns[:2]) for d in TEST_DIALOGUES]
    assert [d.turns for d in pipeline.predict(unannotated)] == [d.turns[:2] for d in pipeline.predict(TEST_DIALOGUES)]


def test_resume_restores_dialogue_without_uncommitted_turns(pipeline):
    conversation = pipeline.start(names=["Zyxworth"])
    conversation.hear("creek food", system="what food?")
    saved = conversation.to_json()
    conversation.hear("tie food", system="what food?", commit=False).state.clear()
    assert conversation.to_json() == saved
    resumed = pipeline.resume(saved)
    assert resumed.to_json() == saved
    assert resumed.hear("thank ewe") == conversation.hear("thank ewe")
    assert resumed.state == {"venue-food": "greek"}
    resumed.state = {"venue-food": "korean", "account": "7"}
    assert resumed.hear("thank you", "it is on mill road").state == {"venue-food": "korean", "account": "7"}
    for malformed in ("{", "[]", saved.replace('"format_version": 1', '"format_version": 2')):
        with pytest.raises(RehearError, match="saved dialogue"):
            pipeline.resume(malformed)


@pytest.mark.parametrize("hypothesis", ["", "  ", [], None, {"live": []}, "…"])
def test_empty_input_leaves_state_unchanged(pipeline, hypothesis):
    result = pipeline.start({"venue-food": "thai"}).hear(hypothesis)
    assert (split_words(result.transcript), result.state, result.repairs) == ([], {"venue-food": "thai"}, ())


@pytest.mark.parametrize(
    "hypothesis", ["東京まで", "Łódź café", "спасибо", "<unk> </s> {x} 50%", "food " * 5000, "\ud83d"]
)
def test_unusual_text_is_preserved_unless_invalid_unicode(pipeline, hypothesis):
    if hypothesis == "\ud83d":
        with pytest.raises(RehearError, match="hear: "):
            pipeline.start().hear(hypothesis)
    else:
        assert pipeline.start().hear(hypothesis).transcript == hypothesis


def test_hear_rejects_oversized_input(pipeline):
    with pytest.raises(RehearError, match="length 100,001 exceeds the limit of 100,000"):
        pipeline.start().hear("a" * 100_001)


def test_model_directory_is_relocatable_and_needs_no_pickle_or_torch(model_directory, tmp_path):
    directory = shutil.copytree(model_directory, tmp_path / "moved", symlinks=True)
    files = [file for file in directory.rglob("*") if not file.is_dir()]
    assert {file.suffix for file in files} == {".json", ".md", ".safetensors", ".txt", ".bin"}
    assert not any(
        file.is_symlink() or file.read_bytes().startswith((b"\x80", b"PK"))
        for file in files
        if file.suffix != ".safetensors"
    )
    assert "Full pipeline | 0.00" in (directory / "README.md").read_text()
    code = (
        f"from rehear.models import Pipeline\nassert Pipeline.load({str(directory)!r}).start().hear('thai food').state"
    )
    heavy_modules = {"torch", "prefect", "scrapy", "transformers", "huggingface_hub", "pyarrow"}
    assert not list_imported_modules(code) & heavy_modules


def test_saved_weights_load_in_unmodified_transformers(model_directory):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(model_directory / "tracker")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_directory / "tracker")
    prompt = tokenizer(" | system: what food? user: thai food" + tokenizer.eos_token, return_tensors="pt")
    assert (
        tokenizer.decode(model.generate(**prompt, max_new_tokens=20)[0], skip_special_tokens=True)
        == " venue food: thai"
    )


def test_vocabulary_map_excludes_tokens_of_other_prompts_in_batch(model_directory, tmp_path):
    directory = shutil.copytree(model_directory / "corrector", tmp_path / "corrector")
    tokenizer = LosslessTokenizer.load(directory)
    misrecognized, correct = (
        tokenizer.add_special_tokens(tokenizer.encode(f"what food? # {food} food")) for food in ("tie", "thai")
    )
    write_vocabulary_map([tokenizer.end_id], tokenizer.spec.vocabulary, directory / "int8" / VOCABULARY_MAP_FILE)
    first_output, second_output = load_engine(directory, directory / "int8").generate(
        [misrecognized, correct], SearchConfig(), 20, tokenizer.end_id
    )
    assert len(misrecognized) == len(correct)
    assert set(first_output.tokens) <= set(misrecognized)
    assert tokenizer.decode(second_output.tokens).startswith("thai food")


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("pipeline.json", None, "not a model directory"),
        ("pipeline.json", json.dumps({"format_version": 3}), "unsupported format version 3, expected 2"),
        ("tracker/tokenizer.json", "{", "missing or corrupt"),
        ("corrector/int8/model.bin", "", "missing or corrupt"),
    ],
)
def test_load_rejects_corrupt_model_directory(model_directory, tmp_path, file_name, content, message):
    path = shutil.copytree(model_directory, tmp_path / "model") / file_name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(RehearError, match=message):
        Pipeline.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("hypothesis", "correction", "expected"),
    [
        ("Well, I need a Tray, OK?", "well i need a train ok", "Well, I need a Train, OK?"),
        ("Eye need for seats.", "i need 4 seats", "I need 4 seats."),
        ("Need a post code, please!", "i need a postcode please", "I need a postcode, please!"),
        ("Um, book it, uh, now.", "book it now", "Book it, now."),
        ("At 630 a.m. on Monday.", "at 6:30 am on monday", "At 6:30 am on Monday."),
        ("Leave at 6.55 km.", "leave at 6:55 pm", "Leave at 6:55 pm."),
    ],
)
def test_corrections_preserve_case_and_punctuation(hypothesis, correction, expected):
    assert make_stub_pipeline(correction).start().hear(hypothesis).transcript == expected


SENTENCES = st.lists(st.sampled_from(["a", "I", "Be", "see,", "d.", "“e”", "f?", "p.m.", "7", "..."]), max_size=6).map(
    " ".join
)


@given(SENTENCES, SENTENCES)
def test_computed_edits_reproduce_corrector_words(hypothesis, correction):
    edits = [edit for group in compute_edits(hypothesis, correction, 1) for edit in group]
    assert split_words(apply_edits(hypothesis, edits)) == split_words(correction)


@pytest.mark.parametrize(
    ("hypothesis", "prediction"),
    [
        ("X946PT78", "x946pt79"),
        ("555-0142", "555-0124"),
        ("five five oh one four", "five five oh one for"),
        ("01223 329 432", "01223 329 423"),
        ("jo@example.org", "joe@example.org"),
        ("jo at example dot org", "joe at example dot org"),
        ("[REDACTED]", "redirected"),
        ("<PHONE NUMBER>", "<phone>"),
        ("****", "stars"),
        ("C B two one", "see be two one"),
        ("something", "ab123"),
    ],
)
def test_protected_span_changes_only_with_supporting_hypothesis(hypothesis, prediction):
    pipeline = make_stub_pipeline(f"train is {prediction} thanks")
    assert pipeline.start().hear(f"tray is {hypothesis} thanks").transcript == f"train is {hypothesis} thanks"
    supported = pipeline.start().hear([f"tray is {hypothesis} thanks", f"tray is {prediction} thanks"])
    assert split_words(supported.transcript) == split_words(f"train is {prediction} thanks")


def test_time_edit_requires_supporting_hypothesis():
    pipeline = make_stub_pipeline("by 11:18 am")
    for alternative, expected in (("by eleven eighteen a m", "by 11:18 am"), ("by eleven a m", "by 11.8 am")):
        assert pipeline.start().hear(["by 11.8 am", alternative]).transcript == expected


def test_matched_name_uses_listed_spelling_and_overrides_corrector():
    pipeline = make_stub_pipeline(
        "a train to cambridge", state={"to": "mcbrayde"}, listed_names=["McBrayde"], name_slots={"to": ["town"]}
    )
    result = pipeline.start().hear("A tray to mac braid.")
    assert (result.transcript, result.state) == ("A train to McBrayde.", {"to": "McBrayde"})


def test_slot_stage_repairs_name_recognized_as_common_words():
    config = {"name_slots": {"to": ["town"]}, "time_slots": ["at"], "lower_case_values": True, "names_in_slots": 0.2}
    pipeline = make_stub_pipeline(
        state={"to": "leave river", "at": "308 p m"}, listed_names=["Leaf River", "Uvalde"], **config
    )
    result = pipeline.start().hear("To leave river at 308 p m.")
    assert (result.transcript, result.state) == ("To Leaf River at 3:08 pm.", {"to": "leaf river", "at": "3:08 pm"})


@pytest.mark.parametrize(
    ("system_utterances", "name"),
    [
        (["Trains to Hunnewell leave hourly."], "Hunnewell"),
        (["Hanwell, yes.", "Or Hunnewell?"], "Hanwell"),
        (["From Hunnicutt, yes."], "Hanwell"),
        (["Trains to Uvalde leave hourly."], "Hanwell"),
    ],
)
def test_system_utterance_repairs_name_in_state(system_utterances, name):
    models = PipelineModels(tracker=lambda dialogues, beam_size: [(dict(state), 0.0) for state, _ in dialogues])
    config = PipelineConfig(name_slots={"to": ["town"], "from": ["town"]}, names_from_system=0.7)
    conversation = Pipeline(TurnProcessor(config, models), NameRegistry(None)).start(
        {"to": "Hanwell", "from": "Hunnicutt"}
    )
    results = [conversation.hear("fine", utterance) for utterance in system_utterances]
    assert conversation.state == {"to": name, "from": "Hunnicutt"}
    assert [(r.stage, r.text) for r in results[-1].repairs] == ([("system", name)] if name != "Hanwell" else [])


def test_system_utterance_matches_only_closest_name():
    names = ["hunnewel", "hanwell"]
    assert [bool(match_system_utterance(name, "to hunnewell", names, ())) for name in names] == [True, False]


def test_names_from_text_input_or_system_are_not_repaired():
    pipeline = make_stub_pipeline(
        "a tray", state={"to": "uvaldee"}, listed_names=["Uvalde"], name_slots={"to": ["town"]}
    )
    assert pipeline.start().hear("to uvaldee").state == {"to": "Uvalde"}
    assert pipeline.start().hear("yes", system="To Uvaldee?").state == {"to": "Uvaldee"}
    result = pipeline.start().hear({"typed": "to uvaldee at six thirty p m"})
    assert (result.transcript, result.state) == ("to uvaldee at six thirty p m", {"to": "uvaldee"})


@pytest.mark.parametrize(
    ("text", "predicted_value", "name"),
    [
        ("to St. Jacob, please", "st jacob", "St. Jacob"),
        ("to fuquay-varina (if you can)", "fuquay-varina", "fuquay-varina"),
        ("the grand ridge train", "grand", "Grand Ridge"),
        ("to grand ridge", "grand ridge", "Grand Ridge"),
    ],
)
def test_verbatim_name_is_copied_completely(text, predicted_value, name):
    listed_names = ["Saint Jacob", "Grand Ridge"]
    pipeline = make_stub_pipeline(state={"to": predicted_value}, listed_names=listed_names, name_slots={"to": ["town"]})
    assert pipeline.start().hear({"typed": text}).state == {"to": name}
    assert pipeline.start().hear("yes", system=text).state == {"to": name}


def test_add_names_applies_to_pipeline_or_single_dialogue():
    pipeline = make_stub_pipeline(listed_names=["Uvalde"], names_in_text=None)
    with_names, without_names = pipeline.start(names=["Naturita"]), pipeline.start()
    hypothesis = "from naturitta to kinnelonn or uvaldee"
    assert with_names.hear(hypothesis).transcript == "from Naturita to kinnelonn or uvaldee"
    pipeline.add_names(["Kinnelon"])
    assert without_names.hear(hypothesis).transcript == "from naturitta to Kinnelon or uvaldee"
    with pytest.raises(TypeError):
        pipeline.add_names("Kinnelon")


def test_confidence_is_calibrated():
    confident, uncertain = [-0.05, 0, 0, 0, 2, 0, 0, 0], [-1.5, 0, 0, 0, 2, 0, 0, 0]
    weights = fit_confidence_weights(
        [confident] * 200 + [uncertain] * 200, [True] * 140 + [False] * 60 + [True] * 80 + [False] * 120
    )
    assert (compute_confidence(weights, confident), compute_confidence(weights, uncertain)) == pytest.approx(
        (0.7, 0.4), abs=0.01
    )
    assert fit_confidence_weights([confident], [True]) is None


def test_number_and_time_normalization_removes_only_formatting():
    assert (
        normalize_numbers_and_times("Twenty-two seats at six thirty p m.")
        == normalize_numbers_and_times("22 seats at 6.30pm")
        == "22 seats at 6:30 pm"
    )
    assert normalize_numbers_and_times("for seats") != normalize_numbers_and_times("4 seats")
