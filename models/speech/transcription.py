"""Transcribes audio files into dialogues."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.errors import RehearError
from ...data_contracts.readers.dstc11_audio import is_hdf5, read_audio
from ..progress import create_progress_bar
from .audio import load_audio
from .recognisers import Transcriber

_AUDIO_SUFFIXES = {
    ".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".aiff", ".au", ".amr",
}  # fmt: skip


def transcribe_recordings(paths: Sequence[Path], transcriber: Transcriber) -> Iterator[Dialogue]:
    """Yield a one-turn dialogue per file in `paths`, and one dialogue per directory or subdirectory of audio files."""
    recordings = [group for path in paths for group in _group_recordings(path)]
    names = [name for name, _ in recordings]
    with create_progress_bar("transcribing", sum(len(files) for _, files in recordings), "files") as bar:
        for name, files in recordings:
            if _is_dstc11_audio(files[0]):
                for file in files:
                    yield from transcribe_dstc11_audio(file, transcriber)
                    bar.update()
                continue
            turns = []
            for file in files:
                with file.open("rb") as stream:
                    content_id = hashlib.file_digest(stream, "sha256").hexdigest()
                turns.append(Turn(asr=transcriber.transcribe_audio(content_id, partial(load_audio, file))))
                bar.update()
            yield Dialogue(name if names.count(name) == 1 else str(files[0]), tuple(turns))


def transcribe_dstc11_audio(
    path: Path, transcriber: Transcriber, dialogue_ids: set[str] | None = None
) -> Iterator[Dialogue]:
    for dialogue_id, recordings in read_audio(path, dialogue_ids):
        turns = []
        for pcm in recordings:
            load_samples = partial(np.divide, pcm, 2**15, dtype=np.float32)
            turns.append(
                Turn(asr=transcriber.transcribe_audio(hashlib.sha256(pcm.tobytes()).hexdigest(), load_samples))
            )
        yield Dialogue(dialogue_id, tuple(turns))


def _is_dstc11_audio(file: Path) -> bool:
    return is_hdf5(file.name) or file.suffix.lower() == ".zip"


def _group_recordings(path: Path) -> list[tuple[str, list[Path]]]:
    if not path.exists():
        raise RehearError(f"{path}: no such file or directory")
    if not path.is_dir():
        return [(path.stem, [path])]
    files_by_directory: dict[Path, list[Path]] = {}
    for file in sorted(path.rglob("*"), key=_compute_natural_sort_key):
        if (file.suffix.lower() in _AUDIO_SUFFIXES or is_hdf5(file.name)) and not file.name.startswith("."):
            files_by_directory.setdefault(file.parent, []).append(file)
    if not files_by_directory:
        raise RehearError(f"{path}: the directory contains no audio files")
    return [(directory.resolve().name, files) for directory, files in files_by_directory.items()]


def _compute_natural_sort_key(file: Path) -> list[str]:
    """Zero-pad the numbers in `file`, so that `turn2` sorts before `turn10`."""
    return [token.zfill(20) if token.isdigit() else token for token in re.split(r"(\d+)", str(file))]
