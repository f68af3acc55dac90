"""The `rehear-runtime` distribution, which has the source of `rehear` and fewer dependencies."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.imports import list_imported_modules

ROOT = Path(__file__).parent.parent
DATA_DIRECTORY = ROOT / "tests/data/format-1"
MAX_ENVIRONMENT_BYTES = 300_000_000
INPUT_FILES = {
    "names.txt": "Rosepine\nNaturita\n",
    "calls.csv": "dialogue_id,asr,user\n1,a train to rose pine at seven thirty p m,a train to rosepine at 7:30 pm\n",
    "call.txt": "A train to rose pine, please.\nQuiero un billete para mañana.\n",
}
COMMANDS = [
    ["export", str(DATA_DIRECTORY / "t5-model"), "--out", "model"],
    ["predict", "model", str(DATA_DIRECTORY / "dialogues.jsonl"), "--out", "predictions.jsonl"],
    ["predict", str(DATA_DIRECTORY / "gpt2-model"), "--names", "names.txt", "--say", "thai food in rose pine"],
    ["score", str(DATA_DIRECTORY / "dialogues.jsonl"), "predictions.jsonl", "--json"],
    ["ingest", "calls.csv", "--out", "calls.jsonl"],
    ["predict", "--names", "names.txt", "calls.csv"],
    ["predict", "--names", "names.txt", "--say", "quiero un billete para rose pine por favor"],
    ["correct", "call.txt", "--names", "names.txt", "--out", "corrected.txt"],
    ["keyterms", "calls.csv", "--names", "names.txt", "--vendor", "deepgram"],
]


def write_input_files(directory):
    directory.mkdir(exist_ok=True)
    for name, content in INPUT_FILES.items():
        (directory / name).write_text(content, encoding="utf-8")
    return directory


def collect_dependencies(names):
    """Return the distributions in `names` and their transitive requirements."""
    closure, pending = set(), list(names)
    while pending:
        if (name := canonicalize_name(pending.pop())) not in closure:
            closure.add(name)
            requirements = map(Requirement, metadata.requires(name) or ())
            pending += [item.name for item in requirements if not item.marker or item.marker.evaluate({"extra": ""})]
    return closure


def test_runtime_commands_and_public_api_import_only_runtime_dependencies(tmp_path):
    config = tomllib.loads((ROOT / "runtime/pyproject.toml").read_text())["tool"]["hatch"]["metadata"]["hooks"]
    allowed = collect_dependencies([*config["custom"]["dependencies"], "wordfreq"]) | {"rehear"}
    blocked = [
        module
        for module, distributions in metadata.packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, distributions)) and module not in sys.stdlib_module_names
    ]
    assert {"torch", "transformers", "prefect", "scrapy", "pyarrow"} <= set(blocked)
    code = f"""
import os, sys
sys.modules.update(dict.fromkeys(set({blocked}) - set(sys.modules)))
os.chdir({str(write_input_files(tmp_path))!r})
from rehear.models import *
from rehear.models.serving import api, api_server
from rehear.flows.cli import app
for arguments in {COMMANDS}:
    assert not app(arguments, standalone_mode=False)
"""
    assert {"ctranslate2", "fastapi"} <= list_imported_modules(code)


@pytest.fixture(scope="module")
def runtime_directory(tmp_path_factory):
    """Build the wheel and install it in a new environment. This needs a package index."""
    uv = shutil.which("uv") or shutil.which("uv", path=ROOT / "build/uv/bin") or pytest.skip("uv is not installed")
    directory, constraints = tmp_path_factory.mktemp("runtime"), ROOT / "requirements.lock"
    subprocess.run([uv, "build", "--wheel", "-b", constraints, "--out-dir", directory, ROOT / "runtime"], check=True)
    # --seed and --compile-bytecode give the size that `python -m venv` and pip would.
    subprocess.run([uv, "venv", "--seed", "--python", sys.executable, directory / "venv"], check=True)
    options = ["--python", directory / "venv", "--compile-bytecode", "--constraint", constraints]
    subprocess.run([uv, "pip", "install", *options, *directory.glob("*.whl")], check=True)
    return directory / "venv"


def run_runtime_command(runtime_directory, arguments, working_directory):
    command, environment = [runtime_directory / "bin/rehear", *arguments], os.environ | {"PYTHONPATH": ""}
    return subprocess.run(command, cwd=working_directory, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_runtime_environment_is_within_size_limit(runtime_directory):
    size_bytes = sum(path.lstat().st_size for path in runtime_directory.rglob("*"))
    assert size_bytes <= MAX_ENVIRONMENT_BYTES


@pytest.mark.slow
def test_runtime_commands_give_results_of_full_distribution(runtime_directory, tmp_path):
    directories = actual_directory, expected_directory = [write_input_files(tmp_path / name) for name in ("a", "b")]
    for arguments in COMMANDS:
        actual = run_runtime_command(runtime_directory, arguments, actual_directory)
        command = [sys.executable, "-m", "rehear.flows", *arguments]
        expected_stdout = subprocess.check_output(command, cwd=expected_directory, text=True)
        assert (actual.returncode, actual.stdout) == (0, expected_stdout), actual.stderr
    actual_files, expected_files = ({path.name: path.read_bytes() for path in d.glob("*.*")} for d in directories)
    assert actual_files == expected_files


@pytest.mark.slow
def test_runtime_serves_api(runtime_directory):
    command = [runtime_directory / "bin/rehear", "api", "--port", "0"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": ""}, stdout=subprocess.PIPE, text=True) as process:
        try:
            turn = {"asr": "a train to rose pine", "names": ["Rosepine"]}
            response = httpx.post(f"{process.stdout.readline().strip()}/v1/turns", json=turn, timeout=60)
        finally:
            process.terminate()
    assert json.loads(response.text)["transcript"] == "a train to Rosepine"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("run demo", "full distribution"),
        ("train calls.csv --out model", "full distribution"),
        ("crawl sources.toml", "full distribution"),
        ("serve --port 0", "full distribution"),
        ("speak calls.csv", ".[speech]"),
        ("ingest calls.csv --out calls.parquet", "[parquet]"),
        ("predict transformers-model --say yes", "full rehear distribution"),
    ],
)
def test_unsupported_command_names_missing_distribution(runtime_directory, tmp_path, command, expected_message):
    shutil.copytree(DATA_DIRECTORY / "t5-model", tmp_path / "transformers-model", ignore=shutil.ignore_patterns("int8"))
    process = run_runtime_command(runtime_directory, command.split(), write_input_files(tmp_path))
    assert process.returncode == 1
    assert len(process.stderr.splitlines()) == 1
    assert expected_message in process.stderr
