"""Defines the `rehear` command. Subcommands import lazily, so that `--help` and `score` start quickly."""

import json
import os
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ...data_contracts.errors import RehearError
from ...data_contracts.output_paths import REPORT_DIRECTORY, prepare_output_path
from .distribution import describe_missing_module
from .flow_runner import configure_step_logging, run_flow
from .model import model_app
from .options import ColumnOptions, EncodingOption, format_help_examples, validate_output_path, write_output
from .serving import serving_app
from .speech import speech_app
from .store import store_app
from .vendors import vendors_app

app = typer.Typer(
    help="Corrects ASR errors, predicts dialogue acts and tracks the dialogue state.",
    epilog=format_help_examples("run demo", "score calls.csv", "train calls.csv --names branches.txt --out model"),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(model_app)
app.add_typer(serving_app)
app.add_typer(vendors_app)
app.add_typer(speech_app)
app.add_typer(store_app, name="store")


class FlowName(StrEnum):
    demo = "demo"
    dstc2 = "dstc2"
    dstc11 = "dstc11"
    repair = "repair"
    name_scorer = "name-scorer"


class PresetName(StrEnum):
    quick = "quick"
    cpu = "cpu"
    paper = "paper"


@app.command(
    "run",
    epilog=format_help_examples(
        "run demo",
        "run dstc11 --preset cpu --data corpora",
        "run dstc2 --only joint-multitask --set seeds=[0,1,2]",
        "run dstc2 --config mine.toml --set training.learning_rate=1e-4",
        "run dstc11 --preset cpu --beside results/dstc11",
        "run repair --data corpora",
    ),
)
def run_command(
    flow: Annotated[
        FlowName,
        typer.Argument(
            help="demo: end-to-end run. dstc2, dstc11: the papers' tables. repair: name and time repair. "
            "name-scorer: fits the name scorer."
        ),
    ],
    preset: Annotated[PresetName, typer.Option(help="quick: minutes. cpu: hours. paper: GPU.")] = PresetName.quick,
    data_directory: Annotated[
        Path | None, typer.Option("--data", envvar="REHEAR_DATA", metavar="DIR", help="Corpora. Default: download.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="TOML file that overrides the preset.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Config override; repeatable.")
    ] = None,
    row_names: Annotated[
        list[str] | None, typer.Option("--only", metavar="ROW", help="Row to run; repeatable.")
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Report directory. Default: under REHEAR_HOME/reports.")
    ] = None,
    previous_report: Annotated[
        Path | None, typer.Option("--beside", metavar="DIR", help="Reuse this report's rows; run only the recipe.")
    ] = None,
) -> None:
    """Run an experiment and print the path of its report. Completed steps are read from the cache."""
    from ...data_contracts.config.experiment import RECIPE_NAME
    from .. import experiments

    if output_directory and flow != FlowName.name_scorer:
        prepare_output_path(output_directory, [config], REPORT_DIRECTORY)
    if flow in (FlowName.dstc2, FlowName.dstc11):
        load_config = partial(experiments.load_experiment, flow) if flow == FlowName.dstc2 else experiments.load_dstc11
        experiment = load_config(preset, config, assignments or ())
        if previous_report and row_names:
            raise RehearError("--beside runs only the default recipe and cannot be combined with --only")
        experiment.select_rows([RECIPE_NAME] if previous_report else row_names)
        run_flow(flow, experiment, data_directory, row_names, output_directory, previous_report)
    elif row_names or previous_report:
        raise RehearError(f"{'--only' if row_names else '--beside'} is invalid: the {flow} flow has no rows")
    elif flow == FlowName.demo:
        run_flow(flow, experiments.load_demo(config, assignments or ()), output_directory)
    elif flow == FlowName.name_scorer:
        scorer_config = experiments.load_name_scorer_config(config, assignments or ())
        run_flow("name_scorer", scorer_config, data_directory, output_directory)
    else:
        run_flow(flow, experiments.load_repair_experiment(config, assignments or ()), data_directory, output_directory)


@app.command(
    "crawl", epilog=format_help_examples("crawl --contact you@example.org", "crawl sources.toml --out names.parquet")
)
def crawl_command(
    sources: Annotated[Path | None, typer.Argument(help="Source list. Default: the bundled list.")] = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Dictionary. Default: in REHEAR_HOME/dictionaries.")
    ] = None,
    contact: Annotated[
        str | None, typer.Option(envvar="REHEAR_CONTACT", metavar="TEXT", help="E-mail or URL for the User-Agent.")
    ] = None,
    accept_shrinking: Annotated[
        bool, typer.Option("--accept-shrinking", help="Accept a source whose name count fell by half or more.")
    ] = False,
    dialogues: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Dialogues on which to evaluate any changed names.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="MODEL_DIR", help="Evaluate with this model. Default: repair only.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Encoding of --dialogues, such as cp1252. Default: UTF-8.")
    ] = None,
) -> None:
    """Build a new version of a name dictionary and print its path. A failed source retains its previous names."""
    if output_path and output_path.suffix.lower() != ".parquet":
        raise RehearError(f"{output_path}: --out must end in .parquet")
    if model and not dialogues:
        raise RehearError("--model requires --dialogues to evaluate on")
    if dialogues:
        options = {"accept_shrinking": accept_shrinking, "dialogues": dialogues, "model": model, "encoding": encoding}
        run_flow("crawl_evaluation:crawl_and_evaluate", sources, output_path, contact, **options)
    else:
        run_flow("crawl", sources, output_path, contact, accept_shrinking=accept_shrinking)


