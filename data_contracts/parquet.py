"""Versioned Parquet formats, whose schemas are validated on every read and write."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .errors import RehearError

_ROW_GROUP_SIZE = 8192
_READ_BATCH_SIZE = 1024


def make_required_field(name: str, data_type: pa.DataType) -> pa.Field:
    return pa.field(name, data_type, nullable=False)


@dataclass(frozen=True)
class TableFormat:
    name: str
    version: int
    schema: pa.Schema
    earlier_schemas: Mapping[int, pa.Schema] = field(default_factory=dict)
    """The schemas of the earlier versions that are still read."""

    @property
    def file_name(self) -> str:
        """Return the table's file name inside an artifact."""
        return f"{self.name}.parquet"

    def write(self, rows: Iterable[Mapping[str, Any]], path: Path) -> None:
        """Stream `rows` to `path`. Arrow rejects a value of the wrong type and a null in a required column."""
        remaining_rows = iter(rows)
        with self._open_writer(path) as writer:
            while row_group := list(islice(remaining_rows, _ROW_GROUP_SIZE)):
                writer.write_table(pa.Table.from_pylist(row_group, self.schema))

    def write_table(self, table: pa.Table, path: Path) -> None:
        with self._open_writer(path) as writer:
            writer.write_table(table)

    def _open_writer(self, path: Path) -> pq.ParquetWriter:
        schema = self.schema.with_metadata({"rehear.format": self.name, "rehear.version": str(self.version)})
        return pq.ParquetWriter(path, schema, compression="zstd")

    def read(self, path: Path) -> Iterator[dict[str, Any]]:
        self.validate_file(path)
        try:
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(_READ_BATCH_SIZE, use_threads=False):
                    yield from batch.to_pylist()
        except (pa.ArrowException, OSError) as error:
            raise RehearError(f"{path}: corrupt Parquet data: {error}") from error

    def validate_file(self, path: Path) -> None:
        try:
            schema = pq.read_schema(path)
        except (pa.ArrowException, OSError) as error:
            raise RehearError(f"{path}: not readable as Parquet: {error}") from error
        metadata = schema.metadata or {}
        if metadata.get(b"rehear.format") != self.name.encode():
            raise RehearError(f"{path}: not a {self.name} table; expected the metadata rehear.format={self.name}")
        schemas = {
            str(version): schema for version, schema in {**self.earlier_schemas, self.version: self.schema}.items()
        }
        if (version := metadata.get(b"rehear.version", b"?").decode()) not in schemas:
            raise RehearError(
                f"{path}: {self.name} format {version} is unsupported, expected {self.version}; upgrade rehear"
            )
        for expected in schemas[version]:
            if expected.name not in schema.names:
                raise RehearError(f"{path}: the column '{expected.name}' is missing")
            if not (actual := schema.field(expected.name)).equals(expected):
                raise RehearError(f"{path}: the column '{expected.name}' is {actual}, expected {expected}")
