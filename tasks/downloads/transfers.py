"""Defines the two transfer types: a whole file, and a sample of the dialogues in a DSTC11 archive.

Each stores its progress in a partial directory, from which a later run resumes.
"""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ...data_contracts.atomic_files import atomic_write
from ...data_contracts.errors import RehearError
from ...data_contracts.readers.dstc11_audio import MAX_FILE_BYTES, assign_dialogue_ids, is_hdf5
from ...models.preprocessing.splits import sample_dialogue_ids
from ..store.hashing import hash_value
from .remote_file import RangeReader, RemoteFile

ProgressCallback = Callable[[int], object]

# A member's header takes one request. A larger read bypasses the buffer, so little is fetched beyond the member.
_HEADER_BUFFER_BYTES = 1024


class FileTransfer:
    def __init__(self, remote_file: RemoteFile, partial_directory: Path, file_name: str, max_bytes: int) -> None:
        if (remote_file.size or 0) > max_bytes:
            raise RehearError(f"the file exceeds the max_gigabytes limit of {max_bytes:,} bytes")
        self._remote_file, self._max_bytes, self._path = remote_file, max_bytes, partial_directory / file_name
        version_path, version = partial_directory / ".version", hash_value([remote_file.validator, remote_file.size])
        if not (remote_file.validator and version_path.exists() and version_path.read_text("utf-8") == version):
            self._path.write_bytes(b"")
        version_path.write_text(version, "utf-8")
        self.remaining_bytes = None if remote_file.size is None else remote_file.size - self._path.stat().st_size
        self.required_disk_bytes = self.remaining_bytes or 0

    def download_file(self, on_progress: ProgressCallback) -> Path:
        self._remote_file.download_remainder(self._path, self._max_bytes, on_progress)
        return self._path


class ArchiveSampleTransfer:
    """Builds a zip archive from which sampling `dialogue_count` dialogues selects the same as from the remote one."""

    def __init__(self, remote_file: RemoteFile, partial_directory: Path, file_name: str, dialogue_count: int) -> None:
        self._archive = zipfile.ZipFile(io.BufferedReader(RangeReader(remote_file), _HEADER_BUFFER_BYTES))
        self._path = partial_directory / file_name
        names = sorted(filter(is_hdf5, self._archive.namelist()))
        ids = assign_dialogue_ids(map(PurePosixPath, names))
        sampled_ids = sample_dialogue_ids(ids, dialogue_count)
        # A reader assigns the id `id@voice` only if the archive also has the first voice.
        sampled_ids |= {dialogue_id.partition("@")[0] for dialogue_id in sampled_ids}
        members = [self._archive.getinfo(name) for name, id in zip(names, ids, strict=True) if id in sampled_ids]
        if oversized := next((member for member in members if member.file_size > MAX_FILE_BYTES), None):
            raise RehearError(f"{oversized.filename} exceeds the limit of {MAX_FILE_BYTES:,} bytes")
        self._member_paths = {m: partial_directory / hash_value([m.filename, m.CRC]) for m in members}
        self._missing_members = [member for member, path in self._member_paths.items() if not path.exists()]
        self.remaining_bytes: int | None = sum(member.compress_size for member in self._missing_members)
        self.required_disk_bytes = sum(member.file_size for member in [*self._missing_members, *members])

    def download_file(self, on_progress: ProgressCallback) -> Path:
        for member in self._missing_members:
            with atomic_write(self._member_paths[member]) as temporary_path:
                temporary_path.write_bytes(self._archive.read(member))
            on_progress(member.compress_size)
        with zipfile.ZipFile(self._path, "w") as sample:
            for member, path in self._member_paths.items():
                # `ZipInfo` has a constant default date, so the sample's digest is reproducible.
                sample.writestr(zipfile.ZipInfo(member.filename), path.read_bytes())
        return self._path
