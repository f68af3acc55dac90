"""Compares `Pipeline` with unmodified CTranslate2 in int8, on its own weights and on those of an unpruned model.

A baseline decodes the tokenized prompts of its model's pipeline with the same beams, and does nothing else. For a file
it receives all prompts at once, sorted by length, although a real tracker depends on its previous state. Each figure
is the best of several thread and batch settings.

    python benchmarks/pipeline.py MODEL_DIR DIALOGUES [--unpruned MODEL_DIR] [--transformers]
"""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
import typer

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.dialogues import Dialogue, take_dialogues
from rehear.data_contracts.model_directory import CTRANSLATE2_DIRECTORY, PipelineConfig
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.models import Pipeline, hardware
from rehear.models.decoding.engine import Engine, GenerationOutput
from rehear.models.modeling.tokenization import LosslessTokenizer, Tokens
from rehear.models.pipeline.loading import PipelineModels
from rehear.models.pipeline.turn_processor import TurnProcessor
from rehear.models.scoring.metrics import compute_metrics

BASELINE_BATCH_SIZES = (8, 32)
WARMUP_TURN_COUNT = 5
COLD_START_SCRIPT = """
import sys, time
from rehear.models import Pipeline
Pipeline.load(sys.argv[1]).start().hear("i need a train to rose pine")
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

GenerateFunction = Callable[[Sequence[Tokens], int, int, int], object]
"""Takes the prompts, `max_new_tokens`, `beam_size` and `batch_size`."""


def load_transformers_baseline(model_directory: Path) -> GenerateFunction:
    from transformers import AutoModelForSeq2SeqLM

    from rehear.models.modeling.batching import pad_sequences

    model: Any = AutoModelForSeq2SeqLM.from_pretrained(model_directory).eval()

    def generate_outputs(prompts: Sequence[Tokens], max_new_tokens: int, beam_size: int, batch_size: int) -> None:
        search = {"num_beams": beam_size, "length_penalty": 0.0} if beam_size > 1 else {}
        for tokens, mask in map(pad_sequences, batched(sorted(prompts, key=len), batch_size)):
            model.generate(tokens, attention_mask=mask, max_new_tokens=max_new_tokens, **search)

    return generate_outputs


def load_ctranslate2_baseline(directory: Path, inter_threads: int, intra_threads: int) -> GenerateFunction:
    path, end_id = str(directory / CTRANSLATE2_DIRECTORY), LosslessTokenizer.load(directory).end_id
    model = ctranslate2.Translator(path, inter_threads=inter_threads, intra_threads=intra_threads)

    def generate_outputs(prompts: Sequence[Tokens], max_new_tokens: int, beam_size: int, batch_size: int) -> None:
        token_strings = [list(map(str, prompt)) for prompt in prompts]
        options = {"max_decoding_length": max_new_tokens, "min_decoding_length": 0, "length_penalty": 0}
        # CTranslate2 sorts the prompts by length, and distributes the batches among its `inter_threads` workers.
        model.translate_batch(
            token_strings, beam_size=beam_size, end_token=[end_id], max_batch_size=batch_size, **options
        )

    return generate_outputs


class RecordedCall(NamedTuple):
    model_name: str
    prompt: Tokens
    max_new_tokens: int
    beam_size: int


@dataclass
class RecordingEngine:
    engine: Engine
    model_name: str
    calls: list[RecordedCall]

    def set_seed(self, seed: int) -> None: ...

    def generate(
        self, prompts: Sequence[Tokens], search: SearchConfig, max_new_tokens: int, end_id: int
    ) -> list[GenerationOutput]:
        self.calls += (RecordedCall(self.model_name, prompt, max_new_tokens, search.width) for prompt in prompts)
        return self.engine.generate(prompts, search, max_new_tokens, end_id)

    def score_outputs(self, prompt: Tokens, outputs: Sequence[Tokens]) -> list[float]:
        return self.engine.score_outputs(prompt, outputs)


class Baseline:
    """Replays the generation calls of `pipeline` under each of `loaders`."""

    def __init__(self, directory: Path, loaders: Sequence[Callable[[Path], GenerateFunction]]) -> None:
        config = PipelineConfig.load(directory)
        self._calls, model_names = list[RecordedCall](), iter(config.networks)
        models = PipelineModels.load(
            directory, config, None, lambda e: RecordingEngine(e, next(model_names), self._calls)
        )
        self.pipeline = Pipeline(TurnProcessor(config, models), Pipeline.load(directory).names)
        self._variants = [{name: load(directory / name) for name in config.networks} for load in loaders]

    def measure_replays_ms(self, batch_sizes: Sequence[int]) -> list[float]:
        """Return the duration of the recorded calls under each variant and batch size, and clear them."""
        durations = [measure_duration_ms(self._replay_calls, v, size) for v in self._variants for size in batch_sizes]
        self._calls.clear()
        return durations

    def _replay_calls(self, functions: Mapping[str, GenerateFunction], batch_size: int) -> None:
        for name, beam_size in {(call.model_name, call.beam_size) for call in self._calls}:
            calls = [call for call in self._calls if (call.model_name, call.beam_size) == (name, beam_size)]
            functions[name]([c.prompt for c in calls], max(c.max_new_tokens for c in calls), beam_size, batch_size)


def measure_duration_ms(function: Callable[..., Any], *arguments: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start_time)


def measure_live_turns(
    pipeline: Pipeline, baselines: Mapping[str, Baseline], dialogues: Sequence[Dialogue]
) -> dict[str, list[float]]:
    """Return the median and the 95th percentile. `pipeline` runs first, so that no baseline fills its caches."""
    durations: dict[str, list[list[float]]] = {label: [] for label in ("Pipeline", *baselines)}
    for dialogue in dialogues:
        conversation, recordings = pipeline.start(), {label: b.pipeline.start() for label, b in baselines.items()}
        for turn in dialogue.turns:
            hypotheses = {name: list(map(asdict, nbest)) for name, nbest in turn.asr.items()}
            durations["Pipeline"].append([measure_duration_ms(conversation.hear, hypotheses, turn.system)])
            for label, baseline in baselines.items():
                recordings[label].hear(hypotheses, turn.system)
                durations[label].append(baseline.measure_replays_ms([1]))
    return {
        label: list(np.percentile(ms[WARMUP_TURN_COUNT:], [50, 95], axis=0).min(1)) for label, ms in durations.items()
    }


def main(
    model: Path,
    dialogues: Path,
    unpruned: Path | None = None,
    transformers: bool = False,
    live_turns: int = 150,
    file_turns: int = 900,
) -> None:
    thread_count, corpus = hardware.get_thread_count(), list(read_corpus([dialogues]))
    live_dialogues, file_dialogues = take_dialogues(corpus[::-1], live_turns), take_dialogues(corpus, file_turns)
    thread_settings = {(thread_count, 1), (1, thread_count)}
    loaders = [partial(load_ctranslate2_baseline, inter_threads=a, intra_threads=b) for a, b in thread_settings]
    pipeline, baselines = Pipeline.load(model), {"CTranslate2, same weights": Baseline(model, loaders)}
    if unpruned:
        baselines["CTranslate2, unpruned"] = Baseline(unpruned, loaders)
    if transformers:
        baselines["transformers.generate, same weights"] = Baseline(model, [load_transformers_baseline])

    rows = measure_live_turns(pipeline, baselines, live_dialogues)
    turn_count, predictions = sum(len(dialogue.turns) for dialogue in file_dialogues), list[Dialogue]()
    rows["Pipeline"].append(measure_duration_ms(predictions.extend, pipeline.predict(file_dialogues)) / turn_count)
    metrics = {}
    for label, baseline in baselines.items():
        metrics[label] = compute_metrics(file_dialogues, list(baseline.pipeline.predict(file_dialogues)))
        rows[label].append(min(baseline.measure_replays_ms(BASELINE_BATCH_SIZES)) / turn_count)

    print(f"{thread_count} threads; {sum(len(d.turns) for d in live_dialogues)} live turns; {turn_count} file turns\n")
    print("| ms per turn | live, median | live, 95th percentile | file |\n| --- | --- | --- | --- |")
    for label, row in rows.items():
        ratios = (f" ({ms / pipeline_ms:.1f}x)" for ms, pipeline_ms in zip(row, rows["Pipeline"], strict=True))
        cells = (f"{ms:.1f}{'' if label == 'Pipeline' else ratio}" for ms, ratio in zip(row, ratios, strict=True))
        print(f"| {label} | {' | '.join(cells)} |")
    for label, values in metrics.items():
        print(f"\n{label}:", {metric: round(value, 2) for metric, value in values.items()}, end="")
    start_time = time.perf_counter()
    peak_kilobytes = int(subprocess.check_output([sys.executable, "-c", COLD_START_SCRIPT, str(model)]))
    print(f"\nCold start to first result: {time.perf_counter() - start_time:.1f} s, {peak_kilobytes // 1024} MB")


if __name__ == "__main__":
    typer.run(main)
