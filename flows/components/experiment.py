"""The experiment runner. It runs a method's rows and the default recipe on any corpus, and publishes the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Protocol

from ...data_contracts.artifacts import Artifact, Source
from ...data_contracts.config.experiment import RECIPE_NAME, BaseExperiment, RecipeConfig
from ...data_contracts.errors import RehearError
from ...data_contracts.model_directory import CORRECTOR
from ...data_contracts.output_paths import REPORT_DIRECTORY, prepare_output_path
from ...data_contracts.results import CodeVersion, RecipeResult, RecipeTestSet, RowResult, TestSetResult
from ...models import hardware
from ...models.training.planning import MIN_TRAINING_TURNS, plan_training
from ...tasks.execution.ray_cluster import map_parallel
from ...tasks.report.code_version import get_code_version
from ...tasks.report.publishing import publish_report
from ...tasks.steps.data import profile_corpus, read_corpus_profile
from ...tasks.steps.evaluation import predict_dialogues, run_ablation
from ...tasks.steps.inputs import fetch_file, fetch_model
from ...tasks.store.artifact_store import Store
from .model_steps import ModelSteps
from .packaging import PackagedModel, export_models
from .previous_report import load_previous_report
from .recipe import RecipeData, run_recipe
from .step_runner import StepRunner, resolve_pins


@dataclass(frozen=True)
class ExperimentContext:
    """What the runner provides to a method."""

    name: str
    data_directory: Path | None
    row_names: list[str]
    is_recipe_selected: bool
    runner: StepRunner
    fetch_model: Callable[[str, str | None], Source]
    fetch_file: Callable[[str], Source]
    code_version: CodeVersion = field(default_factory=get_code_version)
    """Read when the run starts, since the checkout can change during hours of training."""


@dataclass(frozen=True)
class RecipeStage:
    """One run of the default recipe. A later stage fine-tunes the first stage's corrector."""

    data: RecipeData
    token_budget: int
    test_sets: Sequence[RecipeTestSet]
    label: str = ""
    include_tracker: bool = False
    times_like: Sequence[str] = ()


@dataclass(frozen=True)
class RecipeBaseline:
    """The output of the row that the recipe is compared with."""

    predictions: Mapping[str, Artifact]
    """By test set name."""
    models: Mapping[str, Artifact] = field(default_factory=dict)
    """The ablation substitutes each for the recipe's model of the same name."""


class ExperimentMethod(Protocol):
    """A published method. Its constructor loads the data and fetches every input, so that errors precede training."""

    @property
    def baseline_test_sets(self) -> Mapping[str, Artifact]: ...

    def list_row_jobs(self, row_name: str) -> Sequence[Callable[[], RowResult | None]]: ...

    def plan_recipe(self, runner: StepRunner) -> Sequence[RecipeStage]: ...

    def collect_baseline(self, results: Sequence[RowResult]) -> RecipeBaseline:
        """Return the baseline, given the test results of the row `best.against`, of which there may be none."""

    def save_model(self, results: Sequence[RowResult]) -> None: ...

    def render_report(
        self, results: Sequence[RowResult], recipe: RecipeResult | None, previous_metrics: Source | None
    ) -> Artifact: ...


def run_experiment[T: BaseExperiment](
    create_method: Callable[[T, ExperimentContext], ExperimentMethod],
    experiment: T,
    *,
    default_name: str,
    data_directory: Path | None,
    only: list[str] | None,
    output_directory: Path | None,
    previous_report: Path | None,
) -> Path:
    """Run the selected rows and the recipe, save a model, and return the report's page."""

    def fetch_input_file(path: str) -> Source:
        source = fetch_file(path, data_directory, experiment.data.downloads)
        # `previous_report` is not checked as an input, because `--beside DIR --out DIR` updates a report in place.
        if output_directory:
            prepare_output_path(output_directory, [source.location], REPORT_DIRECTORY)
        return source

    with Store().acquire_lease():
        only = [RECIPE_NAME] if previous_report else only
        recipe_config = experiment.best if experiment.is_recipe_selected(only) else None
        context = ExperimentContext(
            name=experiment.name or default_name,
            data_directory=data_directory,
            row_names=experiment.select_rows(only),
            is_recipe_selected=bool(recipe_config),
            runner=StepRunner(resolve_pins(experiment)),
            fetch_model=cache(fetch_model),
            fetch_file=cache(fetch_input_file),
        )
        method, previous, recipe = create_method(experiment, context), None, None
        if recipe_config:  # before the rows, so that a mistyped model name fails before hours of training
            context.fetch_model(recipe_config.base_model, recipe_config.revision)
        if previous_report:
            previous = load_previous_report(previous_report, experiment, method.baseline_test_sets, context.runner)

        jobs = [job for row_name in context.row_names for job in method.list_row_jobs(row_name)]
        results = list(filter(None, map_parallel(lambda job: job(), jobs)))
        if recipe_config:
            baseline_results = [r for r in results if (r.row, r.split) == (recipe_config.against, "test")]
            baseline = RecipeBaseline(previous.predictions) if previous else method.collect_baseline(baseline_results)
            recipe = _run_recipe_stages(experiment, recipe_config, context, method, baseline)
        else:
            method.save_model(results)
        report = method.render_report(results, recipe, previous.metrics if previous else None)
        return publish_report(report, context.name, output_directory)


def _run_recipe_stages(
    experiment: BaseExperiment,
    config: RecipeConfig,
    context: ExperimentContext,
    method: ExperimentMethod,
    baseline: RecipeBaseline,
) -> RecipeResult:
    """Train and test each stage with the first seed, then ablate and save the first stage's model."""
    seed, precision = experiment.seeds[0], hardware.resolve_precision(experiment.precision)
    runner = StepRunner(context.runner.pins, f"{RECIPE_NAME}/{seed}/")
    stages, models, test_results = method.plan_recipe(runner), list[PackagedModel](), []
    for stage in stages:
        steps, data = ModelSteps(replace(runner, detail_prefix=stage.label), precision, seed), stage.data
        run = steps.runner.run
        profile = read_corpus_profile(
            run(profile_corpus, "", data.train, [], data.augmentation_names, stage.times_like)
        )
        plan = plan_training(profile, stage.token_budget, include_tracker=stage.include_tracker, prune=config.prune)
        if not plan.corrector:
            raise RehearError(f"best: the recipe needs {MIN_TRAINING_TURNS} training turns; set best.skip to omit it")
        base = models[0].models[CORRECTOR][0] if models else context.fetch_model(config.base_model, config.revision)
        models.append(model := run_recipe(steps, base, data, profile, plan))
        for test in stage.test_sets:
            predictions = run(predict_dialogues, test.name, model.models, model.tuned, test.turns)
            compared = baseline.predictions.get(test.name)
            test_results.append(TestSetResult(test, predictions, compared))

    model, baseline_runner = models[0], replace(runner, detail_prefix="paper method")
    substitutes = {
        f"the paper method's {name}": export_models(baseline_runner, {name: artifact})
        for name, artifact in baseline.models.items()
    }
    ablation = runner.run(run_ablation, "", model.models, model.tuned, stages[0].data.dev, substitutes)
    model.save(
        experiment.title, ["The default recipe. The experiment's report has its scores.", config.note], context.name
    )
    return RecipeResult(test_results, model.tuned, ablation, runner.list_steps())
