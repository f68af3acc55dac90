"""Benchmarks the DSTC11 fast paths: T5 training against `Seq2SeqTrainer`, both tracker formats, 100x augmentation.

Each training run uses a separate process, a warmup run, and the same spoken turns, batch size and precision.

    python benchmarks/t5.py --data DIR
"""

import resource
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal

import typer
from stock import get_trainer_arguments, run_in_subprocess
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

from rehear.crawlers.local_sources import read_typed_names
from rehear.data_contracts.config.corrector import CorrectorConfig
from rehear.data_contracts.config.training import TrainingConfig
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.flows.experiments import load_dstc11
from rehear.models import TimeStyle, hardware
from rehear.models.augmentation.slot_replacement import SlotReplacer
from rehear.models.corrector.prompts import CorrectorPrompts
from rehear.models.modeling.loading import load_pretrained
from rehear.models.repair.slot_dictionaries import find_time_slots, list_replacement_names
from rehear.models.tracker.examples import generate_tracker_examples
from rehear.models.tracker.prompts import create_tracker_prompts
from rehear.models.training.loss import MultitaskLoss, TrainingExample
from rehear.models.training.trainer import train_model

BASE_MODEL = "google-t5/t5-small"
BATCH_SIZE = 32
SAMPLED_TOKENS = 1500
"""As in the default recipe."""

Task = Literal["corrector", "compact", "sentinel"]


def load_examples(data_directory: Path, task: Task, count: int) -> list[TrainingExample]:
    tokenizer = load_pretrained(BASE_MODEL, add_delimiters=False).tokenizer
    dialogues = list(read_corpus([data_directory / "spoken/dev.jsonl.gz"]))
    if task == "corrector":
        pairs = CorrectorPrompts(tokenizer, CorrectorConfig(single_source=0)).generate_examples(dialogues, Random(0))
    else:
        config = replace(load_dstc11("cpu").tracker.model, format=task)
        pairs = generate_tracker_examples(create_tracker_prompts(tokenizer, config, dialogues), dialogues, dialogues)
    return [TrainingExample(*pair) for pair in Random(0).sample(list(pairs), count)]


def measure_rehear_throughput(examples: list[TrainingExample], config: TrainingConfig) -> float:
    model = load_pretrained(
        BASE_MODEL, None, hardware.detect_precision(), config.pack_tokens, config.dropout, add_delimiters=False
    ).language_model
    token_counts = Counter(token for example in examples for token in example.target)
    criterion = MultitaskLoss(frequent_tokens=tuple(token for token, _ in token_counts.most_common(SAMPLED_TOKENS)))
    token_count = sum(len(example.prompt) + len(example.target) for example in examples)
    config = replace(config, batch_tokens=BATCH_SIZE * token_count // len(examples), evaluations=1)
    for subset in (examples[: len(examples) // 8], examples):
        start_time = time.perf_counter()
        train_model(model, criterion, subset, lambda _: 0, config)
    return len(examples) / (time.perf_counter() - start_time)


def measure_baseline_throughput(examples: list[TrainingExample], *, match_rehear: bool) -> float:
    options: dict[str, Any] = {"dropout_rate": 0.0} if match_rehear else {}
    model: Any = AutoModelForSeq2SeqLM.from_pretrained(BASE_MODEL, **options)
    model.shared.requires_grad_(not match_rehear)
    rows = [{"input_ids": list(example.prompt), "labels": list(example.target)} for example in examples]
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = Seq2SeqTrainingArguments(output_directory, **get_trainer_arguments(BATCH_SIZE))
        for subset in (rows[:BATCH_SIZE], rows):
            collator = DataCollatorForSeq2Seq(AutoTokenizer.from_pretrained(BASE_MODEL))
            trainer = Seq2SeqTrainer(model, arguments, collator, train_dataset=subset)
            trainer.remove_callback(PrinterCallback)
            start_time = time.perf_counter()
            trainer.train()
    return len(rows) / (time.perf_counter() - start_time)


def measure_slot_replacement(data_directory: Path) -> str:
    start_time, experiment = time.perf_counter(), load_dstc11("cpu")
    dialogues = list(read_corpus([data_directory / experiment.data.written[0]]))
    sources = experiment.names.values()
    typed_names = [name for source in sources for name in read_typed_names(source, data_directory / str(source.path))]
    names = list_replacement_names(typed_names, {slot: experiment.slots[slot] for slot in experiment.replaced_slots})
    with tempfile.TemporaryDirectory() as output_directory:
        replacer = SlotReplacer(dialogues, names, find_time_slots(dialogues), TimeStyle.like(experiment.times_like))
        replacer.write_shards(Path(output_directory), range(1, 101), 0, hardware.get_thread_count())
    turn_count = 100 * sum(len(dialogue.turns) for dialogue in dialogues)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return f"100x: {turn_count:,} turns in {time.perf_counter() - start_time:.0f} s and {peak_megabytes} MB"


def main(data: Annotated[Path, typer.Option(envvar="REHEAR_DATA")], turns: int = 640) -> None:
    experiment = load_dstc11("cpu")
    print(f"On {hardware.get_device()}, {hardware.get_thread_count()} threads, {hardware.detect_precision()}\n")
    print(run_in_subprocess(measure_slot_replacement, data))
    print("\n| training | turns/s | speedup of the group's first row |\n| --- | --- | --- |")
    examples = load_examples(data, "corrector", turns)
    corrector_throughputs = {
        "corrector, rehear": run_in_subprocess(measure_rehear_throughput, examples, experiment.first_stage.training),
        "corrector, Seq2SeqTrainer": run_in_subprocess(measure_baseline_throughput, examples, match_rehear=False),
        "corrector, Seq2SeqTrainer without dropout and with frozen embeddings, as in rehear": run_in_subprocess(
            measure_baseline_throughput, examples, match_rehear=True
        ),
    }
    tracker_throughputs = {
        "tracker, compact": run_in_subprocess(
            measure_rehear_throughput, load_examples(data, "compact", turns), experiment.tracker.training
        ),
        "tracker, sentinel": run_in_subprocess(
            measure_rehear_throughput, load_examples(data, "sentinel", turns // 8), experiment.tracker.training
        ),
    }
    for throughputs in (corrector_throughputs, tracker_throughputs):
        for name, throughput in throughputs.items():
            print(f"| {name} | {throughput:.1f} | {next(iter(throughputs.values())) / throughput:.1f}x |")


if __name__ == "__main__":
    typer.run(main)
