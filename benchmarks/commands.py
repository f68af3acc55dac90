"""Benchmarks a crawl of a local file and a fully cached `rehear train` against another installation of rehear.

    python benchmarks/commands.py OTHER_VENV/bin/rehear

Each installation has its own REHEAR_HOME and no running server. After one run that fills the cache, the runs alternate.
The base model is the tests' tiny T5. CPU time includes the subprocesses of a command.
"""

import os
import resource
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import typer

from rehear.data_contracts.readers.corpus import write_corpus

CURRENT_EXECUTABLE = Path(sys.executable).with_name("rehear")
COMMANDS = {
    "crawl of a local file": "crawl sources.toml",
    "cached train": "train calls.jsonl --names towns.txt --minutes 0.2 --set base_model=./t5 --out model",
}


def write_inputs(directory: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    factories = import_module("support.factories")
    factories.write_base_model("t5", directory / "t5")
    write_corpus(factories.make_train_booking_dialogues(40), directory / "calls.jsonl")
    (directory / "towns.txt").write_text("Kinnelon\nNaturita\nUvalde\n")
    (directory / "sources.toml").write_text('[[source]]\nkind = "town"\npath = "towns.txt"\n')


def time_command(executable: Path, arguments: str, directory: Path, *, is_cached: bool) -> tuple[float, float]:
    """Return the CPU seconds and the wall seconds of one run."""
    # PYTHONPATH could make both executables run the same code.
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("PREFECT", "REHEAR", "PYTHON"))}
    start_usage, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    process = subprocess.run(
        [executable, *arguments.split()],
        cwd=directory,
        env=variables | {"REHEAR_HOME": str(directory / "home")},
        capture_output=True,
        text=True,
    )
    usage, wall_seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start_time
    if process.returncode or (is_cached and "running  " in process.stderr):
        sys.exit(f"{executable} {arguments} failed or missed the cache:\n{process.stderr}")
    return usage.ru_utime + usage.ru_stime - start_usage.ru_utime - start_usage.ru_stime, wall_seconds


def main(other: Path, current: Path = CURRENT_EXECUTABLE, repeats: int = 3) -> None:
    with TemporaryDirectory() as other_directory, TemporaryDirectory() as current_directory:
        installations = [(other.absolute(), Path(other_directory)), (current.absolute(), Path(current_directory))]
        for _, directory in installations:
            write_inputs(directory)
        print("| command | time | other, s | this, s | ratio |\n" + "| --- " * 5 + "|")
        for title, arguments in COMMANDS.items():
            _, *rounds = [
                [time_command(path, arguments, directory, is_cached=index > 0) for path, directory in installations]
                for index in range(1 + repeats)
            ]
            for clock_index, clock in enumerate(("CPU", "wall")):
                other_time, this_time = (median(times[index][clock_index] for times in rounds) for index in (0, 1))
                print(f"| {title} | {clock} | {other_time:.1f} | {this_time:.1f} | {other_time / this_time:.1f}x |")


if __name__ == "__main__":
    typer.run(main)
