"""Defines the `rehear train` and `rehear predict` commands."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ...data_contracts.errors import RehearError
from .flow_runner import run_flow
from .options import (
    ColumnOptions,
    EncodingOption,
    OutputFileOption,
    format_help_examples,
    print_json,
    validate_output_path,
    write_output,
)

model_app = typer.Typer()

NameFileOptions = Annotated[
    list[Path] | None,
    typer.Option(
        "--names", metavar="FILE", help="Name list: one name per line, or 'name' and 'aliases' columns; repeatable."
    ),
]


@model_app.command(
    "train",
    epilog=format_help_examples(
        "train calls.csv --names branches.txt --out model",
        "train calls.csv review.csv --names branches.txt --column user=Transcript --minutes 30 --out model",
    ),
)
def train_command(
    dialogues: Annotated[list[Path], typer.Argument(help="Dialogue logs, in any format that ingest reads.")],
    model_directory: Annotated[Path, typer.Option("--out", metavar="MODEL_DIR", help="Output model directory.")],
    names: NameFileOptions = None,
    minutes: Annotated[float, typer.Option(metavar="N", help="Approximate time budget of the run.")] = 15,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
    tts_turns: Annotated[
        int, typer.Option("--speak", metavar="TURNS", help="Number of text-only turns to synthesize and transcribe.")
    ] = 0,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="base_model, precision, prune, seed, times_like or later_names."
        ),
    ] = None,
    report_directory: Annotated[
        Path | None, typer.Option("--report", metavar="DIR", help="Report directory. Default: in REHEAR_HOME/reports.")
    ] = None,
) -> None:
    """Train the models that the input columns support, save them, and print the path of the evaluation report."""
    from ...data_contracts.readers.table_rows import parse_columns, split_column_options
    from ..experiments import load_request

    parse_columns(split_column_options(columns or ())[0])
    if missing_paths := [path for path in (*dialogues, *(names or ())) if not path.exists()]:
        raise RehearError(f"{missing_paths[0]}: no such file or directory")
    paths = {"dialogues": dialogues, "names": names or []}
    inputs = {key: [str(path.absolute()) for path in files] for key, files in paths.items()}
    options = {"out": str(model_directory.absolute()), "minutes": minutes, "columns": columns or [], "speak": tts_turns}
    run_flow("train", load_request(inputs | options | {"encoding": encoding}, assignments or ()), report_directory)


@model_app.command(
    "predict",
    epilog=format_help_examples(
        "predict model calls.csv --out corrected.csv",
        "predict model --say 'a train to rose pine'",
        "predict calls.csv --names branches.txt --out corrected.csv",
    ),
)
def predict_command(
    model_directory: Annotated[
        Path | None, typer.Argument(metavar="[MODEL_DIR]", help="Output of train or run. Optional with --names.")
    ] = None,
    dialogues: Annotated[
        Path | None, typer.Argument(help="Dialogues with hypotheses ('asr'), in any format that ingest reads.")
    ] = None,
    output_path: OutputFileOption = None,
    hypotheses: Annotated[
        list[str] | None,
        typer.Option("--say", metavar="TEXT", help="One turn's hypothesis, instead of a file; repeat for a dialogue."),
    ] = None,
    names: NameFileOptions = None,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Predict only this split.")] = None,
    text_input: Annotated[bool, typer.Option("--written", help="Use transcripts ('user') as text input.")] = False,
    threads: Annotated[int | None, typer.Option(min=1, metavar="N", help="CPU threads. Default: all cores.")] = None,
) -> None:
    """Correct each turn and track the dialogue state, exactly as Pipeline does in a live dialogue."""
    from ...data_contracts.readers.corpus import read_prediction_inputs
    from ...data_contracts.readers.name_lists import read_name_entries
    from ...data_contracts.readers.table_rows import parse_columns, split_column_options
    from ...models.pipeline.pipeline import Pipeline

    if names and not (dialogues or hypotheses):
        model_directory, dialogues = None, model_directory
    if not (model_directory or names):
        raise RehearError("pass MODEL_DIR, or --names FILE to repair names and times without a model")
    if bool(dialogues) == bool(hypotheses) or (hypotheses and output_path):
        raise RehearError("pass either DIALOGUES (optionally with --out) or --say")
    validate_output_path(output_path, [dialogues, model_directory, *(names or ())])
    turn_columns, name_columns = split_column_options(columns or ())
    pipeline = Pipeline.load(model_directory, threads) if model_directory else Pipeline.from_names([])
    pipeline.add_names(entry for file in names or () for entry in read_name_entries(file, name_columns, encoding))
    if dialogues:
        inputs = read_prediction_inputs(dialogues, parse_columns(turn_columns), split, text_input, encoding)
        write_output(pipeline.predict(inputs), output_path)
    conversation = pipeline.start()
    for text in hypotheses or ():
        print_json(json.dumps(asdict(conversation.hear(text)), ensure_ascii=False))
