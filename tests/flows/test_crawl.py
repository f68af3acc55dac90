"""Tests the crawl flow, and the repair flow that reads its dictionary, against a Prefect test server."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest

from rehear.data_contracts.dialogues import Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.name_dictionary import read_dictionary, write_dictionary
from rehear.data_contracts.readers.corpus import write_corpus
from rehear.flows.crawl import crawl
from rehear.flows.experiments import load_repair_experiment
from rehear.flows.repair import repair
from rehear.tasks.store.artifact_store import Store
from support.factories import make_dialogue
from support.http_server import render_name_list

PAST_DATE = date(2020, 1, 1)
TOWNS = ["Dacono", "Naturita", "Rosepine", "Saluda"]


@pytest.fixture
def sources(prefect_server, http_server, tmp_path, monkeypatch):
    monkeypatch.setenv("REHEAR_HOME", str(tmp_path / "home"))
    http_server.pages["/towns"] = render_name_list(*TOWNS)
    (tmp_path / "hotels.txt").write_text("Avon Inn\n")
    (tmp_path / "sources.toml").write_text(f"""
        crawl.delay = 0
        [[source]]
        kind = "place"
        url = "{http_server.url}/towns"
        licence = "CC0"
        [[source]]
        kind = "hotel"
        path = "hotels.txt"
    """)
    return tmp_path / "sources.toml"


def backdate_entries(path):
    write_dictionary([e._replace(first_seen=PAST_DATE, last_seen=PAST_DATE) for e in read_dictionary(path)], path)


def read_seen_dates(path):
    return {entry.name: (entry.first_seen, entry.last_seen) for entry in read_dictionary(path)}


def test_crawl_writes_a_new_version_with_a_diff(sources, http_server, tmp_path):
    output_path, today = tmp_path / "out/names.parquet", datetime.now(UTC).date()
    assert crawl(sources, output_path) == output_path
    assert read_dictionary(output_path)[0][:4] == ("Dacono", "place", f"{http_server.url}/towns", "CC0")
    backdate_entries(output_path)
    http_server.pages["/towns"] = render_name_list(*TOWNS[1:], "Zwolle | &lt;b&gt;")
    crawl(sources, output_path)
    assert read_seen_dates(output_path) == dict.fromkeys([*TOWNS[1:], "Avon Inn"], (PAST_DATE, today)) | {
        "Zwolle | <b>": (today, today)
    }
    first_version, second_version = sorted(tmp_path.glob("home/dictionaries/*/0*"))
    assert "Dacono" in read_seen_dates(first_version / "dictionary.parquet")
    town_diff = json.loads((second_version / "changes.json").read_text())[0]
    assert (town_diff["size"], town_diff["added"], town_diff["removed"]) == (4, ["Zwolle | <b>"], ["Dacono"])
    assert r"- Added: Zwolle \| \<b\>" in (second_version / "changes.md").read_text()


def test_failed_empty_or_halved_source_retains_previous_names(sources, http_server, tmp_path):
    output_path = crawl(sources, tmp_path / "names.parquet")
    backdate_entries(output_path)
    (tmp_path / "hotels.txt").write_text("Avon Inn\nOak Lodge\n")
    for page, reason in (
        ((404, {}, ""), "HTTP 404"),
        ("<p>", "no list items"),
        (render_name_list(*TOWNS[:2]), "name count fell from 4"),
    ):
        http_server.pages["/towns"] = page
        state = crawl(sources, output_path, return_state=True)
        assert state.is_failed()
        with pytest.raises(RehearError, match=f"1 of 2 sources failed.*/towns: {reason}"):
            state.result()
        assert {read_seen_dates(output_path)[town] for town in TOWNS} == {(PAST_DATE, PAST_DATE)}
        assert "Oak Lodge" in read_seen_dates(output_path)
    assert list(read_seen_dates(crawl(sources, accept_shrinking=True))) == [*TOWNS[:2], "Avon Inn", "Oak Lodge"]


def test_crawl_reports_failure_and_does_not_overwrite_non_dictionary_file(sources, http_server, tmp_path):
    http_server.pages["/towns"] = (403, {}, "")
    command = [sys.executable, "-m", "rehear.flows", "crawl", sources, "--out", tmp_path / "a.parquet"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("rehear: 1 of 2 sources failed")
    assert "Traceback" not in process.stderr
    assert list(read_seen_dates(tmp_path / "a.parquet")) == ["Avon Inn"]
    (tmp_path / "b.parquet").write_text("user data")
    with pytest.raises(RehearError, match="not readable as a dictionary"):
        crawl(sources, tmp_path / "b.parquet")
    assert (tmp_path / "b.parquet").read_text() == "user data"


def test_crawl_without_a_contact_argument_sends_rehear_contact(sources, http_server, monkeypatch):
    monkeypatch.setenv("REHEAR_CONTACT", "me@example.org")
    crawl(sources)
    assert all("me@example.org" in request.headers["User-Agent"] for request in http_server.requests)
    assert http_server.paths == ["/towns"]


def make_trip_dialogue(id, town, hypothesis, split=None):
    asr = {"only": (Hypothesis(f"to {hypothesis} at 308 p.m."),)}
    return make_dialogue(
        Turn("", asr, f"to {town} at 3:08 pm", state={"to": town, "at": "3:08 pm"}), id=id, split=split
    )


def test_labels_source_uses_only_the_train_split(sources, tmp_path):
    write_corpus(
        [make_trip_dialogue(split, f"{split}ville", "", split) for split in ("train", "dev", "test")],
        tmp_path / "a.jsonl",
    )
    sources.write_text("[[source]]\nkind = 'place'\npath = 'a.jsonl'\nslots = ['to']")
    assert list(read_seen_dates(crawl(sources))) == ["trainville"]


@pytest.mark.slow
def test_repair_is_recomputed_only_when_a_name_changes(sources, http_server, tmp_path):
    for split, town, hypothesis in (
        ("train", "ely", "ely"),
        ("dev", "naturita", "natureeta"),
        ("test", "dacono", "dackono"),
    ):
        write_corpus([make_trip_dialogue(split, town, hypothesis)], tmp_path / f"{split}.jsonl")
    (tmp_path / "repair.toml").write_text("""
        inherit = false
        title = "Mine"
        data = { train = "train.jsonl", dev = "dev.jsonl", test = "test.jsonl" }
        names.crawled = { type = "dictionary", path = "names.parquet" }
        slots.to = "place"
    """)

    def run_repair(config=tmp_path / "repair.toml"):
        previous_keys, report_path = set(Store().list_keys()), repair(load_repair_experiment(config))
        results = json.loads((report_path.parent / "metrics.json").read_text())
        return results, {key.partition("-")[0] for key in set(Store().list_keys()) - previous_keys}, report_path

    backdate_entries(crawl(sources, tmp_path / "names.parquet"))
    results, _, report_path = run_repair()
    assert results["names"]["sentences"]["outcomes"] == [
        {"slot": "to", "in_dictionary": True, "outcome": "good", "count": 1}
    ]
    assert [results["times"]["only"][key] for key in ("times", "as_heard", "values", "sentences")] == [1, 0, 1, 1]
    assert "Names inside and outside the dictionary" in report_path.read_text()
    crawl(sources, tmp_path / "names.parquet")
    assert run_repair()[:2] == run_repair(report_path.parent / "config.toml")[:2] == (results, set())
    http_server.pages["/towns"] = render_name_list(*TOWNS[1:])
    crawl(sources, tmp_path / "names.parquet")
    results, rebuilt_steps, _ = run_repair()
    assert rebuilt_steps == {"collect_names", "tune_names", "score_names", "render_repair_report"}
    assert results["names"]["sentences"]["outcomes"][0]["outcome"] == "wrong"


@pytest.mark.slow
def test_name_index_outperforms_baselines_on_spoken_test_split(prefect_server, corpus_directory):
    experiment = load_repair_experiment().model_copy(update={"benchmarks": {}})
    results = json.loads((repair(experiment, corpus_directory).parent / "metrics.json").read_text())
    correct_counts, broken_counts = (
        {
            method: sum(r["count"] for r in records if r["outcome"] in outcomes)
            for method, records in results["names"]["values"].items()
        }
        for outcomes in (("correct", "good"), ("bad",))
    )
    assert correct_counts["NameIndex"] > max(
        count for method, count in correct_counts.items() if "NameIndex" not in method
    )
    assert broken_counts["NameIndex"] <= broken_counts["paper's rules, slots from dev"]
