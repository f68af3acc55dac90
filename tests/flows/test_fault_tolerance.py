"""After each failure, rerunning the command gives the metrics and weights of an uninterrupted run."""

import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from rehear.tasks.store.artifact_store import Store
from support.cli_process import finish_command, run_command, start_command, wait_until
from support.factories import write_dstc11_experiment

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

KILL_COUNT = int(os.environ.get("REHEAR_TEST_KILLS", "10"))


@pytest.fixture(scope="module")
def experiment_directory(base_model, tmp_path_factory):
    return write_dstc11_experiment(tmp_path_factory.mktemp("faults"), base_model("t5"))


def start_run(experiment_directory, **options):
    arguments = ("--data", "data", "--config", "tiny.toml", "--only", "asr-correction", "--set", "tracker.epochs=40")
    return start_command("run", "dstc11", *arguments, cwd=experiment_directory, REHEAR_CHECKPOINT_SECONDS=1, **options)


def collect_results(process):
    """Wait for the run, and return its scores and the digest of every step's output."""
    completed = finish_command(process)
    assert completed.returncode == 0, completed.stderr
    metrics = json.loads(Path(completed.stdout.strip()).with_name("metrics.json").read_text())
    return metrics["rows"], {step["label"]: step["digest"] for step in metrics["steps"]}


@pytest.fixture(scope="module")
def uninterrupted_run(experiment_directory, prefect_server):
    return collect_results(start_run(experiment_directory, REHEAR_STORE=experiment_directory / "store"))


def wait_for_log_line(process, text):
    assert any(text in line for line in process.stderr)


def list_artifact_times():
    return {key: Store().read_manifest(key).created for key in Store().list_keys()}


def test_random_kills_lose_no_completed_artifact(experiment_directory, uninterrupted_run):
    rng, initial_times, resume_count = random.Random(0), {}, 0
    for _ in range(KILL_COUNT):
        process = start_run(experiment_directory)
        # The delay starts at the first uncached step, so that kills hit both file writes and training.
        line = next((line for line in process.stderr if line.startswith("running")), "")
        resume_count += "which was interrupted" in line
        time.sleep(rng.expovariate(1 / (3 if "train" in line else 0.15)))
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        if finish_command(process).returncode == 0:
            assert collect_results(start_run(experiment_directory)) == uninterrupted_run
            shutil.rmtree(Store().root)
            initial_times = {}
        assert all(Store().verify_artifact(key, rehash_all=True) for key in list_artifact_times())
        assert initial_times.items() <= (initial_times := list_artifact_times()).items()
    assert resume_count
    assert collect_results(start_run(experiment_directory)) == uninterrupted_run


