"""Runs every stage on a small synthetic corpus: crawl, augmentation, training, repair and report."""

import logging
import shlex
from pathlib import Path

from prefect import flow

from ..data_contracts.config.train import DemoRequest, TrainRequest
from ..data_contracts.paths import get_home_directory
from ..tasks.execution.ray_cluster import create_task_runner
from .crawl import crawl
from .demo_corpus import DEMO_DIALOGUES_PATH, DEMO_DIRECTORY
from .train import run_training

logger = logging.getLogger(__name__)

_NOTE = (
    "The data is synthetic: generated dialogues with a fictional ferry line, synthesized by Piper and transcribed by "
    "Whisper tiny and wav2vec2. The held-out dialogues name harbours that are in the name dictionary but not in the "
    "training data."
)


@flow(name="demo", persist_result=False, task_runner=create_task_runner())
def demo(
    request: DemoRequest = DemoRequest(),  # noqa: B008 (frozen)
    out: Path | None = None,
    model_directory: Path | None = None,
) -> Path:
    """Train a model on the bundled ferry booking dialogues, and return the path of the report's page."""
    names, held_out_names = ([str(crawl(DEMO_DIRECTORY / f"{name}.toml"))] for name in ("in-service", "opening-soon"))
    model_path, dialogues = str(model_directory or get_home_directory() / "models" / "demo"), [str(DEMO_DIALOGUES_PATH)]
    training = TrainRequest(
        **dict(request), dialogues=dialogues, names=names, later_names=held_out_names, out=model_path
    )
    page = run_training(training, "rehear's demo: ferry bookings", [_NOTE], name="demo", report_directory=out)
    logger.info("%s", _NOTE)
    logger.info("try it: rehear predict %s --say 'a ferry to tarra stow pier at 725pm'", shlex.quote(model_path))
    return page
