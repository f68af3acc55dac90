"""Runs a training step in several processes, each on one shard of every batch. `run_worker` is their entry point."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from ...data_contracts.artifacts import Workspace
from ...data_contracts.errors import RehearError
from ...models import hardware
from .subprocesses import start_subprocess, stop_subprocess, watch_parent_process


def run_in_processes(
    function: Callable[..., None], workspace: Workspace, arguments: Mapping[str, Any], world_size: int
) -> None:
    """Run `function` in `world_size` processes and retain the output of rank 0. If one fails, stop the others."""
    with TemporaryDirectory(prefix="rehear-") as temporary_directory, ExitStack() as cleanup:
        job_directory = Path(temporary_directory)  # mode 0o700, so the pickle is trusted
        (job_directory / "job").write_bytes(pickle.dumps((function, workspace, arguments)))
        variables: dict[str, object] = {
            "WORLD_SIZE": world_size,
            "LOCAL_WORLD_SIZE": world_size,
            "OMP_NUM_THREADS": max(1, hardware.get_thread_count() // world_size),
        }
        variables |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": _get_loopback_interface()}
        workers = []
        for rank in range(world_size):
            environment = {name: str(value) for name, value in (variables | {"RANK": rank, "LOCAL_RANK": rank}).items()}
            workers.append(start_subprocess(__name__, [temporary_directory], environment))
            cleanup.callback(stop_subprocess, workers[-1])
        while not any(exit_codes := [worker.poll() for worker in workers]) and None in exit_codes:
            time.sleep(0.2)
        if any(exit_codes):
            error_paths = sorted(job_directory.glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
            raise RehearError(
                error_paths[0].read_text("utf-8")
                if error_paths
                else f"a training process was killed (exit code {max(filter(None, exit_codes))})"
            )


def _get_loopback_interface() -> str:
    interfaces = psutil.net_if_addrs().items()
    return next(name for name, addresses in interfaces if any(entry.address == "127.0.0.1" for entry in addresses))


def run_worker(job_directory: Path) -> None:
    import torch

    watch_parent_process()
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    function, workspace, arguments = pickle.loads((job_directory / "job").read_bytes())
    if rank:
        workspace = Workspace(job_directory / f"out-{rank}", workspace.scratch)
        workspace.out.mkdir()
    try:
        # The rendezvous uses a file, so that no port is exposed to other hosts.
        backend = "nccl" if hardware.get_device() == "cuda" else "gloo"
        torch.distributed.init_process_group(
            backend, (job_directory / "group").as_uri(), rank=rank, world_size=world_size
        )
        function(workspace, **arguments)
        torch.distributed.destroy_process_group()
    except Exception as error:
        message = str(error) if isinstance(error, RehearError) else repr(error)
        (job_directory / f"error-{rank}").write_text(message, "utf-8")
        sys.exit(1)


if __name__ == "__main__":
    run_worker(Path(sys.argv[1]))
