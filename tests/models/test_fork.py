"""A process forked after `Pipeline.load` processes turns, as the workers of a preloading server do."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

MODEL_DIRECTORY = Path(__file__).parent.parent / "data/format-1"
SCRIPT = """
import dataclasses, json, os, shutil, sys
from rehear.models import Pipeline

def print_result():
    print(json.dumps(dataclasses.asdict(pipeline.start().hear("i want cheap thai food", "what food?"))), flush=True)

pipeline = Pipeline.load(sys.argv[1], threads=2)
print_result()
shutil.rmtree(sys.argv[1])
for generation in range(2):
    if child_pid := os.fork():
        assert os.waitpid(child_pid, 0)[1] == 0
        break
    print_result()
print_result()
"""


@pytest.mark.parametrize("model_name", ["t5-model", "gpt2-model"])
def test_forked_processes_return_parent_result_and_exit_after_model_directory_is_deleted(tmp_path, model_name):
    model_directory = shutil.copytree(MODEL_DIRECTORY / model_name, tmp_path / "model")
    command = [sys.executable, "-c", SCRIPT, model_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            stdout, _ = process.communicate(timeout=120)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    results = list(map(json.loads, stdout.splitlines()))
    assert process.returncode == 0
    assert results == [results[0]] * 6
    assert results[0]["acts"] is not None  # only the corrector predicts acts, so the model was used
