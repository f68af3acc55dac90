"""Defines the `rehear correct` and `rehear keyterms` commands."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...data_contracts.atomic_files import atomic_write
from ...data_contracts.errors import RehearError
from ...data_contracts.output_paths import prepare_output_path
from ...models.serving.keyterm_formats import KEYTERM_FORMATS
from .model import NameFileOptions
from .options import ColumnOptions, EncodingOption, format_help_examples

vendors_app = typer.Typer()

VendorName = StrEnum("VendorName", list(KEYTERM_FORMATS))  # type: ignore[misc]


@vendors_app.command(
    "correct",
    epilog=format_help_examples(
        "correct deepgram.json --names branches.txt --out corrected.json",
        "correct talk.srt talk.vtt responses/ --model model --out corrected/",
    ),
)
def correct_command(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Vendors' responses, .txt, .srt or .vtt files, or their directories."),
    ],
    output: Annotated[
        str, typer.Option("--out", metavar="PATH", help="Output file, or a directory for several input files.")
    ],
    model_directory: Annotated[
        Path | None, typer.Option("--model", metavar="DIR", help="Output of train, run or export.")
    ] = None,
    names: NameFileOptions = None,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
) -> None:
    """Correct transcript files, and write each in its own format with its timestamps and other fields."""
    from ...data_contracts.readers.name_lists import read_name_entries
    from ...data_contracts.readers.table_rows import split_column_options
    from ...models.pipeline.pipeline import Pipeline
    from ...models.serving.correction.files import correct_file, plan_correction

    turn_columns, name_columns = split_column_options(columns or ())
    if turn_columns:
        raise RehearError(f"--column {turn_columns[0]}: correct reads no table of turns; expected name=HEADER")
    if not (model_directory or names):
        raise RehearError("pass --names FILE, --model DIR or both")
    plan = plan_correction(paths, Path(output), is_directory=output.endswith(("/", os.sep)))
    pipeline = Pipeline.load(model_directory) if model_directory else Pipeline.from_names([])
    pipeline.add_names(entry for file in names or () for entry in read_name_entries(file, name_columns, encoding))
    plan.prepare_outputs([model_directory, *(names or ())])
    for path in plan.skipped_paths:
        print(f"{path}: skipped: unknown format.", file=sys.stderr)
    for path, output_path in plan.output_paths.items():
        edit_count = correct_file(pipeline, path, output_path, encoding)
        print(f"{output_path}: {edit_count:,} {'edit' if edit_count == 1 else 'edits'}")


@vendors_app.command(
    "keyterms",
    epilog=format_help_examples(
        "keyterms calls.csv --names branches.txt --vendor deepgram",
        "keyterms responses/ --names branches.txt --vendor aws --out vocabulary.txt",
    ),
)
def keyterms_command(
    paths: Annotated[list[Path], typer.Argument(metavar="LOGS...", help="Logs, in any format that ingest reads.")],
    names: NameFileOptions,
    vendor: Annotated[VendorName, typer.Option(case_sensitive=False, help="Selects the format and the limits.")],
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Output file. Default: stdout.")
    ] = None,
    recogniser: Annotated[str | None, typer.Option(metavar="NAME", help="Default: each turn's first.")] = None,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
) -> None:
    """Write the names that the recogniser misses most often, as a vendor's biasing terms and within its limits.

    Each 1-best is compared with its reference ('user'), or with its name repair if it has none.
    """
    from ...data_contracts.readers.corpus import read_corpus
    from ...data_contracts.readers.name_lists import read_name_entries
    from ...data_contracts.readers.table_rows import parse_columns, split_column_options
    from ...models.serving.keyterms import count_name_errors

    if output_path:
        prepare_output_path(output_path, [*paths, *(names or ())])
    turn_columns, name_columns = split_column_options(columns or ())
    entries = [entry for file in names or () for entry in read_name_entries(file, name_columns, encoding)]
    dialogues = read_corpus(paths, columns=parse_columns(turn_columns), encoding=encoding)
    counts = count_name_errors(dialogues, entries, recogniser)
    if not counts.reference_turn_count + counts.repaired_turn_count:
        source = f"of the recogniser '{recogniser}'" if recogniser else "('asr')"
        raise RehearError(f"{', '.join(map(str, paths))}: no hypotheses {source}")
    keyterm_format = KEYTERM_FORMATS[vendor]
    terms, invalid_names = keyterm_format.select_terms(counts.rank_names())
    content = keyterm_format.serialize_terms(terms).encode()
    if output_path:
        with atomic_write(output_path, private=True) as temporary_path:
            temporary_path.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    for name in invalid_names:
        print(f"Skipped {name!r}: {vendor} does not accept its length or characters.", file=sys.stderr)
    print(
        f"{len(terms):,} of {len(counts.errors):,} misrecognized names, covering "
        f"{sum(counts.errors[term] for term in terms):,} of {counts.errors.total():,} errors in "
        f"{counts.reference_turn_count:,} turns with a reference and {counts.repaired_turn_count:,} without.",
        file=sys.stderr,
    )