def test_full_disk_gives_one_line_error(experiment_directory, uninterrupted_run):
    # RLIMIT_FSIZE fails a write midway, as a full disk does, and needs no root privileges.
    completed = finish_command(
        start_run(experiment_directory, setup=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    )
    assert (completed.returncode, "Traceback" in completed.stderr) == (1, False), completed.stderr
    assert "train_corrector:first stage: insufficient disk space in" in completed.stderr.splitlines()[-1]
    assert not list(Store().root.glob("work/*/out"))
    assert collect_results(start_run(experiment_directory)) == uninterrupted_run


def test_concurrent_runs_and_gc_compute_each_step_once(experiment_directory, uninterrupted_run):
    first, second = start_run(experiment_directory), start_run(experiment_directory)
    wait_until(lambda: any(key.startswith("train_corrector") for key in Store().list_keys()))
    initial_times = list_artifact_times()
    assert run_command("store", "gc", "--days", 0).returncode == 0
    assert collect_results(first) == collect_results(second) == uninterrupted_run
    assert initial_times.items() <= list_artifact_times().items()


def test_corrupt_artifact_is_logged_and_rebuilt(experiment_directory, uninterrupted_run):
    shutil.copytree(experiment_directory / "store", Store().root)
    [weights] = Store().root.glob("artifacts/train_tracker-*/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")
    process = start_run(experiment_directory)
    wait_for_log_line(process, "running  0/train_tracker:tracker, since its artifact is corrupt")
    assert collect_results(process) == uninterrupted_run


def test_server_shutdown_loses_no_completed_artifact(experiment_directory, uninterrupted_run, tmp_path):
    environment = {
        "PREFECT_CLIENT_MAX_RETRIES": 1,
        "REHEAR_HOME": tmp_path / "home",
        "PREFECT_HOME": "",
        "PREFECT_API_URL": "",
    }
    server = start_command("serve", "--port", 0, **environment)
    assert server.stdout.readline()
    process = start_run(experiment_directory, **environment)
    wait_for_log_line(process, "running  0/train_corrector")
    server.terminate()
    finish_command(server)
    completed = finish_command(process)
    assert (completed.returncode, "Traceback" in completed.stderr) == (1, False), completed.stderr
    assert "has stopped. Completed steps are cached" in completed.stderr.splitlines()[-1]
    initial_times = list_artifact_times()
    assert any(key.startswith("train_corrector") for key in initial_times)
    assert collect_results(start_run(experiment_directory)) == uninterrupted_run
    assert initial_times.items() <= list_artifact_times().items()


def test_sigterm_stops_run_with_one_line_message(experiment_directory):
    process = start_run(experiment_directory, PREFECT_API_URL="")
    wait_for_log_line(process, "running  0/train_corrector")
    os.killpg(process.pid, signal.SIGTERM)
    completed = finish_command(process)
    assert (completed.returncode, completed.stderr.splitlines()[-1].startswith("Stopped.")) == (143, True), (
        completed.stderr
    )


def test_offline_jobs_share_one_store(experiment_directory, uninterrupted_run, tmp_path):
    arguments = "run", "dstc11", "--data", "data", "--config", "tiny.toml", "--only"
    rows = "corrector-3-text", "corrector-4-text"
    jobs = [
        start_command(*arguments, row, cwd=experiment_directory, REHEAR_HOME=tmp_path / row, HF_HUB_OFFLINE=1)
        for row in rows
    ]
    assert [finish_command(job).returncode for job in jobs] == [0, 0]
    completed = run_command(*arguments, rows[0], "--only", rows[1], cwd=experiment_directory)
    assert [line for line in completed.stderr.splitlines() if line.startswith("running")] == [
        "running  render_dstc11_report"
    ]


def test_two_node_ray_cluster_gives_identical_results(experiment_directory, uninterrupted_run, monkeypatch):
    # Ray reads this when it is imported, and then binds to loopback only.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        assert collect_results(start_run(experiment_directory, REHEAR_RAY=cluster.address)) == uninterrupted_run
        ray.init(cluster.address, logging_level="ERROR")
        spans = [span for span in ray.timeline() if span["cat"].startswith("task::")]
        assert sum(span["cat"].startswith("task::train_") for span in spans) == 3
        assert len({span["tid"] for span in spans}) > 1
    finally:
        ray.shutdown()
        cluster.shutdown()


def test_data_parallel_training_matches_single_process_loss(experiment_directory, uninterrupted_run):
    collect_results(start_run(experiment_directory, REHEAR_PROCESSES=2))
    single, parallel = (
        sorted(
            (json.loads(file.read_text()) for file in root.glob("artifacts/train_corrector-*/history.json")),
            key=lambda h: h["examples"],
        )
        for root in (experiment_directory / "store", Store().root)
    )
    assert [history["steps"] for history in single] == [history["steps"] for history in parallel]
    assert [loss for _, loss in parallel[0]["losses"]] == pytest.approx(
        [loss for _, loss in single[0]["losses"]], rel=1e-4
    )
    assert parallel[1]["scores"][-1][1] == pytest.approx(single[1]["scores"][-1][1], rel=0.02)
