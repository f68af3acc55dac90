"""Parses GeoNames dumps (tab-separated text, usually zipped with a readme) and Wikidata SPARQL responses."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO

from ..data_contracts.config.sources import NameSource
from ..data_contracts.errors import RehearError
from ..data_contracts.readers.text_files import decode_json
from .name_cleaning import clean_name

MAX_UNPACKED_BYTES = 4_000_000_000
_MAX_LINE_LENGTH = 100_000
_NAME_FIELD, _CLASS_FIELD, _CODE_FIELD = 1, 6, 7
# Wikidata's label service returns the entity ID or URI for an item without a label.
_ENTITY_ID = re.compile(r"Q[0-9]+|https?://\S+")


def parse_geonames_dump(body: bytes, source: NameSource) -> list[str]:
    features, names = set(source.effective_features), dict[str, None]()
    try:
        for file in _open_dump_files(body):
            reader = io.TextIOWrapper(file, encoding="utf-8-sig")
            for line_number, line in enumerate(iter(partial(reader.readline, _MAX_LINE_LENGTH), ""), 1):
                fields = line.split("\t", _CODE_FIELD + 1)
                if len(fields) <= _CODE_FIELD and line.strip():
                    raise RehearError(f"line {line_number} is not a GeoNames record")
                if line.strip() and (
                    fields[_CLASS_FIELD] in features or f"{fields[_CLASS_FIELD]}.{fields[_CODE_FIELD]}" in features
                ):
                    names[fields[_NAME_FIELD]] = None
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise RehearError(f"invalid or truncated GeoNames dump: {error}") from error
    return list(filter(None, map(clean_name, names)))


def _open_dump_files(body: bytes) -> Iterator[IO[bytes]]:
    if not body.startswith(b"PK"):
        yield io.BytesIO(body)
        return
    archive = zipfile.ZipFile(io.BytesIO(body))
    members = [m for m in archive.infolist() if m.filename.endswith(".txt") and m.filename.lower() != "readme.txt"]
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise RehearError(f"the uncompressed dump exceeds {MAX_UNPACKED_BYTES:,} bytes")
    yield from map(archive.open, members)


def parse_wikidata_response(body: bytes, source: NameSource) -> list[str]:
    """Return the values of `source.column`, or else of the first variable that ends in `Label`.

    The values are deduplicated, because SPARQL joins repeat items.
    """
    try:
        response = decode_json(body)
        variables = response["head"]["vars"]
        label_variables = [name for name in variables if name.endswith("Label")] or variables
        candidates = [name.lstrip("?") for name in source.column] or label_variables
        if not (variable := next((name for name in candidates if name in variables), None)):
            raise RehearError(f"column must be one of the response's variables: {', '.join(variables)}")
        values = [row[variable]["value"] for row in response["results"]["bindings"] if variable in row]
        return list(dict.fromkeys(name for v in values if not _ENTITY_ID.fullmatch(v) and (name := clean_name(v))))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RehearError(
            f"invalid or truncated SPARQL JSON response; the query may have timed out: {error}"
        ) from error
