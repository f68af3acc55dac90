"""Tests the Prefect UI of `rehear serve` in a browser. The tests share one server."""

import re
from pathlib import Path

import pytest

from rehear.data_contracts.readers.corpus import write_corpus
from support.browser import open_page
from support.factories import make_train_booking_dialogues
from support.service_process import start_service

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with start_service(tmp_path_factory.mktemp("ui") / "home") as service_process:
        yield service_process


@pytest.fixture(scope="module")
def page():
    with open_page("http://127.0.0.1:") as browser_page:
        yield browser_page


def open_deployment(page, service, flow):
    page.goto(service.url)
    page.get_by_role("link", name="Deployments").first.click()
    page.get_by_role("link", name=flow, exact=True).first.click()
    page.get_by_role("button", name="Run", exact=True).wait_for()


def submit_form(page, service, flow, **fields):
    """Start a custom run with `fields`, wait for its final state, open its page and return its id."""
    open_deployment(page, service, flow)
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Custom run").click()
    for name, value in fields.items():
        if isinstance(value, list):
            label = page.get_by_text(f"{name} (Optional)", exact=True)
            add_button = label.locator("xpath=following::button[contains(., 'Add item')][1]")
            for item in value:
                add_button.click()
                add_button.locator("xpath=preceding::*[self::textarea or self::input][1]").fill(item)
        else:
            page.get_by_label(name).fill(value)
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("View run").click()
    page.wait_for_url("**/flow-run/**")
    run_url = page.url
    page.goto("about:blank")  # without a GPU, the run's live graph would occupy a core
    service.wait_for_final_state(run_id := re.search(r"flow-run/([\w-]+)", run_url)[1])
    page.goto(run_url)
    return run_id


def read_state_message(page, pattern):
    page.get_by_role("tab", name="Details").click()
    return page.get_by_role("tabpanel", name="Details").get_by_text(re.compile(pattern)).inner_text()


def test_demo_form_starts_a_run_and_displays_its_artifacts(page, service, base_model):
    run_id = submit_form(page, service, "demo", minutes="0.3", base_model=base_model("t5"))
    assert read_state_message(page, "The model is in").endswith(f"models/demo-{run_id}")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("The main results and the location of the full report.").wait_for()
    page.get_by_text("demo-results").first.click()
    page.get_by_role("cell", name="1-best baseline").wait_for()
    page.go_back()
    page.get_by_text("demo-report").first.click()
    page.goto(service.url + page.get_by_role("link", name="Full report").get_attribute("href"))
    page.get_by_role("heading", name="Results by pipeline stage").wait_for()
    artifacts = service.list_resources("artifacts")
    assert {artifact["key"]: artifact for artifact in artifacts}["demo-chart"]["data"].startswith("data:image/svg")
    assert [artifact["key"] for artifact in artifacts if not artifact["description"]] == []


def test_train_form_strips_pasted_paths_and_saves_each_model_separately(page, service, tmp_path):
    write_corpus(make_train_booking_dialogues(8), tmp_path / "calls.csv")
    model_directories = {}
    for name in ("Uvalde", "Naturita"):
        (tmp_path / "towns.txt").write_text(name)
        submit_form(page, service, "train", dialogues=[f"{tmp_path}/calls.csv "], names=[f" {tmp_path}/towns.txt"])
        model_directories[name] = Path(read_state_message(page, "The model is in").removeprefix("The model is in "))
    assert all(name in (directory / "names.json").read_text() for name, directory in model_directories.items())
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("model", exact=True).click()
    page.get_by_test_id("markdown-display").get_by_text(f"rehear predict {model_directories['Naturita']}").wait_for()


def test_error_names_the_form_field_instead_of_the_option(page, service, tmp_path):
    (tmp_path / "calls.csv").write_text("dialogue_id,Spoken\na,hello\n")
    submit_form(page, service, "train", dialogues=[f"{tmp_path}/calls.csv"])
    assert "asr=HEADER in the field 'columns'" in read_state_message(page, "calls.csv")
    page.get_by_role("tab", name="Logs").click()
    page.get_by_text("in the field 'columns'").first.wait_for()
    assert not re.search(r"RehearError.*--column", page.get_by_role("tabpanel", name="Logs").inner_text())


def test_deployment_edits_survive_a_restart(page, service):
    def open_edit_form():
        open_deployment(page, service, "crawl")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Edit").click()

    open_edit_form()
    page.get_by_label("contact").fill("me@example.org")
    page.locator(".cm-content").first.press("ControlOrMeta+a")
    page.keyboard.type("Weekly towns")
    page.get_by_role("textbox", name="Enter tags").fill("mine")
    page.keyboard.press("Enter")
    page.get_by_role("switch", name="Enforce Parameter Schema").click()
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Run", exact=True).wait_for()
    update = {"concurrency_limit": 1, "concurrency_options": {"collision_strategy": "CANCEL_NEW"}, "paused": True}
    url = f"/deployments/{service.get_deployment('crawl')['id']}"
    service.api.patch(url, json=update | {"job_variables": {"env": {"A": "b"}}}).raise_for_status()

    def get_settings():
        keys = "description tags parameters enforce_parameter_schema paused concurrency_options job_variables schedules"
        deployment = service.get_deployment("crawl")
        return {key: deployment[key] for key in keys.split()} | {
            "limit": deployment["global_concurrency_limit"]["limit"]
        }

    expected = get_settings()
    assert (expected["tags"], expected["enforce_parameter_schema"]) == (["mine"], False)
    service.restart_process()
    assert get_settings() == expected
    open_edit_form()
    assert page.get_by_label("contact").input_value() == "me@example.org"
    assert page.locator(".cm-content").first.inner_text() == "Weekly towns"