@app.command("serve", epilog=format_help_examples("serve", "serve --port 4300"))
def serve_command(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="TCP port to listen on.")] = 4200,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Bind address. A non-loopback address requires REHEAR_PASSWORD.")
    ] = "127.0.0.1",
) -> None:
    """Start the Prefect server and UI, deploy every flow and execute its runs. Prints the URL of the UI.

    If PREFECT_API_URL is set, the flows are deployed to that server instead.
    """
    configure_step_logging()
    from ..service.runner import serve_deployments

    serve_deployments(host, port, os.environ.get("REHEAR_PASSWORD"))


@app.command(
    "ingest",
    epilog=format_help_examples(
        "ingest dstc2_traindev.tar.gz --split dev --out dev.parquet",
        "ingest calls.csv --column user=Transcript --out calls.jsonl",
        "ingest predictions.jsonl --out submission.json",
    ),
)
def ingest_command(
    paths: Annotated[
        list[Path], typer.Argument(help="Tables, dialogue files, chat logs, corpora, or their directories.")
    ],
    output_path: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="A .parquet, .jsonl, .csv, .tsv or DSTC11 submission.json.")
    ],
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Split to select, or to assign to data without splits.")
    ] = None,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
) -> None:
    """Convert corpora and logs to one validated turns table."""
    from ...data_contracts.readers.corpus import read_corpus, select_dialogues
    from ...data_contracts.readers.table_rows import parse_columns

    validate_output_path(output_path, paths)
    dialogues = read_corpus(paths, columns=parse_columns(columns or ()), encoding=encoding)
    write_output(select_dialogues(dialogues, ", ".join(map(str, paths)), split), output_path)


@app.command(
    "score", epilog=format_help_examples("score dstc2_test.tar.gz", "score test.parquet predictions.jsonl.gz --json")
)
def score_command(
    gold: Annotated[Path, typer.Argument(help="References, in any format that ingest reads or writes.")],
    predictions: Annotated[
        Path | None, typer.Argument(help="Predictions. Default: score the 1-best and oracle hypotheses.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one flat JSON object.")] = False,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Score only this split.")] = None,
    recogniser: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first recogniser.")] = None,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
) -> None:
    """Score predictions, in percent. A turn without a prediction counts as an error.

    Word comparison ignores case and sentence punctuation, but not apostrophes or accents.
    """
    from ...data_contracts.readers.table_rows import parse_columns
    from ...models.scoring.metrics import METRICS
    from ...models.scoring.score_files import score_files

    scores, warnings = score_files(gold, predictions, split, recogniser, parse_columns(columns or ()), encoding)
    for warning in warnings:
        print(warning, file=sys.stderr)
    if as_json:
        print(json.dumps(scores))
        return
    titles = {name: metric.title for name, metric in METRICS.items()} | {"oracle_wer": "Oracle WER"}
    print(f"{'Turns':<22}{scores.pop('turns'):>8,}")
    for name, value in scores.items():
        print(f"{titles[name]:<22}{value:>8.2f}")


def main() -> None:
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        message, exit_code = error.format_message(), error.exit_code
        if not sys.argv[1:] or message.startswith("Usage:"):
            print(message)
            sys.exit(exit_code)
    except RehearError as error:
        message, exit_code = str(error), 1
    except ModuleNotFoundError as error:
        message, exit_code = describe_missing_module(error, sys.argv[1:]), 1
    except OSError as error:
        message, exit_code = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    print("rehear:", " ".join(message.split()), file=sys.stderr)
    sys.exit(exit_code)
