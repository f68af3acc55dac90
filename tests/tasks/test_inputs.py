import logging
import re
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest

from rehear.data_contracts.config.experiment import DownloadConfig
from rehear.data_contracts.config.train import DemoRequest
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.hub_revisions import get_pinned_revision
from rehear.flows.experiments import PRESET_DIRECTORY
from rehear.models.speech import DEFAULT_ASR_MODELS
from rehear.tasks.steps.inputs import fetch_file, fetch_model
from support.factories import make_restaurant_dialogues, write_archive, write_dstc2
from support.http_server import StaticFile


@pytest.fixture
def corpus_server(http_server, tmp_path, monkeypatch):
    monkeypatch.setenv("REHEAR_HOME", str(tmp_path / "home"))
    http_server.archive = write_archive(
        write_dstc2(make_restaurant_dialogues(2, "test"), tmp_path / "c"), tmp_path / "c.tar.gz"
    ).read_bytes()
    http_server.pages = {"/moved": (302, {"Location": "/file"}, ""), "/file": http_server.archive}
    http_server.downloads = [DownloadConfig(url=f"{http_server.url}/moved", path="dstc2/a.tar.gz", turns=6)]
    return http_server


def test_fetch_file_downloads_corpus_once(corpus_server, tmp_path):
    source = fetch_file.fn("dstc2", None, corpus_server.downloads)
    assert (tmp_path / "home/data/dstc2/a.tar.gz").read_bytes() == corpus_server.archive
    assert fetch_file.fn("dstc2", None, corpus_server.downloads) == source
    assert corpus_server.paths == ["/moved", "/file"] * 2  # the size request and the download


@pytest.mark.parametrize(
    ("make_response", "cause"),
    [
        (lambda archive: (200, {"Content-Length": len(archive)}, archive[:200]), "closed connection"),
        (lambda archive: archive[:200], "corrupt or truncated"),
        (lambda _: "<html>sign in", "corrupt or truncated"),
        (lambda _: (404, {}, ""), "404"),
    ],
)
def test_failed_download_leaves_no_file_and_is_retried(corpus_server, tmp_path, make_response, cause):
    corpus_server.pages["/file"] = make_response(corpus_server.archive)
    with pytest.raises(RehearError, match=f"could not download a.tar.gz: .*{cause}"):
        fetch_file.fn("dstc2", None, corpus_server.downloads)
    assert not list((tmp_path / "home/data").glob("dstc2/*"))
    corpus_server.pages["/file"] = corpus_server.archive
    assert fetch_file.fn("dstc2", None, corpus_server.downloads).location == str(tmp_path / "home/data/dstc2")


def test_interrupted_download_resumes_and_logs_the_remaining_size(corpus_server, tmp_path, caplog):
    caplog.set_level(logging.INFO, "rehear")
    corpus_server.pages["/file"] = StaticFile(corpus_server.archive, byte_limit=1 + 300)
    with pytest.raises(RehearError, match="closed connection"):
        fetch_file.fn("dstc2", None, corpus_server.downloads)
    page = corpus_server.pages["/file"] = StaticFile(corpus_server.archive, response_limit=100)
    fetch_file.fn("dstc2", None, corpus_server.downloads)
    assert (tmp_path / "home/data/dstc2/a.tar.gz").read_bytes() == corpus_server.archive
    assert page.sent_byte_count == 1 + len(corpus_server.archive) - 300
    assert f"downloading {len(corpus_server.archive) - 300} bytes" in caplog.text
    assert not list((tmp_path / "home/data/.partial").iterdir())


def test_interrupted_download_restarts_if_the_file_changed(corpus_server, tmp_path):
    corpus_server.pages["/file"] = StaticFile(bytes(len(corpus_server.archive)), byte_limit=300)
    with pytest.raises(RehearError, match="closed connection"):
        fetch_file.fn("dstc2", None, corpus_server.downloads)
    corpus_server.pages["/file"] = StaticFile(corpus_server.archive)
    fetch_file.fn("dstc2", None, corpus_server.downloads)
    assert (tmp_path / "home/data/dstc2/a.tar.gz").read_bytes() == corpus_server.archive


def test_download_is_refused_before_the_transfer_if_the_disk_is_too_small(corpus_server, monkeypatch):
    page = corpus_server.pages["/file"] = StaticFile(corpus_server.archive)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(RehearError, match=r"the download needs .* but 10 bytes is free"):
        fetch_file.fn("dstc2", None, corpus_server.downloads)
    assert page.sent_byte_count == 1


def test_download_rejects_unexpected_turn_count(corpus_server):
    with pytest.raises(RehearError, match="the file has 6 turns; expected 7"):
        fetch_file.fn("dstc2", None, [corpus_server.downloads[0].model_copy(update={"turns": 7})])


def test_connection_error_names_url_and_destination(corpus_server, tmp_path):
    corpus_server.shutdown()
    corpus_server.server_close()
    with pytest.raises(RehearError, match=rf"Put a.tar.gz \(from http://127.*\) in {tmp_path}/home/data/dstc2, or use"):
        fetch_file.fn("dstc2", None, corpus_server.downloads)


def test_fetch_file_hashes_data_directory_without_downloading(corpus_server, tmp_path):
    with pytest.raises(RehearError, match=r"dstc2: not found; put a\.tar\.gz"):
        fetch_file.fn("dstc2", tmp_path, corpus_server.downloads)
    parent_directory = write_dstc2(make_restaurant_dialogues(2, "test"), tmp_path / "parent/dstc2").parent
    digest = fetch_file.fn("dstc2", parent_directory, corpus_server.downloads).digest
    assert fetch_file.fn("dstc2", tmp_path / "c", corpus_server.downloads).digest == digest
    (parent_directory / "dstc2/data/set/test-0/label.json").write_text("{}")
    assert fetch_file.fn("dstc2", parent_directory, corpus_server.downloads).digest != digest
    assert corpus_server.paths == []


def test_base_model_digest_is_commit_or_file_hash(tmp_path):
    assert len(fetch_model.fn("openai-community/gpt2", None).digest) == 40
    digests = set()
    for weights in (b"1", b"2"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        digests.add(fetch_model.fn(str(tmp_path), None).digest)
    assert len(digests) == 2
    with pytest.raises(RehearError, match="base_model /no/such/directory: not a directory"):
        fetch_model.fn("/no/such/directory", None)


def test_default_models_are_pinned_unless_a_revision_is_set(monkeypatch):
    presets = "".join(path.read_text() for path in PRESET_DIRECTORY.glob("*.toml"))
    names = {DemoRequest().base_model, *DEFAULT_ASR_MODELS.values(), *re.findall(r'base_model = "(.*?)"', presets)}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, revision: f"snapshots/{revision}/{file}")
    for name in names:
        assert fetch_model.fn(name, None).digest == get_pinned_revision(name)
        assert re.fullmatch("[0-9a-f]{40}", get_pinned_revision(name))
    assert fetch_model.fn("google-t5/t5-small", "other").digest == "other"
