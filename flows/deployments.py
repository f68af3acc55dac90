"""Defines the flows that the Prefect UI lists, each with a short parameter form and working defaults.

Prefect reads the form descriptions from the docstrings. Paths refer to the machine that runs `rehear serve`. Prefect
stores the function and parameter names, so renaming them breaks existing deployments.
"""

# ruff: noqa: B006 (list defaults populate the form and are never mutated)

import logging
import os
from pathlib import Path
from typing import Annotated, Literal

from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed
from pydantic import Field

from ..data_contracts.config.train import DemoRequest
from ..data_contracts.paths import get_home_directory
from ..tasks.execution.ray_cluster import create_task_runner
from . import crawl_evaluation as crawl_flow
from . import demo as demo_flow
from . import dstc2 as dstc2_flow
from . import dstc11 as dstc11_flow
from . import train as train_flow
from .demo_corpus import DEMO_DIALOGUES_PATH
from .experiments import load_dstc11, load_experiment, load_request
from .service.forms import define_form_flow

logging.getLogger("rehear").setLevel(logging.INFO)

Preset = Literal["quick", "cpu", "paper"]
Minutes = Annotated[float, Field(gt=0, le=10_000)]
_DEMO_DEFAULTS = DemoRequest()


@define_form_flow("demo", create_task_runner())
def demo(minutes: Minutes = _DEMO_DEFAULTS.minutes, base_model: str = _DEMO_DEFAULTS.base_model) -> State[str]:
    """Train a model on bundled synthetic ferry-booking dialogues, and report the metrics of each stage.

    Args:
        minutes: Approximate time budget of the run.
        base_model: Hugging Face model ID or directory of the pretrained model.
    """
    request, model_directory = DemoRequest(minutes=minutes, base_model=base_model), _get_run_model_directory("demo")
    return _build_final_state(model_directory, demo_flow.demo.fn(request, model_directory=model_directory))


@define_form_flow("train", create_task_runner())
def train(
    dialogues: list[str] = [],
    names: list[str] = [],
    out: str = "",
    minutes: Minutes = 15,
    columns: list[str] = [],
    settings: list[str] = [],
    encoding: str = "",
) -> State[str]:
    """Train a model on your dialogue logs, and report its held-out metrics.

    Args:
        dialogues: Paths of your logs: CSV, TSV, Parquet or JSON Lines. Defaults to the demo corpus.
        names: Paths of your name lists.
        out: Output model directory. A model in it is replaced. Defaults to a new directory in REHEAR_HOME/models.
        minutes: Approximate time budget of the run.
        columns: Column mappings as COLUMN=HEADER, such as user=Transcript.
        settings: Config overrides, such as seed=1.
        encoding: Text encoding of the logs and name lists, such as cp1252. Defaults to UTF-8.
    """
    paths = {
        "dialogues": dialogues or [str(DEMO_DIALOGUES_PATH)],
        "names": names,
        "out": out or str(_get_run_model_directory("train")),
    }
    request = load_request(paths | {"minutes": minutes, "columns": columns, "encoding": encoding or None}, settings)
    return _build_final_state(Path(request.out).expanduser().absolute(), train_flow.train.fn(request))


@define_form_flow("dstc2", create_task_runner())
def dstc2(
    preset: Preset = "quick", data: str = "", only: list[str] = [], config: str = "", settings: list[str] = []
) -> str:
    """Reproduce Table 1 of Qian et al.: ASR correction and dialogue act prediction with GPT-2 on DSTC2.

    Args:
        preset: quick takes minutes, cpu takes hours, and paper requires a GPU.
        data: Corpus directory. Defaults to REHEAR_DATA; if that is unset, the corpora are downloaded.
        only: The rows to run, such as joint. Defaults to all rows.
        config: Path of a TOML file that overrides the preset.
        settings: Config overrides, such as seeds=[0,1].
    """
    experiment = load_experiment("dstc2", preset, _parse_path(config), settings)
    return str(dstc2_flow.dstc2.fn(experiment, _resolve_data_directory(data), only))


@define_form_flow("dstc11", create_task_runner())
def dstc11(
    preset: Preset = "quick", data: str = "", only: list[str] = [], config: str = "", settings: list[str] = []
) -> str:
    """Reproduce Tables 1 to 6 of Jiang et al.: correction, state tracking, and repair of names and times.

    Args:
        preset: quick takes minutes, cpu takes hours, and paper requires a GPU.
        data: Corpus directory. Defaults to REHEAR_DATA; if that is unset, the corpora are downloaded.
        only: The rows to run, such as all-corrections. Defaults to all rows.
        config: Path of a TOML file that overrides the preset.
        settings: Config overrides, such as tracker.turns=20000.
    """
    experiment = load_dstc11(preset, _parse_path(config), settings)
    return str(dstc11_flow.dstc11.fn(experiment, _resolve_data_directory(data), only))


@define_form_flow("all-tables")
def all_tables(preset: Preset = "quick", data: str = "") -> list[str]:
    """Reproduce the tables of both papers sequentially.

    Args:
        preset: quick takes minutes, cpu takes hours, and paper requires a GPU.
        data: Corpus directory. Defaults to REHEAR_DATA; if that is unset, the corpora are downloaded.
    """
    return [dstc2(preset, data), dstc11(preset, data)]


@define_form_flow("crawl")
def crawl(
    sources: str = "",
    contact: str = "",
    dialogues: str = "",
    model: str = "",
    accept_shrinking: bool = False,
    encoding: str = "",
) -> str:
    """Build a new version of a name dictionary. If its names changed, measure the effect on repair.

    Args:
        sources: Path of a source list. Defaults to the bundled list of hotels, restaurants, stations and places.
        contact: Your e-mail address or URL, for the User-Agent header. Defaults to REHEAR_CONTACT.
        dialogues: Path of transcribed dialogues to evaluate repair on. Defaults to the spoken dev
            split under REHEAR_DATA, or else the demo corpus.
        model: Model directory to evaluate with. If empty, only repair is evaluated.
        accept_shrinking: Accept a source whose name count fell by half or more.
        encoding: Text encoding of the dialogues, such as cp1252. Defaults to UTF-8.
    """
    paths = {"sources": _parse_path(sources), "dialogues": _parse_path(dialogues), "model": _parse_path(model)}
    return str(
        crawl_flow.crawl_and_evaluate.fn(
            contact=contact or None, accept_shrinking=accept_shrinking, encoding=encoding or None, **paths
        )
    )


DEPLOYED_FLOWS = (demo, dstc2, dstc11, crawl, train, all_tables)


def _get_run_model_directory(flow_name: str) -> Path:
    """Return a directory that is unique to this run, so that a run with the defaults replaces no earlier model."""
    return get_home_directory() / "models" / f"{flow_name}-{flow_run.id}"


def _build_final_state(model_directory: Path, report_path: Path) -> State[str]:
    """Return a state whose message, which the run's page displays, is the location of the model."""
    return Completed(message=f"The model is in {model_directory}", data=str(report_path))


def _parse_path(text: str) -> Path | None:
    return Path(text).expanduser() if text else None


def _resolve_data_directory(text: str) -> Path | None:
    return _parse_path(text) or _parse_path(os.environ.get("REHEAR_DATA", ""))
