"""Selection of the reader for a path: by suffix, and for JSON files and archives by content."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..atomic_files import TEMPORARY_DIRECTORY_PREFIX
from ..dialogues import Dialogue
from ..errors import RehearError
from . import dstc2, dstc11, dstc11_audio, multiwoz
from .chat_logs import find_dialogue_id, find_messages, is_message, parse_messages
from .dialogue_file import parse_dialogue, read_dialogue_file
from .read_context import ReadContext
from .row_grouping import group_rows
from .table_readers import (
    find_turns_header,
    is_turns_header,
    parse_json_rows,
    read_delimited_rows,
    read_parquet_rows,
    read_table_rows,
)
from .table_rows import TableRow, get_mapped_headers, resolve_column
from .text_files import (
    MAX_JSON_BYTES,
    get_format_suffix,
    parse_json,
    read_json_bytes,
    read_json_lines,
    read_json_text,
    read_lines,
)
from .vendors.files import split_json_values
from .vendors.responses import build_dialogues, is_response, parse_responses

_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".sse")


class DialogueSource(NamedTuple):
    path: Path
    dialogues: Iterable[Dialogue]
    is_challenge: bool = False
    """Whether this is a DSTC11 challenge file, which holds only some fields of its dialogues."""
    is_response: bool = False
    """Whether the file holds a speech vendor's responses."""


def list_input_files(path: Path) -> list[Path]:
    """Return the files that reading `path` depends on."""
    if not path.is_dir():
        return [path]
    files = [file for file in _list_directory(path) if file.is_file()]
    log_files = [file for file in files if get_format_suffix(file) in _LOG_SUFFIXES]
    audio_files = [file for file in files if dstc11_audio.is_hdf5(file.name)]
    multiwoz_files = [file for file in files if file.name == "data.json" or file.stem.lower() in multiwoz.SPLIT_LISTS]
    return dstc2.list_dstc2_files(path) or audio_files or (multiwoz_files if len(multiwoz_files) > 1 else log_files)


def _list_directory(directory: Path) -> list[Path]:
    """Return the files and unfollowed directory links under `directory`, except dotfiles and Excel's lock files."""
    entries = (entry for entry in directory.rglob("*") if not entry.name.startswith((".", "~$")))
    # An output that is being written to `directory`, or that a killed command left there, is not an input.
    entries = (entry for entry in entries if not entry.parent.name.startswith(TEMPORARY_DIRECTORY_PREFIX))
    return sorted(entry for entry in entries if entry.is_symlink() or not entry.is_dir())


