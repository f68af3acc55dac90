"""The multi-task method of Qian et al. (their Table 1) as an experiment."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from prefect import flow

from ..data_contracts.artifacts import Artifact, Source
from ..data_contracts.config.decoding import SearchConfig
from ..data_contracts.config.dstc2 import Dstc2Experiment
from ..data_contracts.config.experiment import RECIPE_NAME, Split
from ..data_contracts.model_directory import CORRECTOR, PipelineConfig
from ..data_contracts.results import RecipeResult, RecipeTestSet, ReportProvenance, RowResult
from ..data_contracts.turns_table import read_turn_count
from ..tasks.execution.ray_cluster import create_task_runner
from ..tasks.report.dstc2 import render_dstc2_report
from ..tasks.report.rendering import get_report_templates
from ..tasks.steps.augmentation import build_nbest_pairs
from ..tasks.steps.data import ingest_batch_hypotheses, select_split
from ..tasks.steps.inputs import collect_names
from .components.data import load_splits
from .components.experiment import ExperimentContext, RecipeBaseline, RecipeStage, run_experiment
from .components.packaging import MODEL_CARD_TURN_COUNT, PackagedModel
from .components.recipe import RecipeData
from .components.step_runner import StepRunner
from .dstc2_rows import Dstc2RowRunner


@flow(name="dstc2", persist_result=False, task_runner=create_task_runner())
def dstc2(
    experiment: Dstc2Experiment,
    data: Path | None = None,
    only: list[str] | None = None,
    out: Path | None = None,
    beside: Path | None = None,
) -> Path:
    """Run a multi-task correction experiment, and return the path of the report's page.

    Args:
        experiment: The config, as `load_experiment` returns it.
        data: The directory of the corpus files. Without it, they are downloaded to `REHEAR_HOME`.
        only: The names of the rows to run; `best` is the default recipe.
        out: The report directory.
        beside: A previous report, whose rows are reused. Only the default recipe runs.
    """
    return run_experiment(
        MultitaskMethod,
        experiment,
        default_name="dstc2",
        data_directory=data,
        only=only,
        output_directory=out,
        previous_report=beside,
    )


class MultitaskMethod:
    def __init__(self, experiment: Dstc2Experiment, context: ExperimentContext) -> None:
        self.experiment, self.context, runner = experiment, context, context.runner
        self.turns = load_splits(experiment.data, context.fetch_file, runner)
        self.pairs = {split: runner.run(build_nbest_pairs, split, self.turns[split]) for split in ("train", "dev")}
        self.baseline_test_sets = {RECIPE_NAME: self.turns["test"]}
        for row_name in context.row_names:
            if predictions_path := experiment.rows[row_name].predictions:
                context.fetch_file(predictions_path)
            elif experiment.rows[row_name].system != "baseline":
                for _, system in experiment.expand_search_grid(row_name):
                    context.fetch_model(system.base_model, system.revision)

    def list_row_jobs(self, row_name: str) -> list[Callable[[], RowResult]]:
        row, seeds = self.experiment.rows[row_name], self.experiment.seeds
        return [
            Dstc2RowRunner(self.experiment, self.context, self.turns, self.pairs, row_name, seed).run_row
            for seed in (seeds[:1] if row.predictions or row.system == "baseline" else seeds)
        ]

    def plan_recipe(self, runner: StepRunner) -> list[RecipeStage]:
        """Plan a corrector without a tracker, since the paper tracks no state."""
        config, names = self.experiment.best, runner.run(collect_names, "", [])
        assert config

        def build_stage(turns: Mapping[str, Artifact], tokens: int, test_set: RecipeTestSet, label: str) -> RecipeStage:
            return RecipeStage(RecipeData(turns["train"], turns["dev"], names, [names]), tokens, [test_set], label)

        metrics = "wer", "ser", "act_accuracy", "slot_f1", "frame_accuracy"
        stages = [
            build_stage(self.turns, config.tokens, RecipeTestSet(RECIPE_NAME, "test", metrics, self.turns["test"]), "")
        ]
        if config.f1_tokens and (batch_turns := self._load_batch_splits(runner)):
            label = "test, batch hypotheses and semantics.json"
            test_set = RecipeTestSet(f"{RECIPE_NAME}-batch", label, ("triple_f1",), batch_turns["test"])
            stages.append(build_stage(batch_turns, config.f1_tokens, test_set, "batch"))
        return stages

    def collect_baseline(self, results: Sequence[RowResult]) -> RecipeBaseline:
        return RecipeBaseline({RECIPE_NAME: results[0].predictions} if results else {})

    def save_model(self, results: Sequence[RowResult]) -> None:
        """Save the model of the last row that generates transcripts, with the first seed."""
        experiment, runner = self.experiment, StepRunner(self.context.runner.pins)
        for result in reversed(results):
            config = experiment.expand_search_grid(result.row)[result.grid_index][1].model
            is_corrector = config.transcript_weight and config.reads == "hypothesis"
            if result.model and result.search and is_corrector and result.seed == experiment.seeds[0]:
                # With sampling, a live turn and a file would give different results.
                search = SearchConfig() if result.search.method == "top-k" else result.search
                pipeline_config = PipelineConfig(search=search, times_in_text=False)
                model = PackagedModel.from_trained(
                    runner, {CORRECTOR: result.model}, pipeline_config, dev=self.turns["dev"]
                )
                notes = [f"The row {result.row}.", *filter(None, map(experiment.notes.get, ("corpus", "budget")))]
                model.evaluate(self.turns["test"], MODEL_CARD_TURN_COUNT).save(
                    experiment.title, notes, self.context.name
                )
                return

    def render_report(
        self, results: Sequence[RowResult], recipe: RecipeResult | None, previous_metrics: Source | None
    ) -> Artifact:
        by_row = {name: [result for result in results if result.row == name] for name in self.context.row_names}
        steps, templates = self.context.runner.steps, get_report_templates()
        experiment, pairs = self.experiment, self.pairs["train"]
        test_history = {"test": experiment.get_test_history(experiment.data.test)}
        provenance = ReportProvenance(self.context.code_version, test_history)
        return render_dstc2_report(
            experiment, self.turns, pairs, steps, by_row, recipe, previous_metrics, templates, provenance
        )

    def _load_batch_splits(self, runner: StepRunner) -> dict[str, Artifact]:
        """Return the splits with batch hypotheses, or no splits if the files are not in DSTC2's format."""
        config, turns = self.experiment.data, {}
        for split in get_args(Split):
            corpus = runner.run(
                ingest_batch_hypotheses, split, list(map(self.context.fetch_file, getattr(config, split)))
            )
            if not read_turn_count(corpus.path):
                return {}
            dialogue_count = config.dialogues.get(split, "all")
            turns[split] = runner.run(select_split, f"batch {split}", corpus, split, None, dialogue_count)
        return turns
