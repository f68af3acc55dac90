"""Defines the `rehear api` and `rehear export` commands."""

import logging
import os
from copy import copy
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ...data_contracts.errors import RehearError
from .model import NameFileOptions
from .options import ColumnOptions, EncodingOption, format_help_examples

serving_app = typer.Typer()


@serving_app.command(
    "api", epilog=format_help_examples("api --names branches.txt", "api model --names names.parquet --port 8080")
)
def api_command(
    model_directory: Annotated[
        Path | None, typer.Argument(metavar="[MODEL_DIR]", help="Output of train, run or export. Default: repair only.")
    ] = None,
    names: NameFileOptions = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Bind address. A non-loopback address requires REHEAR_API_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="TCP port; 0 selects a free one.")] = 8000,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
    threads: Annotated[int | None, typer.Option(min=1, metavar="N", help="CPU threads. Default: all cores.")] = None,
    max_pending: Annotated[
        int, typer.Option(min=1, metavar="N", help="Limit of queued and running turns; further ones get status 503.")
    ] = 64,
) -> None:
    """Serve POST /v1/turns, GET /health and GET /metrics, and print the URL. Changed name lists are reloaded."""
    from ...data_contracts.readers.name_lists import read_name_entries
    from ...data_contracts.readers.table_rows import split_column_options
    from ...models.hardware import get_thread_count
    from ...models.pipeline.pipeline import Pipeline
    from ...models.serving import api_server
    from ...models.serving.api import create_app
    from ...models.serving.name_reloading import ReloadingPipeline

    turn_columns, name_columns = split_column_options(columns or ())
    if turn_columns:
        raise RehearError(f"--column {turn_columns[0]}: api reads only name lists; expected name=HEADER")
    token = os.environ.get("REHEAR_API_TOKEN", "").strip() or None
    with api_server.bind_socket(host, port, token) as listener:
        model = Pipeline.load(model_directory, threads) if model_directory else None

        def create_pipeline(listed_names: list[Any]) -> Pipeline:
            if not model:
                return Pipeline.from_names(listed_names)
            pipeline = copy(model)  # shares the weights, and leaves the names of `model` unchanged
            pipeline.add_names(listed_names)
            return pipeline

        source = ReloadingPipeline(create_pipeline, partial(read_name_entries, columns=name_columns), names or ())
        # With two turns per thread, one runs Python code while the other decodes.
        app = create_app(source, token=token, worker_count=2 * (threads or get_thread_count()), max_pending=max_pending)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("rehear").setLevel(logging.INFO)
        print(api_server.format_url(listener), flush=True)
        api_server.create_server(app).run([listener])


@serving_app.command("export", epilog=format_help_examples("export model --out served-model"))
def export_command(
    model_directory: Annotated[Path, typer.Argument(metavar="MODEL_DIR", help="Output of train or run.")],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR", help="Output model directory.")],
) -> None:
    """Copy only the files that inference reads, for deployment. The copy gives the same results."""
    from ...models.serving.export import export_model_directory

    export_model_directory(model_directory, output_directory)
    size_bytes = sum(path.stat().st_size for path in output_directory.rglob("*") if path.is_file())
    print(f"{output_directory}: {size_bytes / 1e6:,.1f} MB")
