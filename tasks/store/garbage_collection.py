"""Deletes unused artifacts and checkpoints from the store."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from .artifact_store import Store

# File system timestamps can lag the system clock, which timestamps leases.
_CLOCK_SKEW_SECONDS = 2


@dataclass(frozen=True)
class DeletedArtifact:
    key: str
    reason: str
    size: int


def collect_garbage(store: Store, days: float, *, dry_run: bool = False) -> Iterator[DeletedArtifact]:
    """Delete entries unused for `days`, except those that an active run is building or has used since it started."""
    cutoff = min([time.time() - days * 86400, *iterate_lease_start_times(store)])
    for subdirectory, reason in (("artifacts", "unused"), ("work", "unfinished")):
        for path in sorted(store.root.glob(f"{subdirectory}/*")):
            try:
                with store.get_lock(path.name).acquire(blocking=False):
                    stats = [file.stat() for file in (path, *path.rglob("*"))]
                    if max(stat.st_mtime for stat in stats) >= cutoff:
                        continue
                    if not dry_run:
                        _delete_artifact(store, path)
            except Timeout, FileNotFoundError:
                continue
            yield DeletedArtifact(path.name, reason, sum(stat.st_size for stat in stats))


def iterate_lease_start_times(store: Store) -> Iterator[float]:
    """Yield the start time of each run that still holds its lease."""
    for lease_path in store.root.glob("leases/*"):
        try:
            with FileLock(lease_path).acquire(blocking=False):
                pass
        except Timeout:
            yield int(lease_path.name.partition("-")[0]) / 1e9 - _CLOCK_SKEW_SECONDS


def _delete_artifact(store: Store, path: Path) -> None:
    shutil.rmtree(path)
    (store.root / "receipts" / path.name).unlink(missing_ok=True)
