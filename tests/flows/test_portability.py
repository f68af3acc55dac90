"""Runs commands without the POSIX-only parts of Python. This approximates Windows, on which no test has run."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rehear.data_contracts.readers.corpus import write_corpus
from support.factories import make_train_booking_dialogues
from support.service_process import start_service

SITE_DIRECTORY = Path(__file__).parents[1] / "support/without_posix"
PYTHON_PATH = os.pathsep.join(filter(None, [str(SITE_DIRECTORY), os.environ.get("PYTHONPATH")]))


@pytest.mark.parametrize("statement", ["os.sysconf", "import fcntl", "subprocess.Popen('true', pass_fds=[1])"])
def test_posix_features_are_hidden_from_rehear_only(statement):
    for package, expected_status in (("rehear.tasks", 1), ("library", 0)):
        command = [sys.executable, "-c", f"import os, subprocess; __package__ = {package!r}; {statement}"]
        process = subprocess.run(command, env=os.environ | {"PYTHONPATH": PYTHON_PATH}, capture_output=True)
        assert process.returncode == expected_status
        assert bool(re.search(b"on Windows|has no attribute", process.stderr)) == bool(expected_status)


@pytest.mark.slow
def test_service_trains_a_model_and_stops_without_posix_features(base_model, tmp_path):
    write_corpus(make_train_booking_dialogues(40), tmp_path / "calls.csv")
    with start_service(tmp_path / "home", PYTHONPATH=PYTHON_PATH) as service:
        settings = [f"base_model={base_model('t5')}"]
        run_id = service.submit_run("train", dialogues=[str(tmp_path / "calls.csv")], minutes=0.2, settings=settings)
        state = service.wait_for_final_state(run_id)
        assert state["type"] == "COMPLETED", state["message"]
        process = service.stop_process(signal.SIGINT)
    assert (process.returncode, "Traceback" in process.stderr) == (0, False), process.stderr
    assert list(tmp_path.glob("home/models/train-*/corrector/model.safetensors"))
