"""Artifact references, which tasks pass instead of tables and models; step workspaces; and manifests."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from .paths import get_store_directory

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Artifact:
    """An artifact is a step's output in the store.

    Attributes:
        step: The name of the step that built it.
        key: The cache key, which hashes the step's code, config and inputs.
        digest: The hash of its contents.
    """

    step: str
    key: str
    digest: str

    @property
    def path(self) -> Path:
        """Return the artifact's directory in the store."""
        return get_store_directory() / "artifacts" / self.key


@dataclass(frozen=True)
class Source:
    """A source is a step input from outside the store.

    Attributes:
        location: A file path, a directory path or the name of a hub model.
        digest: The content hash, or a hub model's revision. Only this field enters a cache key.
    """

    location: str
    digest: str


@dataclass(frozen=True)
class Workspace:
    """A workspace holds the directories that a step writes to.

    Attributes:
        out: The output directory, which becomes the artifact.
        scratch: A directory for checkpoints, which persists between attempts.
    """

    out: Path
    scratch: Path


class CacheKeyInputs(BaseModel):
    """An artifact's cache key is the hash of these fields."""

    model_config = ConfigDict(frozen=True)

    step: str
    config: dict[str, Any]
    """The step's arguments other than its inputs: configs, seed and precision."""
    inputs: dict[str, str]
    """The digest of each input; for a hub model, its revision."""
    code: str


class StoredFile(BaseModel):
    size: int
    sha256: str
    changed_ns: int
    """The file's ctime when it was hashed."""


class Manifest(CacheKeyInputs):
    """A manifest records an artifact's provenance and files."""

    format_version: int = FORMAT_VERSION
    key: str
    digest: str
    libraries: dict[str, str]
    created: datetime
    seconds: float
    files: dict[str, StoredFile]

    @property
    def artifact(self) -> Artifact:
        return Artifact(self.step, self.key, self.digest)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())
