"""Defines the step that renders the DSTC2 report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.config.dstc2 import Dstc2Experiment
from ...data_contracts.dialogues import Dialogue
from ...data_contracts.readers.corpus import write_corpus
from ...data_contracts.results import RecipeResult, ReportProvenance, RowResult, StepRecord
from ...data_contracts.turns_table import load_dialogues
from ..execution.step import Step


@Step
def render_dstc2_report(
    workspace: Workspace,
    experiment: Dstc2Experiment,
    turns: Mapping[str, Artifact],
    pairs: Artifact,
    steps: Sequence[StepRecord],
    row_results: Mapping[str, Sequence[RowResult]],
    recipe: RecipeResult | None,
    previous_metrics: Source | None,
    templates: Source,
    provenance: ReportProvenance,
) -> None:
    """Write the HTML page, `metrics.json`, the tables, the predictions, and a config that reproduces the run."""
    from .charts import plot_learning_curves
    from .dstc2_results import collect_dstc2_results
    from .dstc2_tables import build_dstc2_tables, format_row_title
    from .examples import select_example_turns
    from .recipe import build_recipe_tables, merge_previous_results, plot_recipe_ablation, write_recipe_predictions
    from .rendering import write_report

    splits = {name: load_dialogues(split.path) for name, split in turns.items()}
    results = collect_dstc2_results(experiment, splits, pairs, steps=steps, row_results=row_results, recipe=recipe)
    results = merge_previous_results(results, previous_metrics)
    predictions = {name: load_dialogues(runs[0].predictions.path) for name, runs in row_results.items()}
    for name, dialogues in predictions.items():
        write_corpus((Dialogue(d.id, d.turns) for d in dialogues), workspace.out / "predictions" / f"{name}.jsonl.gz")
    write_recipe_predictions(recipe, workspace.out)

    if recipe and experiment.best and (baseline := recipe.test_results[0].baseline_predictions):
        predictions[experiment.best.against] = load_dialogues(baseline.path)
    rows = {name: row for name, row in results["rows"].items() if name in predictions}
    example_systems = {format_row_title(rows[name]): predictions[name] for name in _select_example_rows(rows)}
    example_systems |= {"Default recipe": load_dialogues(recipe.test_results[0].predictions.path)} if recipe else {}
    trained_rows = [row for row in results["rows"].values() if row.get("training")]
    first_rows = {row["training"][0]["model"]: row for row in reversed(trained_rows)}.values()
    write_report(
        workspace.out,
        experiment,
        results,
        tables=[*build_dstc2_tables(results), *build_recipe_tables(results["best"])],
        template_path=Path(templates.location, "dstc2.html"),
        provenance=provenance,
        tradeoff=plot_recipe_ablation(results["best"]),
        examples=select_example_turns(splits["test"], example_systems),
        curves=plot_learning_curves({format_row_title(r): r["training"] for r in trained_rows if r in first_rows}),
        format_row_title=format_row_title,
    )


def _select_example_rows(rows: Mapping[str, Any]) -> list[str]:
    """Return the first rescoring row and the last generation row, as in Table 2 of Qian et al."""
    configs: dict[str, dict[str, Any]] = {
        name: row["config"]
        for name, row in rows.items()
        if (row["turns"]["helped"] or row["turns"]["harmed"]) and row["config"].get("text") != "oracle"
    }
    rescoring_rows = [name for name, config in configs.items() if config.get("system") == "rescore"]
    generation_rows = [name for name, config in configs.items() if config.get("system") == "generate"]
    return rescoring_rows[:1] + generation_rows[-1:] or list(configs)[-1:]
