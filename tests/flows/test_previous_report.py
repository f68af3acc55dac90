"""Tests which config differences `--beside` accepts, and how a report names the code of reused rows."""

import json
from pathlib import Path

import pytest
import tomli_w

from rehear.data_contracts.artifacts import Source
from rehear.data_contracts.config.train import DemoRequest
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.results import CodeVersion, ReportProvenance
from rehear.flows.components import previous_report
from rehear.flows.components.step_runner import StepRunner
from rehear.flows.experiments import load_dstc11
from rehear.tasks.report.recipe import merge_previous_results
from rehear.tasks.report.rendering import get_report_templates, write_report
from rehear.tasks.steps.inputs import fetch_file


@pytest.fixture
def load_beside(tmp_path, monkeypatch):
    """Return a function that loads a report of the quick preset, without `omitted_rows`, for a changed config."""
    monkeypatch.setattr(previous_report, "fetch_file", fetch_file.fn)

    def load_report(*assignments, omitted_rows=()):
        config = load_dstc11("quick").model_dump(mode="json", exclude_none=True)
        config["rows"] = {name: row for name, row in config["rows"].items() if name not in omitted_rows}
        (tmp_path / "config.toml").write_text(tomli_w.dumps(config))
        (tmp_path / "metrics.json").write_text("{}")
        experiment = load_dstc11("quick", None, assignments)
        return Path(previous_report.load_previous_report(tmp_path, experiment, {}, StepRunner({})).metrics.location)

    return load_report


@pytest.mark.parametrize(
    "key",
    [
        *("title", "name", "reference", "notes.corpus", "notes.new", "test_history.new"),
        *("rows.d3st.label", "rows.d3st.skip", "data.conditions.stand-in.label", "data.conditions.stand-in.note"),
    ],
)
def test_descriptive_text_may_differ(load_beside, tmp_path, key):
    assert load_beside(f"{key}=other") == tmp_path / "metrics.json"


@pytest.mark.parametrize("key", ["rows.d3st.tracker.base_model", "slot_schema.path", "tracker.base_model"])
def test_setting_of_reused_row_may_not_differ(load_beside, key):
    with pytest.raises(RehearError, match=f"{key} is .* there, and other here"):
        load_beside(f"{key}=other")


def test_added_rows_and_their_settings_may_differ(load_beside, tmp_path):
    assert load_beside("slot_schema.path=other", omitted_rows=("d3st", "d3st-100x")) == tmp_path / "metrics.json"


def test_page_names_commits_of_run_and_reused_rows(tmp_path):
    results = {"title": "t", "notes": [], "best": {}, "pins": {}, "unused_pins": []}

    def render_page(version, previous_version=None):
        (directory := tmp_path / version.release).mkdir()
        previous = previous_version and Source(str(tmp_path / previous_version.release / "metrics.json"), "")
        merged, template = (
            merge_previous_results(results, previous),
            Path(get_report_templates().location, "repair.html"),
        )
        provenance = ReportProvenance(version, {"calls": "twice.", "chats": ""})
        write_report(directory, DemoRequest(), merged, tables=[], template_path=template, provenance=provenance)
        assert json.loads((directory / "metrics.json").read_text())["code_version"]["commit"] == version.commit
        return (directory / "report.html").read_text()

    first, second, third = CodeVersion("1", "abc", is_modified=True), CodeVersion("2", None), CodeVersion("3", "def")
    first_text = "rehear 1, commit <code>abc</code> with uncommitted changes."
    page = render_page(first)
    assert all(text in page for text in (f"Computed by {first_text}", "“calls”: twice.", "“chats”: not recorded."))
    assert "reused" not in page
    assert "Computed by rehear 2, commit unknown." in render_page(second, first)
    page = render_page(third, second)
    assert all(text in page for text in ("commit <code>def</code>.", f"The reused rows are from {first_text}"))
