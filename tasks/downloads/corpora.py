"""Downloads missing corpus files to REHEAR_HOME, after logging their total size."""

import logging
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
from filelock import FileLock
from rich.filesize import decimal

from ...data_contracts.config.experiment import DownloadConfig
from ...data_contracts.errors import RehearError
from ...data_contracts.paths import get_data_directory
from ...data_contracts.readers.corpus import read_corpus
from ...models.progress import create_progress_bar
from ..store.hashing import hash_value
from .remote_file import RemoteFile, create_http_client
from .transfers import ArchiveSampleTransfer, FileTransfer

logger = logging.getLogger(__name__)


class ArchiveSampleConfig(DownloadConfig):
    """Selects a sample of the dialogues in a DSTC11 audio archive, instead of the whole file."""

    dialogue_count: int


def download_missing_files(downloads: Sequence[DownloadConfig]) -> None:
    """Download each missing file. It gets its final path only after it parses and its turn count is verified."""
    root = get_data_directory(None)
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"), create_http_client() as client:
        missing = [entry for entry in {d.path: d for d in downloads}.values() if not (root / entry.path).exists()]
        if not missing:
            return
        transfers = []
        for entry in missing:
            with _explain_failure(entry, missing):
                transfers.append(_plan_transfer(entry, client))
        total_bytes = _announce_transfers(transfers, root)
        with create_progress_bar("downloading", total_bytes, "bytes") as bar:
            for entry, transfer in zip(missing, transfers, strict=True):
                with _explain_failure(entry, missing):
                    _install_file(transfer.download_file(bar.update), entry, root / entry.path)


def format_download_hint(downloads: Sequence[DownloadConfig], directory: Path) -> str:
    names = (Path(entry.url if isinstance(entry, ArchiveSampleConfig) else entry.path).name for entry in downloads)
    sources = (f"{name} (from {entry.url})" for name, entry in zip(names, downloads, strict=True))
    return f"{' and '.join(sources)} in {directory}"


def _get_partial_directory(entry: DownloadConfig) -> Path:
    return get_data_directory(None) / ".partial" / hash_value([entry.url, entry.path])[:16]


def _plan_transfer(entry: DownloadConfig, client: httpx.Client) -> FileTransfer | ArchiveSampleTransfer:
    remote_file, file_name = RemoteFile.fetch_metadata(client, entry.url), Path(entry.path).name
    (partial_directory := _get_partial_directory(entry)).mkdir(parents=True, exist_ok=True)
    if isinstance(entry, ArchiveSampleConfig):
        return ArchiveSampleTransfer(remote_file, partial_directory, file_name, entry.dialogue_count)
    return FileTransfer(remote_file, partial_directory, file_name, int(entry.max_gigabytes * 1e9))


def _announce_transfers(transfers: Sequence[FileTransfer | ArchiveSampleTransfer], root: Path) -> int | None:
    """Log the download size and check the free disk space. Return the size, or None if a server omits it."""
    sizes = [transfer.remaining_bytes for transfer in transfers]
    total_bytes = sum(filter(None, sizes))
    logger.info(
        "downloading %s%s in %d file(s) to %s. An interrupted download resumes on the next run.",
        "at least " if None in sizes else "",
        decimal(total_bytes),
        len(transfers),
        root,
    )
    required_bytes, free_bytes = sum(t.required_disk_bytes for t in transfers), shutil.disk_usage(root).free
    if required_bytes > free_bytes:
        raise RehearError(f"{root}: the download needs {decimal(required_bytes)}, but {decimal(free_bytes)} is free")
    return None if None in sizes else total_bytes


def _install_file(partial_path: Path, entry: DownloadConfig, path: Path) -> None:
    """Validate `partial_path` and move it to `path`. An invalid file is deleted, so that it is never resumed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        turn_count = sum(len(dialogue.turns) for dialogue in read_corpus([partial_path]))
        if entry.turns not in (None, turn_count):
            raise RehearError(f"the file has {turn_count:,} turns; expected {entry.turns:,}")
    except RehearError as error:
        shutil.rmtree(partial_path.parent)
        raise RehearError(str(error).replace(f"{partial_path}: ", "")) from error
    partial_path.replace(path)
    shutil.rmtree(partial_path.parent)


@contextmanager
def _explain_failure(entry: DownloadConfig, downloads: Sequence[DownloadConfig]) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, zipfile.BadZipFile, zlib.error, RehearError) as error:
        root, cause = get_data_directory(None), str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        remaining = [download for download in downloads if not (root / download.path).exists()]
        hint = format_download_hint(remaining if len(remaining) <= 3 else [entry], (root / entry.path).parent)
        raise RehearError(f"could not download {Path(entry.path).name}: {cause}. Put {hint}, or use --data") from error
