"""Reading, format selection and writing for `rehear correct`."""

import gzip
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....data_contracts.atomic_files import atomic_write
from ....data_contracts.dialogues import Dialogue, Turn
from ....data_contracts.errors import RehearError
from ....data_contracts.output_paths import prepare_output_path
from ....data_contracts.readers.text_files import get_format_suffix, is_gzip, open_text
from ....data_contracts.readers.vendors.files import RESPONSE_SUFFIXES, split_json_values
from ....data_contracts.readers.vendors.records import Segment
from ...pipeline.pipeline import Pipeline
from .response_formats import correct_responses
from .text_formats import TIMING_LINE, TextFormat, correct_text
from .transcript_edits import diff_transcripts

SUFFIXES = (*RESPONSE_SUFFIXES, ".txt", ".srt", ".vtt")
MAX_FILE_CHARACTERS = 100_000_000

_JSON_START = re.compile(r'\s*(?:data: ?|\[\s*)?\{\s*"')


@dataclass(frozen=True)
class CorrectionPlan:
    """A plan pairs each input file with its output file."""

    output_paths: dict[Path, Path]
    skipped_paths: list[Path]
    """The files of input directories that have no supported suffix."""

    def prepare_outputs(self, other_inputs: Sequence[Path | None]) -> None:
        """Raise unless every output may be written, and create the parent directories."""
        # Passing every input for every output would take quadratic time, and only the same inode can conflict.
        inputs_by_inode: dict[int, list[Path]] = {}
        for path in (*self.output_paths, *self.skipped_paths):
            inputs_by_inode.setdefault(path.stat().st_ino, []).append(path)
        for output_path in self.output_paths.values():
            resolved = output_path.resolve()
            candidates = inputs_by_inode.get(resolved.stat().st_ino, []) if resolved.exists() else []
            prepare_output_path(output_path, [*candidates, *other_inputs])


def plan_correction(input_paths: Sequence[Path], output_path: Path, *, is_directory: bool = False) -> CorrectionPlan:
    """Map files to `output_path`, which is a directory if `is_directory`, if it is one, or if there are several."""
    relative_paths: dict[Path, Path] = {}
    skipped_paths = []
    for path in input_paths:
        if not path.exists():
            raise RehearError(f"{path}: no such file or directory")
        if not path.is_dir():
            if get_format_suffix(path) not in SUFFIXES:
                raise RehearError(f"{path}: unknown format; expected {', '.join(SUFFIXES)}. For a table, use predict")
            relative_paths[path] = Path(path.name)
            continue
        if output_path.resolve().is_relative_to(path.resolve()):
            raise RehearError(f"{output_path}: the output is inside the input directory {path}; choose another path")
        files = sorted(file for file in path.rglob("*") if file.is_file() and not file.name.startswith("."))
        if not (supported := {f: f.relative_to(path) for f in files if get_format_suffix(f) in SUFFIXES}):
            raise RehearError(f"{path}: no file ends in {', '.join(SUFFIXES)}")
        relative_paths |= supported
        skipped_paths += [file for file in files if file not in supported]
    if not (is_directory or output_path.is_dir() or len(input_paths) > 1 or input_paths[0].is_dir()):
        suffixes = [(get_format_suffix(path), is_gzip(path)) for path in (input_paths[0], output_path)]
        if suffixes[0] != suffixes[1] and (suffixes[1][0] or suffixes[0][1] or suffixes[1][1]):
            raise RehearError(f"{output_path}: the output has the format of {input_paths[0]}; give it the same suffix")
        return CorrectionPlan({input_paths[0]: output_path}, [])
    if output_path.exists() and not output_path.is_dir():
        raise RehearError(f"{output_path}: --out must be a directory, because there are several input files")
    sources: dict[str, Path] = {}
    for path, relative_path in relative_paths.items():
        # Case is ignored, because some file systems ignore it.
        if (other := sources.setdefault(str(relative_path).lower(), path)) != path:
            raise RehearError(f"{other} and {path} have the same output {relative_path}; pass their parent directory")
    return CorrectionPlan({path: output_path / name for path, name in relative_paths.items()}, skipped_paths)


def correct_file(pipeline: Pipeline, path: Path, output_path: Path, encoding: str | None = None) -> int:
    """Write the correction of `path` to `output_path` in the same format and encoding, and return the edit count."""
    with open_text(path, encoding) as file:
        file.reconfigure(newline="")  # type: ignore[attr-defined]
        text, encoding = file.read(MAX_FILE_CHARACTERS + 1), file.encoding
    if len(text) > MAX_FILE_CHARACTERS:
        raise RehearError(f"{path}: over the limit of {MAX_FILE_CHARACTERS:,} characters; split the file")
    transcripts: dict[Segment, str] = {}

    def correct_segments(segments: Sequence[Segment]) -> dict[Segment, str]:
        transcripts.update(_predict_transcripts(pipeline, segments, path))
        return transcripts

    try:
        if get_format_suffix(path) in RESPONSE_SUFFIXES or _JSON_START.match(text):
            corrected = correct_responses(text, split_json_values(text, path), correct_segments)
        else:
            corrected = correct_text(text, _detect_text_format(text, path), correct_segments)
        content = corrected.encode(encoding)
    except UnicodeEncodeError as error:
        character = error.object[error.start : error.end]
        raise RehearError(f"{path}: {encoding} cannot encode {character!r}; save the file as UTF-8") from error
    except ValueError as error:
        raise RehearError(f"{path}: {error}") from error
    with atomic_write(output_path, private=True) as temporary_path:
        if corrected == text:
            shutil.copyfile(path, temporary_path)
        else:
            temporary_path.write_bytes(gzip.compress(content, mtime=0) if is_gzip(path) else content)
    return sum(len(diff_transcripts(segment.hypotheses[0].text, text)) for segment, text in transcripts.items())


def _detect_text_format(text: str, path: Path) -> TextFormat:
    """Check the content too, because subtitles are often saved as `.txt` and their timestamps resemble times."""
    if get_format_suffix(path) == ".vtt" or text.startswith("WEBVTT"):
        return "vtt"
    return "srt" if get_format_suffix(path) == ".srt" or TIMING_LINE.search(text) else "text"


def _predict_transcripts(pipeline: Pipeline, segments: Sequence[Segment], path: Path) -> dict[Segment, str]:
    """Correct each segment as a dialogue of one turn, so that interim results and other speakers are no history."""
    dialogues: dict[Segment, Dialogue] = {}
    system_utterance = ""
    for number, segment in enumerate(segments, 1):
        if text := segment.hypotheses[0].text:
            turn = Turn("" if segment.is_system else system_utterance, {"asr": segment.hypotheses})
            dialogues[segment] = Dialogue(f"{path} (segment {number})", (turn,))
            system_utterance = text if segment.is_system else ""
    results = zip(dialogues, pipeline.iterate_results(dialogues.values()), strict=True)
    transcripts = ((segment, result.transcript) for segment, (_, [result]) in results)
    return {segment: text for segment, text in transcripts if text.split() != segment.hypotheses[0].text.split()}
