"""Tests the layout of the papers' reports in a browser, rendered from the metrics under `results/`."""

import base64
import json
import re
from pathlib import Path

import pytest

from rehear.data_contracts.config.train import DemoRequest
from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.results import CodeVersion, ReportProvenance
from rehear.tasks.report.charts import plot_bar_chart, plot_learning_curves
from rehear.tasks.report.dstc2_tables import build_dstc2_tables, format_row_title
from rehear.tasks.report.dstc11_tables import build_ablation_panels, build_dstc11_tables
from rehear.tasks.report.examples import select_example_turns
from rehear.tasks.report.recipe import build_recipe_tables, plot_recipe_ablation
from rehear.tasks.report.rendering import get_report_templates, write_report
from rehear.tasks.report.tables import MetricCell
from support.browser import open_page
from support.factories import make_dialogue, make_turn

pytestmark = pytest.mark.slow

RESULTS_DIRECTORY = Path(__file__).parents[2] / "results"


@pytest.fixture(scope="module")
def page():
    with open_page("file://", width=390) as browser_page:
        yield browser_page


def render_report(name, directory):
    results = json.loads((RESULTS_DIRECTORY / name / "metrics.json").read_text())
    if name == "dstc2":
        reference = make_dialogue(make_turn("i want a tie restaurant in the north", user="i want a thai restaurant"))
        prediction = make_dialogue(Turn(user="i want a thai restaurant", acts="inform(food=thai,area=north)"))
        examples = select_example_turns([reference], {"Joint: generation with multi-task learning": [prediction]})
        tables, context = build_dstc2_tables(results), {"examples": examples, "curves": None}
    else:
        tables = build_dstc11_tables(results)
        curves = plot_learning_curves({model: [run] for model, run in results["training"].items()})
        context = {"chart": plot_bar_chart(build_ablation_panels(results)), "curves": curves, "dialogues": {}}
    write_report(
        directory,
        DemoRequest(),
        results,
        tables=[*tables, *build_recipe_tables(results["best"])],
        template_path=Path(get_report_templates().location, f"{name}.html"),
        provenance=ReportProvenance(CodeVersion("1.0", "0" * 40), {"test": "twice."}),
        tradeoff=plot_recipe_ablation(results["best"]),
        format_row_title=format_row_title,
        **context,
    )
    return directory / "report.html"


@pytest.mark.parametrize(("name", "table_count"), [("dstc2", 2), ("dstc11", 6)])
def test_report_fits_390_pixels_and_its_contents_list_the_paper_tables_in_order(page, tmp_path, name, table_count):
    page.goto(render_report(name, tmp_path).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    unreadable_cells = page.locator("td").evaluate_all(
        """cells => cells.filter(cell => cell.checkVisibility() && cell.innerText).filter(cell => {
            const box = cell.getBoundingClientRect();
            return box.right > 390 || (box.width < 100 && box.height > 100);
        }).map(cell => cell.innerText)"""
    )
    assert unreadable_cells == []

    links = page.get_by_role("navigation", name="Contents").get_by_role("link")
    titles = links.all_inner_texts()
    assert titles == page.locator("h2").all_inner_texts()
    assert [title[:7] for title in titles[:table_count]] == [f"Table {n}" for n in range(1, table_count + 1)]
    links.nth(1).click()
    assert page.locator("h2:target").inner_text() == titles[1]


def test_bar_chart_labels_overlap_no_interval_or_marker(page):
    cells = {"wide": MetricCell(21.3, (2, 40), published=11), "short": MetricCell(0.7, (0.1, 1.9), published=45)}
    svg = base64.b64decode(plot_bar_chart({"Accuracy": cells}).partition(",")[2]).decode()
    page.set_content(svg)
    line_boxes = page.locator("[id^=line2d]").evaluate_all(
        "lines => lines.map(l => l.getBoundingClientRect().toJSON())"
    )
    labels = page.locator("text").filter(has_text=re.compile(r"^(21\.3|0\.7)$"))
    label_boxes = labels.evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
    assert len(label_boxes) == 2
    assert len(line_boxes) >= 3
    for label, line in ((label, line) for label in label_boxes for line in line_boxes):
        is_left_or_right = line["right"] < label["left"] or label["right"] < line["left"]
        assert is_left_or_right or line["bottom"] < label["top"] or label["bottom"] < line["top"]
