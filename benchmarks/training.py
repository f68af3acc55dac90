"""Benchmarks training throughput: rehear's prefix-tree packing against `transformers.Trainer` with length grouping.

Both train the joint generative model (unmodified GPT-2 has no classification head) with the same pairs, history,
precision, optimizer and dropout. Each uses a separate process and a warmup run.

    python benchmarks/training.py --data DIR
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from stock import get_trainer_arguments, run_in_subprocess
from transformers import AutoModelForCausalLM, PrinterCallback, Trainer, TrainingArguments

from rehear.data_contracts.config.dstc2 import Dstc2SystemConfig
from rehear.data_contracts.nbest_tables import NBestPair
from rehear.data_contracts.readers.corpus import read_corpus, select_dialogues
from rehear.flows.experiments import load_experiment
from rehear.models import hardware
from rehear.models.modeling.batching import pad_sequences
from rehear.models.modeling.loading import load_pretrained
from rehear.models.modeling.tokenization import TokenType
from rehear.models.multitask.dataset import PairDataset, group_pair_rows, sample_training_rows
from rehear.models.multitask.nbest_pairs import generate_nbest_pairs
from rehear.models.multitask.prompts import MultitaskPrompts
from rehear.models.multitask.training_setup import create_multitask_loss
from rehear.models.training.trainer import train_model

BASELINE_BATCH_SIZE = 16


def time_packed_training(system: Dstc2SystemConfig, pairs: list[NBestPair]) -> float:
    precision, pack_tokens = hardware.detect_precision(), system.training.pack_tokens
    model = load_pretrained(system.base_model, precision=precision, pack_tokens=pack_tokens, dropout=0.0)
    prompts = MultitaskPrompts(model.tokenizer, system.model)
    config = replace(system.training, scheduled_sampling=0, evaluations=1)
    for pair_count in (2 * BASELINE_BATCH_SIZE, len(pairs)):
        start_time = time.perf_counter()
        examples = PairDataset(pairs, range(pair_count), prompts, max_negatives=1)
        train_model(model.language_model, create_multitask_loss(prompts), examples, lambda _: 0, config=config)
    return time.perf_counter() - start_time


def time_baseline_training(system: Dstc2SystemConfig, pairs: list[NBestPair]) -> float:
    tokenizer = load_pretrained(system.base_model).tokenizer
    model = AutoModelForCausalLM.from_pretrained(system.base_model, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)
    model.resize_token_embeddings(tokenizer.spec.vocabulary, mean_resizing=False)
    type_ids = dict(zip(TokenType, (tokenizer.transcript_id, tokenizer.system_id, tokenizer.user_id), strict=True))
    rows = []
    for example in PairDataset(pairs, range(len(pairs)), MultitaskPrompts(tokenizer, system.model), max_negatives=1):
        output = example.target + example.act_tokens
        types, ids = zip(*(divmod(token, tokenizer.spec.vocabulary) for token in example.prompt + output), strict=True)
        labels = [-100] * len(example.prompt) + list(output)
        rows.append({"input_ids": ids, "token_type_ids": [type_ids[t] for t in types], "labels": labels})

    def collate_batch(batch: list[dict[str, Any]]) -> dict[str, Any]:
        columns = {name: pad_sequences([row[name] for row in batch])[0] for name in batch[0]}
        mask = pad_sequences([row["input_ids"] for row in batch])[1]
        return columns | {"attention_mask": mask, "labels": columns["labels"].masked_fill(mask == 0, -100)}

    with tempfile.TemporaryDirectory() as output_directory:
        arguments = TrainingArguments(output_directory, **get_trainer_arguments(BASELINE_BATCH_SIZE))
        for row_count in (BASELINE_BATCH_SIZE, len(rows)):
            trainer = Trainer(model, arguments, collate_batch, train_dataset=rows[:row_count])
            trainer.remove_callback(PrinterCallback)
            start_time = time.perf_counter()
            trainer.train()
    return time.perf_counter() - start_time


def main(data: Annotated[Path, typer.Option(envvar="REHEAR_DATA")], pairs: int = 480) -> None:
    table = list(generate_nbest_pairs(select_dialogues(read_corpus([data / "dstc2"]), "dstc2", "train")))
    dialogues = group_pair_rows([pair["dialogue_id"] for pair in table], [pair["turn"] for pair in table])
    device, thread_count = hardware.get_device(), hardware.get_thread_count()
    print(f"{pairs} pairs on {device}, {thread_count} threads, {hardware.detect_precision()}\n")
    print("| preset | history | hypotheses per turn | Trainer, pairs/s | rehear, pairs/s | ratio |")
    print("| --- " * 6 + "|")
    for preset in ("paper", "cpu"):
        system = load_experiment("dstc2", preset).resolve_system_config("joint")
        rows = sample_training_rows(dialogues, system.sampling, group_by_dialogue=system.model.history == "all", seed=0)
        rates = [
            pairs / run_in_subprocess(time_training, system, [table[row] for row in rows[:pairs]])
            for time_training in (time_baseline_training, time_packed_training)
        ]
        settings = f"{preset} | {system.model.history} | {system.sampling.hypotheses}"
        print(f"| {settings} | {rates[0]:.1f} | {rates[1]:.1f} | {rates[1] / rates[0]:.1f}x |", flush=True)


if __name__ == "__main__":
    typer.run(main)
