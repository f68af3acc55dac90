"""DSTC11's HDF5 files: one per dialogue, with a group for each user turn's audio and ASR output."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from ..dialogues import Dialogue, Hypothesis, Turn
from ..errors import RehearError
from .multiwoz import normalize_dialogue_id

RECOGNISER = "challenge"
MAX_FILE_BYTES = 1_000_000_000
_SUFFIXES = (".hd5", ".h5", ".hdf5")
# The challenge's recogniser emits this token for non-speech audio.
_NON_SPEECH_TOKEN = re.compile(r"⁇(?: ?\w+>)?")

Opener = Callable[[], Any]


def is_hdf5(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not PurePosixPath(name).name.startswith("._")


def read_hypotheses(path: Path) -> Iterator[Dialogue]:
    """Read the ASR output from `path`, which is an HDF5 file, a directory of them or a zip archive."""
    for dialogue_id, (location, opener) in _iterate_dialogue_files(path):
        with _open_turn_groups(location, opener) as groups:
            raw_texts = [group.attrs["hyp"] for group in groups]
        texts = (text.decode("utf-8", "replace") if isinstance(text, bytes) else str(text) for text in raw_texts)
        hypotheses = (Hypothesis(" ".join(_NON_SPEECH_TOKEN.sub(" ", text).split())) for text in texts)
        yield Dialogue(dialogue_id, tuple(Turn(asr={RECOGNISER: (hypothesis,)}) for hypothesis in hypotheses))


def read_audio(path: Path, dialogue_ids: set[str] | None = None) -> Iterator[tuple[str, list[Any]]]:
    """Yield each id in `dialogue_ids` (default: all) with the 16-bit, 16 kHz samples of each user turn."""
    for dialogue_id, (location, opener) in _iterate_dialogue_files(path):
        if dialogue_ids is None or dialogue_id in dialogue_ids:
            with _open_turn_groups(location, opener) as groups:
                yield dialogue_id, [group["audio"][()] for group in groups]


def assign_dialogue_ids(members: Iterable[PurePosixPath]) -> list[str]:
    """Return the id of each file. Training dialogues have four voices; all but the first get `id@voice`."""
    ids, seen_ids = [], set()
    for member in members:
        base_id = normalize_dialogue_id(member.stem)
        ids.append(f"{base_id}@{member.parent.name}" if base_id in seen_ids else base_id)
        seen_ids.add(base_id)
    return ids


def is_paraphrased(path: Path) -> bool:
    """Return whether `path` has the name of a paraphrased set, whose audio does not match the text file."""
    return "paraphrased" in (path.absolute().parent if is_hdf5(path.name) else path).name


def _iterate_dialogue_files(path: Path) -> Iterator[tuple[str, tuple[str, Opener]]]:
    """Yield (id, (location, opener))."""
    ids = assign_dialogue_ids(member for member, _ in _iterate_members(path))
    for dialogue_id, (member, opener) in zip(ids, _iterate_members(path), strict=True):
        yield dialogue_id, (f"{path}, {member.name}", opener)


def _iterate_members(path: Path) -> Iterator[tuple[PurePosixPath, Opener]]:
    if path.suffix.lower() != ".zip":
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if is_hdf5(file.name):
                yield PurePosixPath(file.as_posix()), partial(str, file)
        return
    with zipfile.ZipFile(path) as archive:
        for name in sorted(filter(is_hdf5, archive.namelist())):
            if (size := archive.getinfo(name).file_size) > MAX_FILE_BYTES:
                raise RehearError(f"{path}, {name}: {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}")
            yield PurePosixPath(name), partial(lambda member: io.BytesIO(archive.read(member)), name)


@contextmanager
def _open_turn_groups(location: str, opener: Opener) -> Iterator[list[Any]]:
    """Yield the groups sorted by `turn_id`. Numbering differs between copies of the corpus, so only order is used."""
    import h5py

    try:
        with h5py.File(opener(), "r") as file:
            matches = {name: re.search(r"turn_id: *(\d+)", name) for name in file}
            if invalid_names := [name for name, match in matches.items() if not match]:
                raise RehearError(f"{location}: the group '{invalid_names[0]}' has no turn_id in its name")
            yield [file[name] for _, name in sorted((int(match[1]), name) for name, match in matches.items() if match)]
    except KeyError as error:
        raise RehearError(f"{location}: a turn group is missing 'hyp' or 'audio'") from error
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise RehearError(f"{location}: not readable as HDF5: {error}") from error