def has_audio(path: Path) -> bool:
    """Return whether `path` is a DSTC11 HDF5 file or contains one."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(map(dstc11_audio.is_hdf5, archive.namelist()))
    return any(dstc11_audio.is_hdf5(file.name) for file in list_input_files(path))


def detect_sources(path: Path, context: ReadContext) -> Iterator[DialogueSource]:
    if not path.exists():
        raise RehearError(f"{path}: no such file or directory")
    if not path.is_dir():
        yield _FileReader(path, context).detect_source()
        return
    files, is_corpus = list_input_files(path), True
    if dstc2.list_dstc2_files(path):
        yield DialogueSource(path, dstc2.read_dstc2(path))
    elif files and dstc11_audio.is_hdf5(files[0].name):
        yield DialogueSource(path, dstc11_audio.read_hypotheses(path), is_challenge=True)
    elif any(file.stem.lower() in multiwoz.SPLIT_LISTS for file in files):
        yield DialogueSource(path, multiwoz.read_multiwoz({file.name: read_json_bytes(file) for file in files}, path))
    else:
        files, is_corpus = [file for file in files if _is_log_file(file, context)], False
        if not files:
            raise RehearError(
                f"{path}: no dialogues found: no corpus, and no table or {', '.join(_LOG_SUFFIXES[:3])} log"
            )
        yield from (_FileReader(file, context).detect_source() for file in files)
    for file in sorted(set(_list_directory(path)) - set(files)):
        # A corpus comes with documentation, scripts and an ontology, so only other logs are reported beside it.
        if not is_corpus or (
            get_format_suffix(file) in _LOG_SUFFIXES and "scripts" not in file.relative_to(path).parts
        ):
            context.skipped.record(file, f"skipped: not recognized as part of the input {path}", list_all=True)


def _is_log_file(path: Path, context: ReadContext) -> bool:
    """Return whether a file found in a directory is read. A `.txt` file may also be a README or a name list."""
    return get_format_suffix(path) != ".txt" or is_turns_header(find_turns_header(path, context).cells, context)


class _FileReader(NamedTuple):
    path: Path
    context: ReadContext

    def detect_source(self) -> DialogueSource:
        path, suffix = self.path, get_format_suffix(self.path)
        if dstc2.is_archive(path):
            return DialogueSource(path, dstc2.read_dstc2(path))
        if has_audio(path):
            return DialogueSource(path, dstc11_audio.read_hypotheses(path), is_challenge=True)
        if suffix == ".zip":
            return self._read_zip_archive()
        if suffix == ".parquet":
            return self._read_parquet()
        if suffix == ".xlsx":
            return DialogueSource(path, self._read_workbook())
        if suffix == ".txt" and next(self._read_nonblank_lines(), "").lstrip().lower().startswith("line_nr"):
            return DialogueSource(path, dstc11.read_challenge_text(path, self.context.encoding), is_challenge=True)
        if suffix in (".csv", ".tsv", ".txt"):
            return self._read_table(read_delimited_rows(path, self.context))
        if suffix == ".json":
            return self._read_json()
        if suffix == ".sse":
            values = split_json_values(read_json_text(path, self.context.encoding), path)
            return self._read_responses(record for value in values for record in value.list_records())
        if suffix in (".jsonl", ".ndjson"):
            is_array = next(self._read_nonblank_lines(), "").strip() == "["
            return self._read_json() if is_array else self._read_json_lines()
        hint = "save the spreadsheet as .xlsx or CSV" if suffix in (".xls", ".xlsm", ".ods") else "see docs/formats.md"
        raise RehearError(f"{path}: unknown format; expected {', '.join(_LOG_SUFFIXES)} or a corpus: {hint}")

    @property
    def _file_stem(self) -> str:
        return Path(self.path.name.removesuffix(".gz")).stem

    def _read_nonblank_lines(self) -> Iterator[str]:
        return filter(str.strip, read_lines(self.path, self.context.encoding))

    def _read_table(self, rows: Iterable[TableRow]) -> DialogueSource:
        return DialogueSource(self.path, group_rows(rows, str(self.path), self._file_stem, self.context))

    def _is_response(self, record: Any) -> bool:
        """Return whether `record` is a vendor's response, unless `--column` makes it a table row."""
        mapped_headers = get_mapped_headers(self.context.columns)
        return is_response(record) and not any(
            resolve_column(k, self.context.columns) in mapped_headers for k in record
        )

    def _read_responses(self, records: Iterable[tuple[str, Any]]) -> DialogueSource:
        return DialogueSource(self.path, build_dialogues(parse_responses(records), self._file_stem), is_response=True)

    def _read_parquet(self) -> DialogueSource:
        import pyarrow as pa
        import pyarrow.parquet as pq

        from ..turns_table import read_turns

        with suppress(pa.ArrowException, OSError):  # `read_turns` reports invalid Parquet.
            if b"rehear.format" not in (pq.read_schema(self.path).metadata or {}):
                return self._read_table(read_parquet_rows(self.path, self.context))
        return DialogueSource(self.path, read_turns(self.path))

    def _read_workbook(self) -> Iterator[Dialogue]:
        from .spreadsheets import read_worksheets

        context = self.context
        tables = read_worksheets(
            self.path,
            lambda header: bool(resolve_column(header, context.columns)),
            lambda headers: is_turns_header(headers, context),
            context,
        )
        for index, table in enumerate(tables, 1):
            stem = self._file_stem if index == 1 else f"{self._file_stem}-sheet{index}"
            yield from group_rows(read_table_rows(table, context), table.header_location, stem, context)

    def _read_json_lines(self) -> DialogueSource:
        first_line, first_record = next(self._read_nonblank_lines(), ""), None
        with suppress(RehearError):  # `read_dialogue_file` reports invalid JSON.
            first_record = parse_json(first_line, "")
        source = self._read_records(first_record, read_json_lines(self.path, self.context.encoding))
        return source or DialogueSource(self.path, read_dialogue_file(self.path, self.context))

    def _is_json_lines(self) -> bool:
        """Return whether the first line of a `.json` file is a complete value that another line follows."""
        with suppress(RehearError):
            lines = list(islice(self._read_nonblank_lines(), 2))
            return len(lines) == 2 and isinstance(parse_json(lines[0], ""), dict | list)
        return False

    def _read_json(self) -> DialogueSource:
        path = self.path
        if self._is_json_lines():
            return self._read_json_lines()
        content = parse_json(read_json_text(path, self.context.encoding), str(path), multiwoz.strip_annotations)
        if self._is_response(content):
            return self._read_responses([(str(path), content)])
        if multiwoz.is_multiwoz(content):
            return DialogueSource(path, multiwoz.parse_multiwoz(content, {}, path))
        if find_messages(content) is not None and not self._is_message_table(content):
            return DialogueSource(path, [self._parse_chat_log(str(path), content, self._file_stem)])
        if dstc11.is_state_file(content) and "turns" not in content and find_messages(content) is None:
            return DialogueSource(path, dstc11.read_states(content, path), is_challenge=True)
        items = (find_messages(content) or [content]) if not isinstance(content, list) else content
        records = [(f"{path}, item {index}", record) for index, record in enumerate(items, 1)]
        source = self._read_records(items[0], records)
        return source or DialogueSource(path, (parse_dialogue(r, location, self.context) for location, r in records))

    def _is_message_table(self, log: Any) -> bool:
        """Return whether the messages of `log` carry their own dialogue ids or turn ids, like the rows of a table."""
        if find_dialogue_id(log):
            return False
        messages = (item for item in find_messages(log) or () if isinstance(item, dict) and item.get("role"))
        keys = {key for message in messages if message["role"] != "tool" for key in message}
        return any(resolve_column(key, self.context.columns) in ("dialogue_id", "turn") for key in keys)

    def _read_records(self, first_record: Any, records: Iterable[tuple[str, Any]]) -> DialogueSource | None:
        """Read chat logs or table rows, depending on `first_record`. Return `None` for dialogue records."""
        if self._is_response(first_record):
            return self._read_responses(records)
        if find_messages(first_record) is not None:
            logs = enumerate(records, 1)
            return DialogueSource(self.path, (self._parse_chat_log(*log, f"{self._file_stem}-{i}") for i, log in logs))
        keys = list(first_record) if isinstance(first_record, dict) else []
        is_row = is_message(first_record) or any(resolve_column(key, self.context.columns) for key in keys)
        if is_row and "turns" not in (key.strip().lower() for key in keys):
            return self._read_table(parse_json_rows(records, self.context))
        return None

    def _parse_chat_log(self, location: str, record: Any, default_id: str) -> Dialogue:
        if (messages := find_messages(record)) is None:
            raise RehearError(f"{location}: expected a list of messages with 'role' and 'content'")
        located_messages = ((f"{location}, message {index}", message) for index, message in enumerate(messages, 1))
        return Dialogue(find_dialogue_id(record) or default_id, parse_messages(located_messages, self.context))

    def _read_zip_archive(self) -> DialogueSource:
        path = self.path
        try:
            with zipfile.ZipFile(path) as archive:
                members = {Path(m.filename).name: m for m in archive.infolist() if "__MACOSX" not in m.filename}
                split_lists = [name for name in members if Path(name).stem.lower() in multiwoz.SPLIT_LISTS]
                json_names = [name for name in members if name.endswith(".json") and name not in split_lists]
                data_names = ["data.json"] if "data.json" in members else json_names
                if len(data_names) != 1:
                    raise RehearError(f"{path}: contains neither MultiWOZ's data.json nor DSTC11's .hd5 files")
                if any(members[name].file_size > MAX_JSON_BYTES for name in data_names + split_lists):
                    raise RehearError(f"{path}: an archive member is over the limit of {MAX_JSON_BYTES:,} bytes")
                files = {name: archive.read(members[name]) for name in data_names + split_lists}
        except (zipfile.BadZipFile, zlib.error) as error:
            raise RehearError(f"{path}: corrupt or truncated archive: {error}") from error
        return DialogueSource(path, multiwoz.read_multiwoz(files, path))
