"""The cascaded method of Jiang et al. (their Tables 1 to 6) as an experiment."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from prefect import flow

from ..data_contracts.artifacts import Artifact, Source
from ..data_contracts.config.dstc11 import Dstc11Experiment
from ..data_contracts.config.experiment import RECIPE_NAME, RECIPE_TEXT_INPUT_NAME
from ..data_contracts.results import RecipeResult, RecipeTestSet, ReportProvenance, RowResult
from ..models import hardware
from ..tasks.execution.ray_cluster import create_task_runner
from ..tasks.report.dstc11 import render_dstc11_report
from ..tasks.report.rendering import get_report_templates
from ..tasks.steps.augmentation import validate_error_model
from ..tasks.steps.data import (
    convert_to_text_input,
    merge_dialogues,
    profile_corpus,
    read_corpus_profile,
)
from ..tasks.steps.repair import describe_names
from .components.experiment import ExperimentContext, RecipeBaseline, RecipeStage, run_experiment
from .components.model_steps import ModelSteps
from .components.packaging import MODEL_CARD_TURN_COUNT, PackagedModel
from .components.recipe import RecipeData
from .components.step_runner import StepRunner
from .dstc11_data import ConditionSplit, load_inputs
from .dstc11_rows import Dstc11RowRunner
from .dstc11_schema import check_d3st_base_model, load_slot_descriptions


@flow(name="dstc11", persist_result=False, task_runner=create_task_runner())
def dstc11(
    experiment: Dstc11Experiment,
    data: Path | None = None,
    only: list[str] | None = None,
    out: Path | None = None,
    beside: Path | None = None,
) -> Path:
    """Run a correction, tracking and repair experiment, and return the path of the report's page.

    Args:
        experiment: The config, as `load_dstc11` returns it.
        data: The directory of the corpus files. Without it, they are downloaded to `REHEAR_HOME`.
        only: The names of the rows to run; `best` is the default recipe.
        out: The report directory.
        beside: A previous report, whose rows are reused. Only the default recipe runs.
    """
    return run_experiment(
        CascadeMethod,
        experiment,
        default_name="dstc11",
        data_directory=data,
        only=only,
        output_directory=out,
        previous_report=beside,
    )


class CascadeMethod:
    def __init__(self, experiment: Dstc11Experiment, context: ExperimentContext) -> None:
        self.experiment, self.context, self.inputs = experiment, context, (inputs := load_inputs(experiment, context))
        self.condition = experiment.data.conditions[inputs.train_condition]
        self.baseline_test_sets = {RECIPE_NAME: inputs.get_split("test"), RECIPE_TEXT_INPUT_NAME: inputs.text_test}
        self.recogniser_aliases = {name: f"asr{i}" for i, name in enumerate(self.condition.recognisers, 1)}
        precision = hardware.resolve_precision(experiment.precision)
        descriptions = load_slot_descriptions(experiment, context)
        self.row_runners = [
            Dstc11RowRunner(
                experiment,
                context,
                inputs,
                ModelSteps(context.runner.with_prefix(f"{seed}/"), precision, seed),
                descriptions,
            )
            for seed in experiment.seeds
        ]
        for row in (experiment.rows[row_name] for row_name in context.row_names):
            for predictions_path in row.predictions.values():
                context.fetch_file(predictions_path)
            if row.task == "tracking" and not row.predictions:
                tracker_config = experiment.resolve_tracker_config(row)
                base_model = context.fetch_model(tracker_config.base_model, tracker_config.revision)
                if tracker_config.architecture == "generative" and tracker_config.model.format == "d3st":
                    check_d3st_base_model(base_model)

    def list_row_jobs(self, row_name: str) -> list[Callable[[], RowResult | None]]:
        row = self.experiment.rows[row_name]
        has_dev_columns = (row.table == 3 or row_name == self.experiment.headline) and not row.predictions
        keys = [key for key in self.inputs.turns if key.split == row.split or (has_dev_columns and key.split == "dev")]
        jobs: list[Callable[[], RowResult | None]] = [
            partial(row_runner.run_row, row_name, key) for key in keys for row_runner in self.row_runners
        ]
        if has_dev_columns and row.task == "tracking":
            jobs += [partial(row_runner.run_row_on_dev_text, row_name) for row_runner in self.row_runners]
        return jobs

    def plan_recipe(self, runner: StepRunner) -> list[RecipeStage]:
        """Plan training as for user logs in which a few dialogues have hypotheses and the others are text only."""
        config, inputs, metrics = self.experiment.best, self.inputs, ("jga", "slot_error_rate")
        assert config
        data = RecipeData(
            train=runner.run(merge_dialogues, "", [inputs.text_corpus, inputs.get_split("train")]),
            dev=inputs.get_split("dev"),
            augmentation_names=inputs.names.for_augmentation,
            repair_names=[inputs.names.for_repair],
            dev_labels=inputs.dev_labels,
            recogniser_aliases=self.recogniser_aliases,
        )
        text_test = runner.run(convert_to_text_input, "", inputs.text_test)
        test_sets = [
            RecipeTestSet(RECIPE_NAME, f"{self.condition.label} test", metrics, inputs.get_split("test")),
            RecipeTestSet(RECIPE_TEXT_INPUT_NAME, "written test", metrics, text_test),
        ]
        return [
            RecipeStage(data, config.tokens, test_sets, include_tracker=True, times_like=self.experiment.times_like)
        ]

    def collect_baseline(self, results: Sequence[RowResult]) -> RecipeBaseline:
        result = next((result for result in results if result.condition == self.inputs.train_condition), None)
        if not result:
            return RecipeBaseline({})
        row, row_runner = self.experiment.rows[result.row], self.row_runners[0]
        if row.predictions:
            return RecipeBaseline({RECIPE_NAME: result.predictions})
        predictions = {RECIPE_NAME: result.predictions, RECIPE_TEXT_INPUT_NAME: row_runner.track_text_test_set(row)}
        return RecipeBaseline(predictions, row_runner.train_models(row))

    def save_model(self, results: Sequence[RowResult]) -> None:
        """Save the models of the headline row, with rehear's repair methods in place of the paper's."""
        experiment, inputs, runner = self.experiment, self.inputs, self.context.runner
        row, names = experiment.rows[experiment.headline], inputs.names.for_repair
        if experiment.headline not in self.context.row_names or row.predictions:
            return
        trained = self.row_runners[0].train_models(row)
        profile = runner.run(profile_corpus, "", inputs.get_split("train"), [], names, experiment.times_like)
        config = read_corpus_profile(profile).pipeline_config.add_recogniser_aliases(self.recogniser_aliases)
        config = config.model_copy(update={"name_slots": experiment.slots})
        dev, labelled = inputs.get_split("dev"), inputs.list_labelled_turns(include_dev=False)
        model = PackagedModel.from_trained(runner, trained, config, dev=dev, names=[names], labelled=labelled)
        notes = list(filter(None, [self.condition.note, experiment.notes.get("corpus")]))
        model.evaluate(inputs.get_split("test"), MODEL_CARD_TURN_COUNT).save(experiment.title, notes, self.context.name)

    def render_report(
        self, results: Sequence[RowResult], recipe: RecipeResult | None, previous_metrics: Source | None
    ) -> Artifact:
        inputs, names, slots, runner = self.inputs, self.inputs.names, self.experiment.slots, self.context.runner
        labelled = inputs.list_labelled_turns(include_dev=True)
        descriptions = {
            "channel": runner.run(validate_error_model, "", inputs.error_model, inputs.get_split("dev"), [*slots]),
            "dictionary": runner.run(describe_names, "", names.lists, names.for_repair, labelled, slots),
        }
        turns = {key.label: artifact for key, artifact in inputs.turns.items()}
        examples = self._select_example_artifacts(results, recipe)
        steps, templates = runner.list_steps(), get_report_templates()
        provenance = ReportProvenance(self.context.code_version, self._collect_test_history())
        return render_dstc11_report(
            self.experiment,
            turns,
            list(results),
            descriptions,
            examples,
            recipe,
            previous_metrics,
            steps,
            templates,
            provenance,
        )

    def _collect_test_history(self) -> dict[str, str]:
        conditions = (self.experiment.data.conditions[key.condition] for key in self.inputs.turns)
        paths = {f"{c.label} test": c.test for c in conditions} | {"written test": self.inputs.text_test_paths}
        return {label: self.experiment.get_test_history(files) for label, files in paths.items() if files}

    def _select_example_artifacts(self, results: Sequence[RowResult], recipe: RecipeResult | None) -> list[Artifact]:
        """Return the test references, the 1-best, and the headline or recipe output with and without repair."""
        name, key = self.experiment.headline, ConditionSplit(self.inputs.train_condition, "test")
        row, row_runner = self.experiment.rows[name], self.row_runners[0]
        if not row.predictions and any((r.row, r.condition, r.split) == (name, *key) for r in results):
            predictions = [row_runner.predict_states(name, row, key), row_runner.track_states(row, key)]
        elif recipe:
            predictions = [recipe.test_results[0].predictions] * 2
        else:
            return []
        return [self.inputs.turns[key], row_runner.predict_transcripts("better", key), *predictions]
