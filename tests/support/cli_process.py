"""Runs the real `rehear` command in subprocesses."""

import os
import signal
import subprocess
import sys
import time


def start_command(*arguments, cwd=None, setup=None, **environment):
    """Start the command. An empty value in `environment` unsets the variable, and `setup` runs before exec."""

    def prepare_process():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job would inherit an ignored Ctrl-C
        if setup:
            setup()

    return subprocess.Popen(
        [sys.executable, "-m", "rehear.flows", *map(str, arguments)],
        env={name: str(value) for name, value in (os.environ | environment).items() if value},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=prepare_process,
    )


def finish_command(process):
    stdout, stderr = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_command(*arguments, **options):
    return finish_command(start_command(*arguments, **options))


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within timeout_seconds={timeout_seconds}"
        time.sleep(0.2)
    return value
