"""Fetches corpora, models and name lists from outside the store. Fetch tasks are never cached."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from ...data_contracts.artifacts import Source, Workspace
from ...data_contracts.config.experiment import DownloadConfig
from ...data_contracts.config.sources import NameSource
from ...data_contracts.errors import RehearError
from ...data_contracts.hub_revisions import get_pinned_revision
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.paths import get_data_directory
from ...data_contracts.readers.format_detection import list_input_files
from ..downloads.corpora import download_missing_files, format_download_hint
from ..execution.progress_artifacts import publish_progress
from ..execution.step import Step
from ..store.artifact_files import NAMES_FILE, write_json
from ..store.hashing import hash_file, hash_files, hash_value

ALIASES_FILE = "aliases.json"


@task(task_run_name="download", cache_policy=NO_CACHE, persist_result=False)
def download_files(downloads: Sequence[DownloadConfig]) -> None:
    """Download the files that are missing from the data directory of REHEAR_HOME."""
    with publish_progress("corpora"):
        download_missing_files(downloads)


@task(name="fetch_file", task_run_name="fetch {name}", cache_policy=NO_CACHE, persist_result=False)
def fetch_file(name: str, data_directory: Path | None, downloads: Sequence[DownloadConfig] = ()) -> Source:
    """Resolve and hash a corpus path under `data_directory`. If that is None, missing `downloads` are fetched."""
    downloads = [entry for entry in downloads if Path(entry.path).is_relative_to(name)]
    path = get_data_directory(data_directory) / name
    if downloads and data_directory is None:
        if not any(path.rglob("*.flist")):  # otherwise the user extracted the corpus into `path`
            download_files.fn(downloads)
    elif downloads and data_directory and not path.exists() and _is_corpus_directory(data_directory, downloads):
        path = data_directory
    if not path.exists() or not (files := list_input_files(path)):
        hint = f"; put {format_download_hint(downloads, path)}" if downloads else ""
        raise RehearError(f"{path}: {'no corpus in this directory' if path.exists() else 'not found'}{hint}")
    return Source(str(path.absolute()), hash_files(path, files) if path.is_dir() else hash_file(path))


@task(name="fetch_model", task_run_name="fetch {name}", cache_policy=NO_CACHE, persist_result=False)
def fetch_model(name: str, revision: str | None) -> Source:
    """Resolve a base model. Its digest is the hub commit, or the hash of a local directory."""
    directory = Path(name).expanduser()
    if directory.is_dir():
        files = sorted(file for file in directory.iterdir() if file.is_file())
        return Source(str(directory.absolute()), hash_files(directory, files))
    from huggingface_hub import hf_hub_download

    try:
        # Offline, this call uses the local Hugging Face cache.
        config_path = hf_hub_download(name, "config.json", revision=revision or get_pinned_revision(name))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise RehearError(f"base_model {name}: not a directory, and the hub request failed: {cause}") from error
    return Source(name, Path(config_path).parent.name)


@task(name="fetch_model_directory", task_run_name="fetch {name}", cache_policy=NO_CACHE, persist_result=False)
def fetch_model_directory(name: str) -> Source:
    """Validate and hash a model directory."""
    directory = Path(name).expanduser().absolute()
    PipelineConfig.load(directory)
    return Source(
        str(directory), hash_files(directory, sorted(file for file in directory.rglob("*") if file.is_file()))
    )


def load_base_model_config(model: Source) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    directory = Path(model.location)
    path = (
        directory / "config.json"
        if directory.is_dir()
        else hf_hub_download(model.location, "config.json", revision=model.digest)
    )
    return dict(json.loads(Path(path).read_bytes()))


def _is_corpus_directory(directory: Path, downloads: Sequence[DownloadConfig]) -> bool:
    """Return whether `directory` is the corpus directory itself rather than its parent."""
    return any(directory.glob("scripts/config/*.flist")) or any(
        (directory / Path(entry.path).name).exists() for entry in downloads
    )


@task(name="fetch_names", task_run_name="fetch {source.path}", cache_policy=NO_CACHE, persist_result=False)
def fetch_names(source: NameSource, data_directory: Path) -> Source:
    """Resolve a name list. Dates are not hashed, so a crawl that changes only those invalidates no step."""
    from ...crawlers.local_sources import read_aliases, read_typed_names

    path = data_directory / (source.path or "")
    return Source(str(path.absolute()), hash_value([read_typed_names(source, path), read_aliases(source, path)]))


@Step
def collect_names(workspace: Workspace, name_lists: Sequence[tuple[NameSource, Source]]) -> None:
    """Write the distinct (entity type, name) pairs of `name_lists`, and the (name, alias) pairs."""
    from ...crawlers.local_sources import read_aliases, read_typed_names

    names = {name for source, file in name_lists for name in read_typed_names(source, Path(file.location))}
    write_json(sorted(names), workspace.out / NAMES_FILE)
    alias_lists = (item for source, file in name_lists for item in read_aliases(source, Path(file.location)).items())
    if aliases := {(name, alias) for name, forms in alias_lists for alias in forms}:
        write_json(sorted(aliases), workspace.out / ALIASES_FILE)
