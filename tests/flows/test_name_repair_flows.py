"""The flows that fit and benchmark name repair, and `predict` without a model."""

import json
import random
import sys

import pytest

from rehear.data_contracts.config.name_scorer import NameScorerConfig
from rehear.data_contracts.dialogues import Hypothesis, Turn
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from rehear.flows.cli import main
from rehear.flows.experiments import load_name_scorer_config, load_repair_experiment, load_request
from rehear.flows.name_scorer import name_scorer
from rehear.flows.repair import repair
from rehear.flows.train import train
from rehear.models import NameIndex, Pipeline, find_names
from rehear.models.repair.name_scorer import NameScorer
from support.factories import make_dialogue


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"call": f"call {index}"} | row) + "\n" for index, row in enumerate(rows)))


def test_predict_repairs_names_and_aliases_without_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls.csv").write_text("dialogue_id,asr\n1,call and go see in rose pine\n")
    (tmp_path / "names.csv").write_text("name,aliases\nRosepine,\nNgozi,and go see\n")
    monkeypatch.setattr(sys, "argv", ["rehear", "predict", "calls.csv", "--names", "names.csv", "--out", "out.jsonl"])
    with pytest.raises(SystemExit) as exit_info:
        main()
    [dialogue] = read_corpus([tmp_path / "out.jsonl"])
    assert (exit_info.value.code or 0, dialogue.turns[0].user) == (0, "call Ngozi in Rosepine")


def test_repair_report_compares_methods_on_available_benchmarks(prefect_server, tmp_path):
    turn = Turn("", {"a": (Hypothesis("to natureeta"),)}, "to naturita", state={"to": "naturita"})
    for split in ("train", "dev", "test"):
        write_corpus([make_dialogue(turn, id=split)], tmp_path / f"{split}.jsonl")
    (tmp_path / "names.txt").write_text("Naturita\nDiazepam\n")
    sentences = [("to Naturita", "to natureeta"), ("I take lorazepam", "I take lorazepam")]
    write_rows(tmp_path / "sentences.jsonl", [{"user": user, "asr": {"a": [text]}} for user, text in sentences])
    write_rows(tmp_path / "lookups.jsonl", [{"value": "Naturita", "asr": {"a": ["natureeta", "nature eater"]}}])
    (tmp_path / "repair.toml").write_text("""
        inherit = false
        title = "Mine"
        data = { train = "train.jsonl", dev = "dev.jsonl", test = "test.jsonl" }
        slots.to = "place"
        benchmarks.a = { title = "Sentences", dev = "sentences.jsonl", names = "names.txt" }
        benchmarks.b = { title = "Lookups", kind = "lookup", dev = "lookups.jsonl", names = "names.txt" }
        benchmarks.c = { title = "Missing", dev = "missing.jsonl" }
    """)
    report_path = repair(load_repair_experiment(tmp_path / "repair.toml"), tmp_path)
    results = json.loads((report_path.parent / "metrics.json").read_text())["real_speech"]
    assert results.keys() == {"Sentences", "Lookups"}
    methods = results["Sentences"]["methods"]
    assert methods["no repair"]["settings"]["default"]["metrics"]["b_wer"] == 100
    default = methods["rehear"]["settings"]["default"]
    assert (default["metrics"]["b_wer"], default["improved"], default["degraded"]) == (0, 1, 0)
    assert methods["rapidfuzz"]["curve"][-1]["degraded"] == 1
    lookups = results["Lookups"]["methods"]
    assert [lookups[name]["settings"]["default"]["metrics"]["right"] for name in ("exact lookup", "rehear")] == [0, 100]
    assert "Precision against recall" in report_path.read_text()


@pytest.mark.slow
def test_fitted_scorer_learns_the_errors_of_its_corpus(prefect_server, tmp_path):
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfklmnprst" for vowel in "aiou"]
    names = sorted({"".join(rng.choices(syllables, k=4)).title() for _ in range(1500)})
    pairs = [(name, name.replace("a", "e").replace("t", "d")) for name in names]
    rows = [
        {"user": f"we flew to {name} by airline", "asr": {"a": [f"we flew to {text} by airline"]}}
        for name, text in pairs
    ]
    write_rows(tmp_path / "train.jsonl", rows)
    write_rows(tmp_path / "lookups.jsonl", [{"value": name, "asr": {"a": [text]}} for name, text in pairs[:200]])
    (tmp_path / "names.txt").write_text("\n".join(names))
    config = NameScorerConfig(train=["train.jsonl"], lookup_dev="lookups.jsonl", lookup_names="names.txt")
    scorer = NameScorer.load(name_scorer(config, tmp_path, tmp_path / "out"))
    assert scorer.confusions.compute_distance("T", "D") < scorer.confusions.compute_distance("T", "M")
    index = NameIndex(["Tamikoru"], scorer=scorer)
    assert [edit.text for edit in find_names(index, "we flew to Demikoru by airline")] == ["Tamikoru"]
    assert index.match("Demikoru").name == "Tamikoru"


def test_shipped_scorer_is_fitted_on_no_test_split():
    config = load_name_scorer_config()
    assert not [name for name in [*config.train, *config.dev, *config.dialogues, config.lookup_dev] if "test" in name]


def test_trained_model_retains_aliases_of_name_list(prefect_server, tmp_path):
    (tmp_path / "calls.csv").write_text("dialogue_id,asr\n1,call and go see\n2,thank you\n")
    (tmp_path / "names.csv").write_text("name,aliases\nNgozi,and go see\n")
    paths = {"dialogues": [str(tmp_path / "calls.csv")], "names": [str(tmp_path / "names.csv")]}
    train(load_request(paths | {"out": str(tmp_path / "model")}))
    assert Pipeline.load(tmp_path / "model").start().hear("call and go see").transcript == "call Ngozi"
