"""Tests which dictionary versions a crawl compares."""

import json
import tomllib
from pathlib import Path

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.name_dictionary import read_dictionary
from rehear.data_contracts.readers.corpus import write_corpus
from rehear.flows import crawl as crawl_module
from rehear.flows import crawl_evaluation
from rehear.flows.crawl import crawl
from rehear.flows.crawl_evaluation import crawl_and_evaluate
from support.cli_process import run_command
from support.factories import make_train_booking_dialogues


class CrawlFixture:
    def __init__(self, directory):
        self.directory, self.sources, self.comparisons = directory, directory / "sources.toml", []
        write_corpus(make_train_booking_dialogues(10), directory / "calls.csv")

    def write_sources(self, names, path="towns.txt"):
        (self.directory / "towns.txt").write_text("\n".join(names))
        self.sources.write_text(f'[[source]]\nkind = "town"\npath = "{path}"')

    def run_crawl(self, names, path="towns.txt"):
        self.write_sources(names, path)
        return crawl_and_evaluate(self.sources, dialogues=self.directory / "calls.csv")

    def record_comparison(self, comparison):
        self.comparisons.append(
            tuple(path and int(Path(path).parent.name) for path in (comparison.old, comparison.new))
        )


@pytest.fixture
def crawls(prefect_server, tmp_path, monkeypatch):
    monkeypatch.setenv("REHEAR_HOME", str(tmp_path / "home"))
    fixture = CrawlFixture(tmp_path)
    monkeypatch.setattr(crawl_evaluation, "evaluate_names", fixture.record_comparison)
    return fixture


@pytest.mark.parametrize(("names", "path"), [([], "towns.txt"), (["Uvalde"], "mistyped.txt")])
def test_crawl_after_a_failed_crawl_is_compared_with_the_last_successful_version(crawls, names, path):
    dictionary_path = crawls.run_crawl(["Uvalde"])
    with pytest.raises(RehearError, match="1 of 1 sources failed"):
        crawls.run_crawl(names, path)
    assert [entry.name for entry in read_dictionary(dictionary_path)] == ["Uvalde"]
    crawls.run_crawl(["Uvalde", "Naturita"])
    crawls.run_crawl(["Uvalde", "Naturita"])
    assert crawls.comparisons == [(None, 1), (1, 3)]
    [diff] = json.loads((dictionary_path.parent / "0003/changes.json").read_text())
    assert (diff["added"], diff["removed"]) == (["Naturita"], [])


def test_failed_evaluation_is_repeated_by_the_next_crawl(crawls, monkeypatch):
    crawls.run_crawl(["Uvalde"])
    with monkeypatch.context() as patch:
        patch.setattr(crawl_evaluation, "evaluate_names", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            crawls.run_crawl(["Uvalde", "Naturita"])
    crawls.run_crawl(["Uvalde", "Naturita"])
    assert crawls.comparisons == [(None, 1), (1, 3)]


def test_crawl_evaluates_its_own_version_if_other_crawls_run_concurrently(crawls, monkeypatch):
    file_lock = crawl_module.FileLock

    class InterleavingLock:
        """Runs another crawl just before the lock is acquired, and one just after it is released."""

        def __init__(self, path):
            self.lock = file_lock(path)

        def __enter__(self):
            monkeypatch.setattr(crawl_module, "FileLock", file_lock)
            crawl(crawls.sources)
            crawls.write_sources(["Uvalde", "Naturita"])
            self.lock.acquire()

        def __exit__(self, *_):
            self.lock.release()
            crawl(crawls.sources)

    monkeypatch.setattr(crawl_module, "FileLock", InterleavingLock)
    crawls.run_crawl(["Uvalde"])
    assert crawls.comparisons == [(1, 2)]


@pytest.mark.slow
def test_crawl_command_evaluates_dialogues(crawls, tmp_path):
    for names in (["Uvalde"], ["Uvalde", "Naturita"]):
        crawls.write_sources(names)
        process = run_command("crawl", crawls.sources, "--dialogues", tmp_path / "calls.csv")
        assert process.returncode == 0, process.stderr
    assert len(read_dictionary(Path(process.stdout.strip()))) == 2
    page_path = Path(process.stderr.rpartition("repair: ")[2].strip())
    assert "adds 1 names and removes 0" in page_path.read_text()
    assert Path(tomllib.loads(page_path.with_name("config.toml").read_text())["old"]).parent.name == "0001"
