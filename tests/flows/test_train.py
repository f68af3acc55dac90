"""The `train` flow, from a table to a model directory, with a tiny base model."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from rehear.data_contracts.config.train import TrainRequest
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from rehear.flows.train import train
from rehear.models import Pipeline
from support.cli_process import run_command
from support.factories import TOWNS, make_train_booking_dialogues

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture
def run_training(tmp_path, base_model):
    (tmp_path / "towns.txt").write_text("\n".join(map(str.title, TOWNS)))

    def train_model(logs, *extra_paths, **settings):
        write_corpus(logs, tmp_path / "calls.csv")
        request = {"names": [str(tmp_path / "towns.txt")], "out": str(tmp_path / "model"), "minutes": 0.5} | settings
        files = [str(path) for path in (tmp_path / "calls.csv", *extra_paths)]
        page = train(
            TrainRequest(dialogues=files, base_model=base_model("t5"), precision="float32", **request),
            tmp_path / "report",
        )
        return json.loads(page.with_name("metrics.json").read_text())

    return train_model


def replace_turn_fields(dialogues, **fields):
    return [replace(d, turns=tuple(replace(t, **fields) for t in d.turns)) for d in dialogues]


def test_labelled_logs_give_model_and_report_consistent_with_predict(run_training, tmp_path):
    logs = make_train_booking_dialogues(40)
    logs = [replace(d, turns=(replace(d.turns[0], system="<script>alert(1)</script>"), *d.turns[1:])) for d in logs]
    metrics = run_training(logs)
    baseline, *_, full, single = metrics["rows"].values()
    assert metrics["training"].keys() == {"corrector", "tracker"}
    assert [metrics["data"][split]["dialogues"] for split in ("train", "dev", "test")] == [28, 6, 6]
    assert full["metrics"]["wer"] < baseline["metrics"]["normalised_wer"] < baseline["metrics"]["wer"]
    assert full["names"]["recovered"] > 0
    assert "wer" in single["metrics"]
    page = (tmp_path / "report/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    for text in (page, (tmp_path / "model/README.md").read_text()):
        assert "1-best baseline" in text
        assert "too little data to tell whether the model helps or harms: a verdict needs 30" in text
        assert "correct unfamiliar sentences" in text
        assert "The whole model" not in text
    # With random embeddings and almost no training, the corrector only adds errors.
    assert "The corrector did not improve the dev score" in page
    assert metrics["settings"]["correction"] is None

    completed = run_command("predict", "model", "calls.csv", "--out", "out.csv", "--threads", 1, cwd=tmp_path)
    assert completed.stdout == "out.csv: 40 dialogues, 120 turns\n", completed.stderr
    expected = Pipeline.load(tmp_path / "model").predict(logs)
    assert [t.user for d in read_corpus([tmp_path / "out.csv"]) for t in d.turns] == [
        t.user for d in expected for t in d.turns
    ]


def test_name_list_without_labels_gives_repair_and_review_queue(run_training, tmp_path):
    logs = replace_turn_fields(make_train_booking_dialogues(12), user=None, state=None)
    assert run_training(logs)["training"] == {}
    result = Pipeline.load(tmp_path / "model").start().hear("To Naturitta at three oh eight p m.")
    assert result.transcript == "To Naturita at 3:08 pm."

    review = tmp_path / "report/review.csv"
    with review.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["user"] for row in rows] == [""] * 6
    assert "a tray to Rosepine" in [row["suggestion"] for row in rows]
    with review.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows([*({**row, "user": row["suggestion"]} for row in rows[:4]), *rows[4:]])
    corrected = review.read_bytes()
    (tmp_path / "model/notes.txt").write_text("mine")
    assert run_training(logs, review)["test"]["turns"] == 4
    assert review.read_bytes() == corrected
    assert (tmp_path / "model/notes.txt").read_text() == "mine"
    assert rows[0]["dialogue_id"] not in (tmp_path / "report/review-2.csv").read_text()


@pytest.mark.slow
def test_text_only_dialogues_get_simulated_hypotheses(run_training):
    metrics = run_training(replace_turn_fields(make_train_booking_dialogues(30), asr={}), names=[])
    assert metrics["training"].keys() == {"corrector", "tracker"}
    assert "The test dialogues have no hypotheses, so theirs are simulated" in " ".join(metrics["notes"])
    assert metrics["rows"]["The recogniser alone"]["metrics"]["wer"] > 0


@pytest.mark.slow
def test_speak_option_synthesizes_text_only_dialogues(run_training):
    metrics = run_training(replace_turn_fields(make_train_booking_dialogues(30), asr={}), speak=20)
    assert list(metrics["settings"]["recognisers"]) in (["whisper", "wav2vec2"], ["wav2vec2", "whisper"])
    assert "simulated" not in " ".join(metrics["notes"])


def test_train_rejects_unlabelled_logs_and_foreign_output_directory(run_training, tmp_path):
    with pytest.raises(RehearError, match="nothing to learn from: give --names"):
        run_training(replace_turn_fields(make_train_booking_dialogues(12), user=None, state=None), names=[])
    with pytest.raises(RehearError, match="is not a model directory"):
        run_training(make_train_booking_dialogues(12), out=str(tmp_path))


@pytest.mark.slow
def test_demo_improves_on_one_best_for_unseen_names(tmp_path):
    completed = run_command("run", "demo", REHEAR_HOME=tmp_path)
    rows = json.loads(Path(completed.stdout.strip()).with_name("metrics.json").read_text())["rows"]
    baseline, full = rows["The recogniser alone"]["metrics"], rows["The whole model"]["metrics"]
    assert full["normalised_wer"] < 0.75 * baseline["normalised_wer"]
    assert full["jga"] > baseline["jga"]
    assert "The data is synthetic" in completed.stderr
