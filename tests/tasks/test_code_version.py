import subprocess
from types import SimpleNamespace

import pytest

from rehear.data_contracts.results import CodeVersion
from rehear.tasks.report import code_version
from rehear.tasks.report.code_version import get_code_version


def run_git(directory, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    return subprocess.check_output(["git", "-C", directory, *identity, *arguments], text=True).strip()


@pytest.fixture
def checkout(tmp_path):
    for name in ("models/a.py", "results/metrics.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "initial"]):
        run_git(tmp_path, *arguments)
    return tmp_path


@pytest.mark.parametrize(
    ("changed_file", "is_modified"),
    [("models/a.py", True), ("models/new.py", True), ("results/metrics.json", False), ("mine.toml", False)],
)
def test_checkout_is_modified_only_by_source_changes(checkout, changed_file, is_modified):
    (checkout / changed_file).write_text("1")
    version = get_code_version(checkout)
    assert (version.commit, version.is_modified) == (run_git(checkout, "rev-parse", "HEAD"), is_modified)


@pytest.mark.parametrize(("origin", "commit"), [(None, None), ('{"vcs_info": {"commit_id": "abc"}}', "abc")])
def test_install_inside_other_repository_has_only_recorded_commit(checkout, monkeypatch, origin, commit):
    installed = SimpleNamespace(version="1.0", read_text=lambda _: origin)
    monkeypatch.setattr(code_version, "distribution", lambda _: installed)
    assert get_code_version(checkout / "models") == CodeVersion("1.0", commit)


def test_commit_is_unknown_without_git(checkout, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert get_code_version(checkout).commit is None
