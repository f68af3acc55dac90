"""Tests `rehear serve`: defaults, schedules, cancellation and restarts."""

import os
import signal
import socket
import stat
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rehear.data_contracts.name_dictionary import read_dictionary
from rehear.data_contracts.readers.corpus import write_corpus
from support.cli_process import run_command, wait_until
from support.factories import make_train_booking_dialogues
from support.http_server import render_name_list
from support.service_process import start_service

FLOW_NAMES = ["demo", "dstc2", "dstc11", "crawl", "train", "all-tables"]
JOURNALED_FLOW = """
import rehear.tasks
from prefect import flow, get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.settings import get_current_settings
from rehear.flows.service.prefect_server import connect_prefect_server

@task
def report_progress():
    update_progress_artifact(create_progress_artifact(0, key="journaled"), 40)
    get_run_logger().info("a task's log line")

@flow
def journaled_child():
    report_progress()

@flow
def journaled_parent():
    journaled_child()
    print(get_current_settings().api.url, flush=True)
    input()

with connect_prefect_server():
    journaled_parent()
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with start_service(tmp_path_factory.mktemp("service") / "home", REHEAR_CHECKPOINT_SECONDS=1) as service_process:
        yield service_process


@pytest.fixture
def dialogues_path(tmp_path):
    write_corpus(make_train_booking_dialogues(40), tmp_path / "calls.csv")
    return str(tmp_path / "calls.csv")


def test_deployments_have_parameter_descriptions_and_defaults(service):
    for flow in FLOW_NAMES:
        schema = service.get_deployment(flow)["parameter_openapi_schema"]
        assert not schema.get("required")
        assert all(field["description"] and "default" in field for field in schema["properties"].values()), flow
    properties = service.get_deployment("dstc11")["parameter_openapi_schema"]["properties"]
    assert properties["preset"]["enum"] == ["quick", "cpu", "paper"]
    assert [s["schedule"]["cron"] for s in service.get_deployment("crawl")["schedules"]] == ["0 3 * * 1"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://pages.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_server_rejects_cross_origin_and_dns_rebinding_requests(service, headers):
    paths = ["/flow_runs/filter", f"/deployments/{service.get_deployment('demo')['id']}/create_flow_run"]
    assert [service.api.post(path, json={}, headers=headers).status_code for path in paths] == [403, 403]
    assert httpx.get(f"{service.url}/reports/", headers=headers).status_code == 403
    assert service.api.post(paths[0], json={}, headers={"Origin": service.url}).status_code == 200


def test_server_rejects_cross_origin_websocket_and_framing(service):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"{service.url.replace('http', 'ws')}/api/events/out", origin="http://pages.example")
    assert httpx.get(service.url).headers["x-frame-options"] == "DENY"


def test_server_binds_only_loopback_and_restricts_file_permissions(service):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", httpx.URL(service.url).port))
    for path in (
        service.home_directory,
        service.home_directory / "serve.json",
        service.home_directory / "prefect/prefect.db",
    ):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_running_server_records_cli_runs_and_rejects_a_second_server(service, tmp_path):
    (tmp_path / "sources.toml").write_text('[[source]]\nkind = "town"\npath = "absent.txt"')
    assert run_command("crawl", tmp_path / "sources.toml", **service.environment).returncode == 1
    assert [
        run for run in service.list_resources("flow_runs") if run["state_type"] == "FAILED" and not run["deployment_id"]
    ]
    assert (
        f"already running for {service.home_directory}, at {service.url}"
        in run_command("serve", **service.environment).stderr
    )


def get_journal_environment(service, home_directory):
    """Return variables under which a command discovers no server, and writes its journal where `service` reads it."""
    return service.environment | {"REHEAR_HOME": home_directory, "PREFECT_HOME": service.home_directory / "prefect"}


def list_flow_runs(service, flow):
    return service.list_resources("flow_runs", flows={"name": {"any_": [flow]}})


def test_journal_of_a_finished_command_is_imported_with_its_timestamps(service, tmp_path):
    (tmp_path / "towns.txt").write_text("Uvalde")
    (tmp_path / "journaled.toml").write_text('[[source]]\nkind = "town"\npath = "towns.txt"')
    environment = get_journal_environment(service, tmp_path) | {"PREFECT_HOME": ""}
    assert run_command("crawl", tmp_path / "journaled.toml", **environment).returncode == 0
    exit_time = time.time()
    assert [path.name for path in (tmp_path / "prefect").iterdir()] == ["journals"]  # no server was started
    assert not stat.S_IMODE((tmp_path / "prefect/journals").stat().st_mode) & 0o077
    [records_path] = tmp_path.glob("prefect/journals/*/records.jsonl")
    records_path.write_text(records_path.read_text() + '["logs", [{"trunc')

    (journal_root := service.home_directory / "prefect/journals").mkdir(exist_ok=True)
    records_path.parent.rename(journal_root / "finished")
    wait_until(lambda: not (journal_root / "finished").exists())
    [run] = [run for run in list_flow_runs(service, "crawl") if "journaled" in run["parameters"].get("sources", "")]
    run_filter = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    [task_run], [artifact] = (service.list_resources(name, **run_filter) for name in ("task_runs", "artifacts"))
    assert (run["state_type"], task_run["state_type"]) == ("COMPLETED", "COMPLETED")
    assert (task_run["name"], artifact["key"]) == ("town: towns.txt", "crawl-changes")
    times = [run["start_time"], task_run["end_time"], artifact["created"], run["end_time"]]
    timestamps = [*(datetime.fromisoformat(text).timestamp() for text in times), exit_time]
    assert timestamps == sorted(timestamps)


def test_journal_of_a_running_command_is_imported_and_a_kill_marks_it_crashed(service, tmp_path):
    variables = os.environ | get_journal_environment(service, tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", JOURNALED_FLOW],
        env={name: str(value) for name, value in variables.items() if value},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        api_url = httpx.URL(process.stdout.readline().strip())
        assert httpx.post(api_url.copy_with(path="/api/logs/"), json=[]).status_code == 403
        wait_until(lambda: any("a task's log line" in log["message"] for log in service.list_resources("logs")))
        [parent] = list_flow_runs(service, "journaled-parent")
        assert parent["state_type"] == "RUNNING"
        process.kill()
    assert service.wait_for_final_state(parent["id"])["type"] == "CRASHED"
    [child] = list_flow_runs(service, "journaled-child")
    parent_task_run = service.api.get(f"/task_runs/{child['parent_task_run_id']}").json()
    assert (child["state_type"], parent_task_run["state_type"]) == ("COMPLETED", "COMPLETED")
    assert parent_task_run["flow_run_id"] == parent["id"]
    assert [a["data"] for a in service.list_resources("artifacts", artifacts={"key": {"any_": ["journaled"]}})] == [40]
    logs = service.list_resources("logs", logs={"flow_run_id": {"any_": [child["id"]]}})
    assert [log["message"] for log in logs].count("a task's log line") == 1


def test_non_loopback_host_requires_a_password(tmp_path):
    process = run_command("serve", "--host", "0.0.0.0", REHEAR_HOME=tmp_path)
    assert (process.returncode, "requires a password in REHEAR_PASSWORD" in process.stderr) == (1, True)


@pytest.mark.slow
def test_password_protects_api_and_reports_and_local_commands_authenticate(tmp_path):
    with start_service(tmp_path / "home", REHEAR_PASSWORD="correct horse") as service:
        assert service.api.post("/flow_runs/filter").status_code == 401
        assert service.api.post("/flow_runs/filter", auth=("rehear", "correct horse")).status_code == 200
        (service.home_directory / "reports/a.html").write_text("calls")
        assert httpx.get(f"{service.url}/reports/a.html").status_code == 401
        assert httpx.get(f"{service.url}/reports/a.html", auth=("rehear", "correct horse")).text == "calls"
        (tmp_path / "towns.txt").write_text("Uvalde")
        (tmp_path / "sources.toml").write_text('[[source]]\nkind = "town"\npath = "towns.txt"')
        assert (
            run_command("crawl", tmp_path / "sources.toml", **service.environment | {"REHEAR_PASSWORD": ""}).returncode
            == 0
        )


@pytest.mark.slow
def test_serve_deploys_to_the_server_at_prefect_api_url(service, tmp_path):
    with start_service(tmp_path, PREFECT_API_URL=f"{service.url}/api") as second_service:
        assert second_service.url == service.url
        assert not (tmp_path / "prefect/prefect.db").exists()


@pytest.mark.slow
def test_scheduled_crawl_evaluates_changed_names(service, http_server, dialogues_path, tmp_path):
    http_server.pages["/towns"] = render_name_list("Uvalde", "Kinnelon")
    (tmp_path / "towns.toml").write_text(
        f'crawl.delay = 0\n[[source]]\nkind = "town"\nurl = "{http_server.url}/towns"\ncss = "li"'
    )
    crawl, parameters = (
        service.get_deployment("crawl")["id"],
        {"sources": str(tmp_path / "towns.toml"), "dialogues": dialogues_path},
    )
    assert service.wait_for_final_state(service.submit_run("crawl", **parameters))["type"] == "COMPLETED"

    http_server.pages["/towns"] = render_name_list("Uvalde", "Kinnelon", "Naturita")
    interval_schedule = {"schedule": {"interval": 20}, "parameters": parameters}
    [schedule] = service.api.post(f"/deployments/{crawl}/schedules", json=[interval_schedule]).raise_for_status().json()

    def list_diff_reports():
        return [a["data"] for a in service.list_resources("artifacts", artifacts={"key": {"any_": ["names-metrics"]}})]

    wait_until(lambda: len(list_diff_reports()) == 2, timeout_seconds=240)
    service.api.delete(f"/deployments/{crawl}/schedules/{schedule['id']}").raise_for_status()
    [dictionary_path] = service.home_directory.glob("dictionaries/towns-*/0002/dictionary.parquet")
    assert [entry.name for entry in read_dictionary(dictionary_path)] == ["Kinnelon", "Naturita", "Uvalde"]
    runs = service.list_resources("flow_runs", deployments={"id": {"any_": [crawl]}})
    assert any(run["auto_scheduled"] and run["start_time"] for run in runs)
    assert any("adds 1 names and removes 0" in text for text in list_diff_reports())
    assert any("A train to Naturita." in p.read_text() for p in service.home_directory.glob("reports/*/report.html"))

    http_server.pages["/towns"] = (503, {}, "")
    state = service.wait_for_final_state(service.submit_run("crawl", **parameters))
    assert (state["type"], "1 of 1 sources failed" in state["message"]) == ("FAILED", True)
    assert len(list_diff_reports()) == 2


@pytest.mark.slow
def test_training_shows_progress_stops_when_cancelled_and_resumes_when_retried(
    service, dialogues_path, base_model, tmp_path
):
    write_corpus(make_train_booking_dialogues(500), Path(dialogues_path))
    run_id = service.submit_run(
        "train",
        dialogues=[dialogues_path],
        out=str(tmp_path / "model"),
        minutes=12,
        settings=[f"base_model={base_model('t5')}"],
    )

    def list_progress_artifacts():
        return [
            a
            for a in service.list_resources("artifacts", flow_runs={"id": {"any_": [run_id]}})
            if a["type"] == "progress"
        ]

    assert "train_corrector" in wait_until(list_progress_artifacts)[0]["description"]
    [checkpoint] = wait_until(
        lambda: list(service.home_directory.glob("store/work/train_corrector-*/*/checkpoint.safetensors"))
    )
    service.api.post(f"/flow_runs/{run_id}/set_state", json={"state": {"type": "CANCELLING"}}).raise_for_status()
    assert service.wait_for_final_state(run_id)["type"] == "CANCELLED"
    stopped_at = checkpoint.stat().st_mtime_ns
    time.sleep(3)
    assert checkpoint.stat().st_mtime_ns == stopped_at

    retry = {"state": {"type": "SCHEDULED", "name": "AwaitingRetry"}}
    service.api.post(f"/flow_runs/{run_id}/set_state", json=retry).raise_for_status()
    assert service.wait_for_final_state(run_id)["type"] == "COMPLETED"
    lines = [log["message"] for log in service.list_resources("logs", logs={"flow_run_id": {"any_": [run_id]}})]
    assert "running  0/train_corrector:corrector, which was interrupted" in lines
    wait_until(
        lambda: any(
            task["state_name"] == "Cached"
            for task in service.list_resources("task_runs", flow_runs={"id": {"any_": [run_id]}})
        )
    )


@pytest.mark.slow
def test_restart_preserves_run_history_and_schedules(tmp_path):
    with start_service(tmp_path) as service:
        crawl = service.get_deployment("crawl")
        schedule_update = {"active": False, "schedule": {"cron": "5 4 * * *"}}
        service.api.patch(
            f"/deployments/{crawl['id']}/schedules/{crawl['schedules'][0]['id']}", json=schedule_update
        ).raise_for_status()
        service.api.patch(f"/deployments/{crawl['id']}", json={"parameters": {"contact": "me"}}).raise_for_status()
        killed_run_id = service.api.post(
            "/flow_runs/", json={"flow_id": crawl["flow_id"], "state": {"type": "RUNNING"}}
        ).json()["id"]
        process = service.stop_process(signal.SIGINT)
        assert (process.returncode, "Traceback" in process.stderr) == (0, False), process.stderr
        with pytest.raises(httpx.ConnectError):
            service.api.get("/health")
    with start_service(tmp_path) as service:
        crawl = service.get_deployment("crawl")
        assert [(s["active"], s["schedule"]["cron"]) for s in crawl["schedules"]] == [(False, "5 4 * * *")]
        assert crawl["parameters"] == {"contact": "me"}
        assert service.get_run_state(killed_run_id)["type"] == "CRASHED"
        service.stop_process(signal.SIGKILL)
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", httpx.URL(service.url).port)))
