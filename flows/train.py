"""Trains a model directory and writes a report, from a user's logs and name lists."""

from pathlib import Path

from prefect import flow

from ..data_contracts.config.train import TrainRequest
from ..data_contracts.corpus_profile import CorpusProfile
from ..data_contracts.errors import RehearError
from ..data_contracts.output_paths import MODEL_DIRECTORY, REPORT_DIRECTORY, prepare_output_path
from ..data_contracts.readers.name_lists import detect_name_source
from ..data_contracts.readers.table_rows import parse_columns, split_column_options
from ..data_contracts.results import ReportProvenance
from ..data_contracts.turns_table import read_turn_count
from ..models import hardware
from ..models.training.planning import (
    MIN_TRAINING_TURNS,
    compute_held_out_turn_counts,
    estimate_token_budget,
    plan_timed_training,
)
from ..tasks.execution.ray_cluster import create_task_runner
from ..tasks.report.code_version import get_code_version
from ..tasks.report.model import render_model_report
from ..tasks.report.publishing import publish_report
from ..tasks.report.rendering import get_report_templates
from ..tasks.steps.data import ingest_corpus, profile_corpus, read_corpus_profile, split_corpus
from ..tasks.steps.evaluation import select_review_turns
from ..tasks.steps.inputs import fetch_file, fetch_model, load_base_model_config
from ..tasks.store.artifact_store import Store
from .components.data import add_missing_hypotheses, load_names
from .components.model_steps import ModelSteps
from .components.packaging import PackagedModel
from .components.recipe import RecipeData, run_recipe
from .components.step_runner import StepRunner


@flow(name="train", persist_result=False, task_runner=create_task_runner())
def train(request: TrainRequest, report: Path | None = None) -> Path:
    """Train the models that the logs' columns allow, save them, and return the path of the report's page."""
    title = "A model for " + ", ".join(Path(path).name for path in request.dialogues)
    return run_training(request, title, [], name="train", report_directory=report)


def run_training(
    request: TrainRequest, title: str, notes: list[str], *, name: str, report_directory: Path | None
) -> Path:
    runner, model_directory = StepRunner({}), Path(request.out).expanduser()
    _prepare_outputs(request, model_directory, report_directory)
    with Store().acquire_lease():
        turn_columns, name_headers = split_column_options(request.columns)
        columns = parse_columns(turn_columns)
        files = [fetch_file(str(Path(path).expanduser()), Path()) for path in request.dialogues]
        corpus = runner.run(ingest_corpus, "", files, columns=columns, encoding=request.encoding)
        names, held_out_names = (
            load_names(
                {path: detect_name_source(Path(path).expanduser(), name_headers, request.encoding) for path in paths},
                Path(),
                runner,
            )
            for paths in (request.names, request.later_names)
        )
        limits = compute_held_out_turn_counts(request.minutes)
        splits = {s: runner.run(split_corpus, s, corpus, s, limits) for s in ("train", "dev", "test", "unlabelled")}
        turns, hypothesis_notes = add_missing_hypotheses(splits, request, runner)
        notes = [*notes, *hypothesis_notes]
        other_splits = [turns["dev"], turns["test"], turns["unlabelled"]]
        profile = read_corpus_profile(
            runner.run(profile_corpus, "", turns["train"], other_splits, names.for_augmentation, request.times_like)
        )
        repair_names = [names.for_repair, held_out_names.for_repair]
        data = RecipeData(
            turns["train"], turns["dev"], names.for_augmentation, repair_names, held_out_names.for_augmentation
        )
        model = _train_or_configure_repair(request, data, profile, runner)
        if not model.models and not (request.names or request.later_names):
            raise RehearError(
                f"{request.dialogues[0]}: nothing to learn from: give --names, or at least "
                f"{MIN_TRAINING_TURNS} turns in 10 dialogues with a transcript ('user'), acts or a state"
            )
        if not model.models:
            notes.append(
                f"There are fewer than {MIN_TRAINING_TURNS} labelled turns to train on, so this model only repairs "
                "names and times."
            )
        if read_turn_count(turns["test"].path):
            model = model.evaluate(turns["test"])
        review = None
        if read_turn_count(turns["unlabelled"].path):
            max_turn_count = int(request.minutes * (300 if model.models else 10_000))
            review = runner.run(
                select_review_turns, "", model.models, model.tuned, turns["unlabelled"], corpus, max_turn_count
            )
        model.save(title, notes, model_directory)
        provenance = ReportProvenance(get_code_version())
        steps, templates = runner.list_steps(), get_report_templates()
        report = render_model_report(
            title, notes, request, turns, model.tuned, model.scores, review, steps, templates, provenance
        )
        return publish_report(report, name, report_directory, summary=True)


def _prepare_outputs(request: TrainRequest, model_directory: Path, report_directory: Path | None) -> None:
    locations = (*request.dialogues, *request.names, *request.later_names, request.base_model)
    input_paths = [Path(location).expanduser() for location in locations]
    prepare_output_path(model_directory, input_paths, MODEL_DIRECTORY)
    if report_directory:
        if report_directory.resolve().is_relative_to(model_directory.resolve()):
            raise RehearError(f"{report_directory}: a report quotes dialogues, so --report must be outside of --out")
        prepare_output_path(report_directory, input_paths, REPORT_DIRECTORY)


def _train_or_configure_repair(
    request: TrainRequest, data: RecipeData, profile: CorpusProfile, runner: StepRunner
) -> PackagedModel:
    """Run the recipe, or, with too few labelled turns, tune name and time repair only."""
    labelled_count = max(profile.transcribed_turn_count, profile.act_turn_count, profile.state_turn_count)
    if labelled_count < MIN_TRAINING_TURNS or not read_turn_count(data.dev.path):
        config = profile.pipeline_config
        return PackagedModel.from_trained(
            runner, {}, config, dev=data.dev, names=data.repair_names, labelled=[data.train]
        )
    base, precision = fetch_model(request.base_model, None), hardware.resolve_precision(request.precision)
    base_config = load_base_model_config(base)
    token_budget = estimate_token_budget(request.minutes, precision, base_config)
    plan = plan_timed_training(profile, token_budget, prune=request.prune and base_config.get("model_type") == "t5")
    return run_recipe(
        ModelSteps(runner.with_prefix(f"{request.seed}/"), precision, request.seed), base, data, profile, plan
    )
