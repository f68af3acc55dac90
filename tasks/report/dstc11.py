"""Defines the step that renders the DSTC11 report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.config.dstc11 import Dstc11Experiment
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.readers.corpus import write_corpus
from ...data_contracts.results import RecipeResult, ReportProvenance, RowResult, StepRecord
from ...data_contracts.turns_table import load_dialogues
from ..execution.step import Step


@Step
def render_dstc11_report(
    workspace: Workspace,
    experiment: Dstc11Experiment,
    turns: Mapping[str, Artifact],
    row_results: Sequence[RowResult],
    sections: Mapping[str, Artifact],
    example_artifacts: Sequence[Artifact],
    recipe: RecipeResult | None,
    previous_metrics: Source | None,
    steps: Sequence[StepRecord],
    templates: Source,
    provenance: ReportProvenance,
) -> None:
    """Write the HTML page, `metrics.json`, the tables, the test predictions, and a config that reproduces the run."""
    from .charts import plot_bar_chart, plot_learning_curves
    from .dstc11_results import collect_dstc11_results
    from .dstc11_tables import build_ablation_panels, build_dstc11_tables
    from .examples import select_example_dialogues
    from .recipe import build_recipe_tables, merge_previous_results, plot_recipe_ablation, write_recipe_predictions
    from .rendering import write_report

    results = collect_dstc11_results(experiment, turns, row_results, sections=sections, recipe=recipe, steps=steps)
    results = merge_previous_results(results, previous_metrics)
    write_recipe_predictions(recipe, workspace.out)
    for run in (run for run in row_results if run.split == "test" and run.seed == experiment.seeds[0]):
        predictions, directory = load_dialogues(run.predictions.path), workspace.out / "predictions" / run.condition
        states = [Dialogue(d.id, tuple(Turn(state=turn.state) for turn in d.turns)) for d in predictions]
        write_corpus(states, directory / f"{run.row}.jsonl.gz")
        if run.row == experiment.headline and all(
            "-" in slot for d in states for t in d.turns for slot in t.state or ()
        ):
            write_corpus(states, directory / "submission.json")
    example_dialogues = [load_dialogues(artifact.path) for artifact in example_artifacts]
    write_report(
        workspace.out,
        experiment,
        results,
        tables=[*build_dstc11_tables(results), *build_recipe_tables(results["best"])],
        template_path=Path(templates.location, "dstc11.html"),
        provenance=provenance,
        chart=plot_bar_chart(build_ablation_panels(results)),
        tradeoff=plot_recipe_ablation(results["best"]),
        curves=plot_learning_curves({name: [run] for name, run in results["training"].items()}),
        dialogues=select_example_dialogues(*example_dialogues) if example_dialogues else {},
    )
