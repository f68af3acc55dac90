"""Tests the download of the challenge's files from a server on loopback."""

import io
import logging
import zipfile

import pytest
from prefect import flow

from rehear.data_contracts.config.dstc11 import Dstc11DataConfig
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.turns_table import load_dialogues
from rehear.flows.components.experiment import ExperimentContext
from rehear.flows.components.step_runner import StepRunner
from rehear.flows.dstc11_data import _load_conditions
from support.factories import format_challenge_text, make_train_booking_dialogues, write_hdf5
from support.http_server import StaticFile

SPLITS = ("train", "dev", "test")


@pytest.fixture
def load_turns(http_server, prefect_server, tmp_path, monkeypatch):
    """Serve the challenge's files, copy them to `local/`, and return a function that loads a sample of each split."""
    monkeypatch.setenv("REHEAR_HOME", str(tmp_path / "home"))
    (tmp_path / "local").mkdir()
    for split, voices in zip(SPLITS, (["tpa", "tpb", "tpc", "tpd"], ["tts"], ["tts"]), strict=True):
        dialogues, buffer = make_train_booking_dialogues(20, split), io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for dialogue, voice in ((dialogue, voice) for dialogue in dialogues for voice in voices):
                write_hdf5(tmp_path / "turns.hd5", dialogue.id, [f"{voice} {dialogue.id}"] * len(dialogue.turns))
                archive.write(tmp_path / "turns.hd5", f"{split}/{voice}/{dialogue.id}.hd5")
        for suffix, content in (("txt", format_challenge_text(dialogues).encode()), ("zip", buffer.getvalue())):
            http_server.pages[f"/{split}.{suffix}"] = StaticFile(content)
            (tmp_path / "local" / f"{split}.{suffix}").write_bytes(content)
    files = {split: [f"{split}.txt", f"{split}.zip"] for split in SPLITS}
    condition = {"label": "x", "url": f"{http_server.url}/", "recognisers": ["challenge"], **files}
    config = Dstc11DataConfig(written="x", conditions={"tts": condition}, dialogues={"train": 4, "dev": 1, "test": 2})

    @flow(name="load-turns")
    def load_sample(data_directory=None):
        context = ExperimentContext(
            "t", data_directory, [], is_recipe_selected=False, runner=StepRunner({}), fetch_model=None, fetch_file=None
        )
        return {key.split: load_dialogues(turns.path) for key, turns in _load_conditions(config, context).items()}

    return load_sample


def test_sample_download_resumes_and_equals_the_sample_of_the_whole_archives(load_turns, http_server, tmp_path, caplog):
    caplog.set_level(logging.INFO, "rehear")
    archive = http_server.pages["/train.zip"]
    archive.byte_limit = len(archive.content) // 25
    with pytest.raises(RehearError, match=r"could not download train\.sample-4\.zip: .* train\.zip \(from http"):
        load_turns()
    assert len(list(tmp_path.glob("home/data/.partial/*/" + "?" * 64))) > 0
    archive.byte_limit = None
    turns = load_turns()
    assert archive.sent_byte_count < len(archive.content) / 8
    assert any("@" in dialogue.id for dialogue in turns["train"])
    assert turns == load_turns(tmp_path / "local")
    assert "in 6 file(s)" in caplog.text

    request_count = len(http_server.requests)
    assert load_turns() == turns
    assert len(http_server.requests) == request_count


def test_sample_download_is_refused_if_the_server_ignores_ranges(load_turns, http_server, tmp_path):
    http_server.pages["/test.zip"] = http_server.pages["/test.zip"].content
    with pytest.raises(RehearError, match="the server does not support range requests"):
        load_turns()
    assert not list(tmp_path.glob("home/data/*.txt"))
