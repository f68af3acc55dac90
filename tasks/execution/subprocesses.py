"""Starts subprocesses that exit with their parent, even if the parent is killed."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import IO


def start_subprocess(
    module: str,
    arguments: Sequence[str],
    environment: Mapping[str, str],
    log_file: IO[bytes] | None = None,
) -> subprocess.Popen[bytes]:
    """Run `module` in a new process group, so that Ctrl-C signals only the parent, which controls the shutdown."""
    return subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        env=os.environ | dict(environment),
        stdin=subprocess.PIPE,
        stdout=log_file,
        stderr=log_file,
        start_new_session=True,  # ignored on Windows
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def stop_subprocess(process: subprocess.Popen[bytes]) -> None:
    """Close stdin, which `watch_parent_process` handles. On Windows, `terminate` would allow no cleanup."""
    try:
        process.communicate(timeout=20)
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()


def watch_parent_process() -> None:
    """Terminate this subprocess when stdin reaches EOF. The parent holds the pipe's write end until it exits."""

    def terminate_on_eof() -> None:
        while os.read(0, 1024):
            pass
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=terminate_on_eof, daemon=True).start()
