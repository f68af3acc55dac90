"""Corpora in the layout of the second Dialog State Tracking Challenge (Henderson et al., 2014).

A dialogue is a directory with `log.json` (system utterances and ASR output) and `label.json` (transcripts, acts and
goals). `<corpus>_<split>.flist` files list the dialogues of each split. By default the reader takes the live
recogniser's 10-best lists and the `cam` acts. With `batch`, it takes the batch recogniser's lists and the `json` acts,
as published F1 results do. Archives are streamed, never extracted.
"""

import tarfile
import zlib
from collections.abc import Iterator
from gzip import BadGzipFile, GzipFile
from pathlib import Path, PurePosixPath

from pydantic import AliasPath, BaseModel, Field, ValidationError

from ..acts import Act, Slot, format_acts
from ..dialogues import Dialogue, Hypothesis, Turn
from ..errors import RehearError
from ..validation import format_validation_error

MAX_MEMBER_BYTES = 256_000_000
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")


class _Hypothesis(BaseModel):
    text: str = Field(validation_alias="asr-hyp")
    score: float | None = None


class _LogTurn(BaseModel):
    system: str = Field("", validation_alias=AliasPath("output", "transcript"))
    hypotheses: list[_Hypothesis] = Field(validation_alias=AliasPath("input", "live", "asr-hyps"))
    batch: list[_Hypothesis] | None = Field(None, validation_alias=AliasPath("input", "batch", "asr-hyps"))


class _Act(BaseModel):
    act: str
    slots: list[tuple[str, str]]

    def build_act(self) -> Act:
        """Convert to an `Act`. A request stores the requested slot's name as the value of `slot`."""
        slots = (Slot(value) if name == "slot" else Slot(name, "=", value) for name, value in self.slots)
        return Act(self.act, tuple(slots))


class _LabelTurn(BaseModel):
    user: str | None = Field(None, validation_alias="transcription")
    acts: str | None = Field(None, validation_alias=AliasPath("semantics", "cam"))
    triples: list[_Act] | None = Field(None, validation_alias=AliasPath("semantics", "json"))
    state: dict[str, str] | None = Field(None, validation_alias="goal-labels")


class _DialogueFile[T: (_LogTurn, _LabelTurn)](BaseModel):
    turns: list[T]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def list_dstc2_files(path: Path) -> list[Path]:
    """Return the files that `read_dstc2` reads. In a directory, extracted files take precedence over archives."""
    if not path.is_dir():
        return [path]
    extracted_files = sorted(file for file in path.rglob("*") if _is_corpus_file(file.name))
    return extracted_files or sorted(filter(is_archive, path.iterdir()))


def read_dstc2(path: Path, batch: bool = False) -> Iterator[Dialogue]:
    """Read `path`, which is an archive, a directory of archives or an extracted corpus."""
    logs: dict[str, list[_LogTurn]] = {}
    labels: dict[str, list[_LabelTurn]] = {}
    ids_by_split: dict[str, list[str]] = {}
    for member, content, location in _read_members(path):
        if member.suffix == ".flist":
            lines = content.decode("utf-8-sig", "replace").replace("\\", "/").splitlines()
            split_ids = ids_by_split.setdefault(member.stem.rpartition("_")[2], [])
            split_ids.extend(PurePosixPath(line.strip()).name for line in lines if line.strip())
        elif member.parent.name in (logs if member.name == "log.json" else labels):
            raise RehearError(f"{location}: duplicate dialogue id {member.parent.name}")
        elif member.name == "log.json":
            logs[member.parent.name] = _parse_turns(_DialogueFile[_LogTurn], content, location)
        else:
            labels[member.parent.name] = _parse_turns(_DialogueFile[_LabelTurn], content, location)
    if not logs:
        raise RehearError(f"{path}: no DSTC2 dialogues found (directories with log.json and label.json)")

    listed: list[tuple[str, str | None]] = [(id, split) for split in sorted(ids_by_split) for id in ids_by_split[split]]
    unlisted_ids = sorted((logs.keys() | labels.keys()) - {id for id, _ in listed})
    for id, split in listed + [(id, None) for id in unlisted_ids]:
        if id not in logs:
            raise RehearError(f"{path}, dialogue {id}: log.json is missing")
        if labels and id not in labels:
            raise RehearError(f"{path}, dialogue {id}: label.json is missing")
        log = logs[id]
        label = labels.get(id, [_LabelTurn.model_validate({})] * len(log))
        if len(log) != len(label):
            raise RehearError(f"{path}, dialogue {id}: log.json has {len(log)} turns, label.json {len(label)}")
        yield Dialogue(id, tuple(map(_build_batch_turn if batch else _build_live_turn, log, label, strict=True)), split)


def _build_live_turn(log: _LogTurn, label: _LabelTurn) -> Turn:
    nbest = tuple(Hypothesis(hypothesis.text, hypothesis.score) for hypothesis in log.hypotheses)
    return Turn(log.system, {"live": nbest}, label.user, acts=label.acts, state=label.state)


def _build_batch_turn(log: _LogTurn, label: _LabelTurn) -> Turn:
    nbest = tuple(Hypothesis(hypothesis.text, hypothesis.score) for hypothesis in log.batch or ())
    acts = None if label.triples is None else format_acts(act.build_act() for act in label.triples)
    return Turn(log.system, {} if log.batch is None else {"batch": nbest}, label.user, acts=acts)


def _parse_turns[T: (_LogTurn, _LabelTurn)](schema: type[_DialogueFile[T]], content: bytes, location: str) -> list[T]:
    try:
        return schema.model_validate_json(content.decode("utf-8-sig")).turns
    except ValidationError as error:
        raise RehearError(f"{location}: {format_validation_error(error)}") from error
    except UnicodeDecodeError as error:
        raise RehearError(f"{location}: not UTF-8 text ({error.reason})") from error


def _is_corpus_file(name: str) -> bool:
    # Archives created on macOS contain an AppleDouble file, `._name`, for each file.
    return name in ("log.json", "label.json") or (name.endswith(".flist") and not name.startswith("._"))


def _read_members(path: Path) -> Iterator[tuple[PurePosixPath, bytes, str]]:
    for file in list_dstc2_files(path):
        if is_archive(file):
            yield from _read_archive_members(file)
        else:
            _check_size(file.stat().st_size, str(file))
            yield PurePosixPath(file.absolute().as_posix()), file.read_bytes(), str(file)


def _read_archive_members(path: Path) -> Iterator[tuple[PurePosixPath, bytes, str]]:
    try:
        with (
            path.open("rb") if path.suffix.lower() == ".tar" else GzipFile(path) as stream,
            tarfile.open(fileobj=stream, mode="r:") as archive,
        ):
            for member in archive:
                member_path, location = PurePosixPath(member.name), f"{path}, {member.name}"
                if member.isfile() and _is_corpus_file(member_path.name) and (file := archive.extractfile(member)):
                    _check_size(member.size, location)
                    yield member_path, file.read(), location
            # tarfile stops before the gzip trailer. Reading it verifies the checksum, which detects corruption.
            stream.read(MAX_MEMBER_BYTES)
    except (tarfile.TarError, BadGzipFile, EOFError, zlib.error) as error:
        raise RehearError(f"{path}: corrupt or truncated archive: {error}") from error


def _check_size(size_bytes: int, location: str) -> None:
    if size_bytes > MAX_MEMBER_BYTES:
        raise RehearError(f"{location}: {size_bytes:,} bytes, over the limit of {MAX_MEMBER_BYTES:,} per file")
