"""Provides the options, help examples and output functions that several commands share."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...data_contracts.output_paths import prepare_output_path

if TYPE_CHECKING:
    from ...data_contracts.dialogues import Dialogue

ColumnOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="COLUMN=HEADER", help="Map a column to a header, such as user=Transcript or ignore=Notes."
    ),
]
EncodingOption = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="Encoding of the text inputs, such as cp1252. Default: UTF-8."),
]
OutputFileOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="FILE", help="A .jsonl, .parquet, .csv or .tsv file. Default: JSON Lines on stdout."),
]


def format_help_examples(*commands: str) -> str:
    # \b prevents Click from rewrapping the lines into one paragraph.
    return "\b\nExamples:\n" + "\n".join(f"  rehear {command}" for command in commands)


def validate_output_path(output_path: Path | None, input_paths: Sequence[Path | None]) -> None:
    """Reject a dialogue file that has no writer or may not be written, and create its parent directory."""
    from ...data_contracts.readers.corpus import get_corpus_writer

    if output_path:
        get_corpus_writer(output_path)
        prepare_output_path(output_path, input_paths)


def print_json(line: str) -> None:
    """Write `line` to stdout as UTF-8, which JSON requires regardless of the locale."""
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


def write_output(dialogues: Iterable[Dialogue], output_path: Path | None) -> None:
    from ...data_contracts.readers.corpus import write_corpus
    from ...data_contracts.readers.dialogue_file import serialize_dialogue

    counts = [0, 0]

    def count_dialogues() -> Iterator[Dialogue]:
        for dialogue in dialogues:
            counts[:] = counts[0] + 1, counts[1] + len(dialogue.turns)
            yield dialogue

    if output_path:
        write_corpus(count_dialogues(), output_path)
        print(f"{output_path}: {counts[0]:,} dialogues, {counts[1]:,} turns")
    else:
        for dialogue in dialogues:
            print_json(serialize_dialogue(dialogue))
