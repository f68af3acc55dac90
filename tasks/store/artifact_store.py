"""Stores artifacts as immutable directories named by their cache key. See docs/store.md."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ...data_contracts.artifacts import CacheKeyInputs, Manifest, StoredFile, Workspace
from ...data_contracts.errors import RehearError
from ...data_contracts.paths import get_store_directory
from .hashing import hash_file, hash_value

MANIFEST_FILE = "manifest.json"
# Larger files are rehashed only if their size or ctime changed, so that a cached run does not read every model.
_ALWAYS_HASHED_BYTES = 16_000_000
_LIBRARIES = ("rehear", "torch", "transformers", "accelerate", "ctranslate2", "datasets", "pyarrow", "jiwer")


def compute_cache_key(key_inputs: CacheKeyInputs) -> str:
    return f"{key_inputs.step}-{hash_value(key_inputs.model_dump(include=set(CacheKeyInputs.model_fields)))[:20]}"


@dataclass(frozen=True)
class Store:
    root: Path = field(default_factory=get_store_directory)

    def ensure_directory(self, name: str) -> Path:
        # Mode 0o700 protects dialogue logs, which are personal data.
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def get_artifact_path(self, key: str) -> Path:
        return self.root / "artifacts" / key

    def get_lock(self, key: str) -> FileLock:
        return FileLock(self.ensure_directory("locks") / key)

    def list_keys(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("artifacts/*"))

    def resolve_key(self, prefix: str) -> str:
        """Return the only key that starts with `prefix`, which may omit the step name."""
        matches = [
            key for key in self.list_keys() if key.startswith(prefix) or key.rpartition("-")[2].startswith(prefix)
        ]
        if len(matches) != 1:
            raise RehearError(f"{len(matches) or 'no'} artifacts in {self.root} match '{prefix}'; see rehear store ls")
        return matches[0]

    def read_manifest(self, key: str) -> Manifest | None:
        """Return the manifest without verifying the files, or None if it is missing or invalid."""
        try:
            return Manifest.model_validate_json((self.get_artifact_path(key) / MANIFEST_FILE).read_bytes())
        except FileNotFoundError, NotADirectoryError, ValidationError:
            return None

    def verify_artifact(self, key: str, *, rehash_all: bool = False) -> Manifest | None:
        """Return the manifest if the artifact exists and its files match the manifest exactly, or else None."""
        manifest, files = self.read_manifest(key), _list_artifact_files(self.get_artifact_path(key))
        if not manifest or manifest.files.keys() != files.keys():
            return None
        if (
            compute_cache_key(manifest) != key
            or manifest.key != key
            or manifest.digest != _compute_content_digest(manifest.files)
        ):
            return None
        for name, stored in manifest.files.items():
            stat = files[name].stat()
            is_unmodified = (stat.st_size, stat.st_ctime_ns) == (stored.size, stored.changed_ns)
            skip_hash = is_unmodified and not rehash_all and stored.size > _ALWAYS_HASHED_BYTES
            if not skip_hash and hash_file(files[name]) != stored.sha256:
                return None
        return manifest

    def touch_artifact(self, key: str) -> Manifest | None:
        """Verify the artifact and update its modification time, so that garbage collection retains it."""
        if not self.get_artifact_path(key).exists():
            return None  # do not block on the lock while another run builds the artifact
        with self.get_lock(key):
            return self._touch_locked_artifact(key)

    def is_unfinished(self, key: str) -> bool:
        """Return whether a build of `key` was interrupted. A build in progress does not count."""
        if not (self.root / "work" / key).exists():
            return False
        try:
            with self.get_lock(key).acquire(blocking=False):
                return True
        except Timeout:
            return False

    def build_artifact(
        self,
        key_inputs: CacheKeyInputs,
        compute: Callable[[Workspace], None],
        acquire_resources: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> Manifest:
        """Compute the artifact unless a valid one exists. Concurrent callers for the same key are serialized.

        `acquire_resources` is held during `compute`. Time spent waiting for it is excluded from the step's duration.
        """
        key = compute_cache_key(key_inputs)
        lock = self.get_lock(key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another run, which is building {key}.", file=sys.stderr)
            lock.acquire()
        try:
            if manifest := self._touch_locked_artifact(key):
                return manifest
            with acquire_resources():
                return self._compute_artifact(key, key_inputs, compute)
        except Exception:
            # Delete partial output to free disk space for the next attempt. Checkpoints are retained.
            shutil.rmtree(self.root / "work" / key / "out", ignore_errors=True)
            raise
        finally:
            lock.release()

    @contextmanager
    def acquire_lease(self) -> Iterator[None]:
        """Register an active run, so that garbage collection retains every artifact used from now on."""
        path = self.ensure_directory("leases") / f"{time.time_ns()}-{uuid4().hex}"
        try:
            with FileLock(path):
                yield
        finally:
            path.unlink(missing_ok=True)

    def _touch_locked_artifact(self, key: str) -> Manifest | None:
        if manifest := self.verify_artifact(key):
            # Only the owner may set a directory's timestamps, and a shared store has several users.
            with suppress(PermissionError):
                os.utime(self.get_artifact_path(key))
        return manifest

    def _compute_artifact(self, key: str, key_inputs: CacheKeyInputs, compute: Callable[[Workspace], None]) -> Manifest:
        work_directory = self.ensure_directory("work") / key
        workspace = Workspace(work_directory / "out", work_directory / "scratch")
        shutil.rmtree(workspace.out, ignore_errors=True)
        workspace.out.mkdir(parents=True)
        workspace.scratch.mkdir(exist_ok=True)
        start_time = _restore_start_time(work_directory / "started", workspace.scratch)
        compute(workspace)

        files = {name: _sync_and_hash_file(path) for name, path in _list_artifact_files(workspace.out).items()}
        manifest = Manifest(
            **dict(key_inputs),
            key=key,
            digest=_compute_content_digest(files),
            libraries=_get_library_versions(),
            created=datetime.now(UTC),
            seconds=round(time.time() - start_time, 2),
            files=files,
        )
        (workspace.out / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        _sync_and_hash_file(workspace.out / MANIFEST_FILE)
        self.ensure_directory("artifacts")
        if self.get_artifact_path(key).exists():
            self.get_artifact_path(key).rename(work_directory / f"corrupt-{uuid4().hex}")
        workspace.out.rename(self.get_artifact_path(key))
        shutil.rmtree(work_directory, ignore_errors=True)
        return manifest


def _restore_start_time(timing_path: Path, scratch_directory: Path) -> float:
    """Return the current time minus the time that previous attempts took to reach their last checkpoint."""
    start_time = time.time()
    with suppress(FileNotFoundError, ValueError):
        checkpoint_time = max(path.stat().st_mtime for path in scratch_directory.iterdir())
        previous_start_time, resume_time = map(float, timing_path.read_text().split())
        start_time -= max(checkpoint_time, resume_time) - previous_start_time
    timing_path.write_text(f"{start_time} {time.time()}")
    return start_time


def _list_artifact_files(directory: Path) -> dict[str, Path]:
    files = {path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*")) if path.is_file()}
    files.pop(MANIFEST_FILE, None)
    return files


def _sync_and_hash_file(path: Path) -> StoredFile:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    stat = path.stat()
    return StoredFile(size=stat.st_size, sha256=hash_file(path), changed_ns=stat.st_ctime_ns)


def _compute_content_digest(files: dict[str, StoredFile]) -> str:
    return hash_value({name: file.sha256 for name, file in files.items()})


@cache
def _get_library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}
