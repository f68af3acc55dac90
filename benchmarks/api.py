"""Runs concurrent dialogues against `rehear api` on loopback, and compares it with `Pipeline` in this process.

The clients replay the dialogues in a loop, then `Pipeline` processes the same ones in threads. Every third turn is
preceded by a partial hypothesis, and every second dialogue has names of its own. The exit status is 1 if a response
is missing or differs from the pipeline's. The server's memory and CPU time come from its metrics, which need Linux.

    python benchmarks/api.py MODEL_DIR DIALOGUES
"""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import typer
from prometheus_client.parser import text_string_to_metric_families

from rehear.data_contracts.dialogues import Dialogue, take_dialogues
from rehear.data_contracts.readers.dialogue_file import serialize_turn
from rehear.models import Pipeline, read_corpus

DIALOGUE_NAMES = ["Rosepine", "Naturita", "Ngozi Okafor"]
MEMORY_SAMPLE_COUNT = 8

JsonObject = dict[str, Any]


class Script(NamedTuple):
    names: list[str]
    requests: list[JsonObject]


@dataclass
class ApiRun:
    latencies_seconds: list[float] = field(default_factory=list)
    memory_megabytes: list[float] = field(default_factory=list)
    script_indices: list[int] = field(default_factory=list)
    responses: list[list[JsonObject]] = field(default_factory=list)
    """The responses of each dialogue in `script_indices`."""
    failure_count: int = 0
    wall_seconds: float = 0
    cpu_seconds: float = 0


def build_script(index: int, dialogue: Dialogue) -> Script:
    requests = []
    for turn_index, turn in enumerate(dialogue.turns):
        if turn_index % 3 == 2:
            requests.append({"asr": turn.one_best[: len(turn.one_best) // 2], "system": turn.system, "commit": False})
        requests.append({"asr": serialize_turn(turn).get("asr"), "system": turn.system, "commit": True})
    return Script(DIALOGUE_NAMES if index % 2 else [], requests)


def run_script(pipeline: Pipeline, script: Script) -> list[JsonObject]:
    conversation = pipeline.start(names=script.names)
    results = [conversation.hear(request["asr"], request["system"], request["commit"]) for request in script.requests]
    return [json.loads(json.dumps(asdict(result))) for result in results]


async def read_metric(client: httpx.AsyncClient, name: str) -> float:
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    return next(sample.value for family in families for sample in family.samples if sample.name == name)


async def run_client(client: httpx.AsyncClient, scripts: Iterator[tuple[int, Script]], run: ApiRun, end: float) -> None:
    while time.monotonic() < end:
        index, script = next(scripts)
        responses: list[JsonObject] = []
        run.script_indices.append(index)
        run.responses.append(responses)
        context: JsonObject = {"names": script.names}
        for request in script.requests:
            start_time = time.monotonic()
            try:
                response = (await client.post("/v1/turns", json=request | context)).raise_for_status().json()
            except httpx.HTTPError:
                run.failure_count += 1
                break
            run.latencies_seconds.append(time.monotonic() - start_time)
            context = {"dialogue": response.pop("dialogue")}
            responses.append(response)


async def measure_api(url: str, scripts: Sequence[Script], concurrency: int, seconds: float) -> ApiRun:
    run, queue = ApiRun(), cycle(enumerate(scripts))
    clients = [httpx.AsyncClient(base_url=url, timeout=120, trust_env=False) for _ in range(concurrency + 1)]
    metrics_client = clients[0]
    initial_cpu_seconds, start_time = await read_metric(metrics_client, "process_cpu_seconds_total"), time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        for client in clients[1:]:
            tasks.create_task(run_client(client, queue, run, start_time + seconds))
        for _ in range(MEMORY_SAMPLE_COUNT):
            await asyncio.sleep(seconds / MEMORY_SAMPLE_COUNT)
            run.memory_megabytes.append(await read_metric(metrics_client, "process_resident_memory_bytes") / 1e6)
    run.wall_seconds = time.monotonic() - start_time
    run.cpu_seconds = await read_metric(metrics_client, "process_cpu_seconds_total") - initial_cpu_seconds
    for client in clients:
        await client.aclose()
    return run


def main(model_directory: Path, dialogues: Path, concurrency: int = 50, seconds: float = 120, threads: int = 2) -> None:
    scripts = [build_script(*item) for item in enumerate(take_dialogues(read_corpus([dialogues]), 5000))]
    command = [sys.executable, "-m", "rehear.flows", "api", str(model_directory), "--port=0", f"--threads={threads}"]
    with subprocess.Popen([*command, f"--max-pending={concurrency}"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            run = asyncio.run(measure_api(server.stdout.readline().strip(), scripts, concurrency, seconds))
        finally:
            server.terminate()

    pipeline = Pipeline.load(model_directory, threads)
    pipeline.start().hear("a ticket to zanzibarr")  # as the server does at startup
    start_time, initial_cpu_seconds = time.monotonic(), time.process_time()
    with ThreadPoolExecutor(2 * threads) as executor:
        expected = list(executor.map(lambda index: run_script(pipeline, scripts[index]), run.script_indices))
    wall_seconds, cpu_seconds = time.monotonic() - start_time, time.process_time() - initial_cpu_seconds

    turn_count = len(run.latencies_seconds)
    pairs = (pair for lists in zip(run.responses, expected, strict=True) for pair in zip(*lists, strict=False))
    mismatch_count = sum(response != result for response, result in pairs)
    print(f"{len(expected):,} dialogues, {turn_count:,} turns, {run.failure_count} failed, {mismatch_count} differ")
    for unit, api_seconds, pipeline_seconds in (
        ("second", run.wall_seconds, wall_seconds),
        ("CPU second", run.cpu_seconds, cpu_seconds),
    ):
        rates = f"API {turn_count / api_seconds:.1f}, Pipeline {turn_count / pipeline_seconds:.1f}"
        print(f"turns per {unit}: {rates} ({pipeline_seconds / api_seconds:.0%})")
    print("latency, median and 95th percentile, s:", np.percentile(run.latencies_seconds, [50, 95]).round(2))
    print("server memory over time, MB:", np.round(run.memory_megabytes))
    sys.exit(1 if run.failure_count or mismatch_count else 0)


if __name__ == "__main__":
    typer.run(main)
