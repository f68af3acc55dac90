"""Benchmarks training and decoding on a GPU against unmodified transformers, with random weights and random tokens.

It needs only torch, transformers and accelerate, and no download. Both sides get the same examples, precision, fused
optimizer and number of examples per step, and no dropout. Each measurement follows a warmup run.

    python benchmarks/gpu.py
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers
from accelerate.state import AcceleratorState
from stock import get_trainer_arguments
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.config.training import TrainingConfig
from rehear.models import hardware
from rehear.models.decoding.engine import GenerationRequest, decode_requests, load_engine
from rehear.models.modeling.batching import pad_sequences
from rehear.models.modeling.loading import load_pretrained
from rehear.models.training.loss import MultitaskLoss, TrainingExample
from rehear.models.training.trainer import train_model

ARCHITECTURES: dict[str, tuple[str, dict[str, int]]] = {
    "T5-small": ("t5", {"decoder_start_token_id": 0}),
    "T5-base": ("t5", {"decoder_start_token_id": 0, "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}),
    "GPT-2": ("gpt2", {}),
}
STEP_COUNT, OUTPUT_TOKEN_COUNT, EOS_ID = 60, 12, 1
BASELINE_DECODING_BATCH_SIZES = (128, 512, 2048)


def write_random_model(name: str, directory: Path) -> Path:
    model_type, options = ARCHITECTURES[name]
    config = transformers.AutoConfig.for_model(model_type, **options)
    model_class = transformers.AutoModelForSeq2SeqLM if model_type == "t5" else transformers.AutoModelForCausalLM
    model_class.from_config(config).save_pretrained(directory / name)
    tokenizer = Tokenizer(WordLevel({"<unk>": 0, "</s>": EOS_ID}, "<unk>"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(directory / name)
    return directory / name


def generate_examples(count: int, prompt_lengths: range, hypothesis_count: int) -> list[TrainingExample]:
    """Return examples in groups of `hypothesis_count` that share their target and all but 8 prompt tokens."""
    rng, examples = Random(0), list[TrainingExample]()

    def sample_tokens(length: int) -> tuple[int, ...]:
        return tuple(rng.choices(range(2, 32_000), k=length))

    while len(examples) < count:
        history, target = sample_tokens(rng.choice(prompt_lengths) - 8), sample_tokens(rng.randint(6, 18))
        examples += [TrainingExample(history + sample_tokens(8), target) for _ in range(hypothesis_count)]
    return examples[:count]


def measure_throughput[T](function: Callable[[Sequence[T]], object], items: Sequence[T]) -> float:
    for subset in (items[: len(items) // 4], items):
        # Accelerate's process-wide state would retain the other trainer's precision.
        AcceleratorState._reset_state(reset_partial_state=True)
        torch.cuda.synchronize()
        start_time = time.perf_counter()
        function(subset)
        torch.cuda.synchronize()
    return len(items) / (time.perf_counter() - start_time)


def compare_training(directory: Path, examples: list[TrainingExample], batch_size: int) -> tuple[float, float]:
    load_model = partial(load_pretrained, str(directory), dropout=0.0, add_delimiters=False)
    model, baseline = (
        load_model(precision=hardware.detect_precision()).language_model,
        load_model().language_model.model,
    )
    count_tokens = model.create_token_counter()
    token_count = [count_tokens(example.to_sequences()) for example in examples][-1]
    config = TrainingConfig(batch_tokens=token_count * batch_size // len(examples), evaluations=1)

    def collate_batch(batch: list[dict[str, Any]]) -> dict[str, Any]:
        (input_ids, mask), (labels, label_mask) = (pad_sequences([row[key] for row in batch]) for key in batch[0])
        return {"input_ids": input_ids, "attention_mask": mask, "labels": labels.masked_fill(label_mask == 0, -100)}

    def train_baseline(subset: Sequence[TrainingExample]) -> None:
        rows = [
            {"input_ids": e.prompt, "labels": e.target}
            if baseline.config.is_encoder_decoder
            else {"input_ids": e.prompt + e.target, "labels": (-100,) * len(e.prompt) + e.target}
            for e in subset
        ]
        arguments = transformers.TrainingArguments(str(directory / "output"), **get_trainer_arguments(batch_size))
        trainer = transformers.Trainer(baseline, arguments, collate_batch, train_dataset=rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()

    def train_rehear(subset: Sequence[TrainingExample]) -> None:
        train_model(model, MultitaskLoss(), subset, lambda _: 0, config)

    return measure_throughput(train_baseline, examples), measure_throughput(train_rehear, examples)


def compare_decoding(directory: Path, prompts: list[tuple[int, ...]], beam_size: int) -> tuple[float, float]:
    """Return the throughputs. Random weights generate no EOS, so every output has `OUTPUT_TOKEN_COUNT` tokens."""
    loaded = load_pretrained(str(directory), add_delimiters=False)
    loaded.save(directory / "saved")
    engine = load_engine(directory / "saved", precision=hardware.detect_precision())
    baseline = loaded.language_model.model.to("cuda", getattr(torch, hardware.detect_precision())).eval()

    def decode_baseline(batch_size: int, subset: Sequence[tuple[int, ...]]) -> None:
        ordered = sorted(subset, key=len)
        for start in range(0, len(ordered), batch_size):
            ids, mask = pad_sequences(
                ordered[start : start + batch_size], pad_left=not baseline.config.is_encoder_decoder
            )
            baseline.generate(
                ids.cuda(), attention_mask=mask.cuda(), max_new_tokens=OUTPUT_TOKEN_COUNT, num_beams=beam_size
            ).tolist()

    def decode_rehear(subset: Sequence[tuple[int, ...]]) -> None:
        requests = [GenerationRequest(prompt, OUTPUT_TOKEN_COUNT) for prompt in subset]
        decode_requests(engine, requests, SearchConfig("beam" if beam_size > 1 else "greedy", beam_size), EOS_ID)

    baseline_throughputs = [
        measure_throughput(partial(decode_baseline, size // beam_size), prompts)
        for size in BASELINE_DECODING_BATCH_SIZES
    ]
    return max(baseline_throughputs), measure_throughput(decode_rehear, prompts)


def print_row(label: str, baseline: float, rehear: float) -> None:
    print(f"| {label} | {baseline:,.0f} | {rehear:,.0f} | {rehear / baseline:.1f}x |", flush=True)


def main() -> None:
    transformers.logging.disable_progress_bar()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {transformers.__version__}\n")
    print("| work | transformers, examples/s | rehear, examples/s | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        models = {name: write_random_model(name, Path(directory)) for name in ARCHITECTURES}
        for name, lengths, hypothesis_count, batch_size in [
            ("T5-small", range(24, 97), 1, 32),
            ("T5-small", range(24, 97), 1, 256),
            ("T5-base", range(256, 513), 1, 32),
            ("GPT-2", range(30, 301), 10, 80),
        ]:
            examples = generate_examples(STEP_COUNT * batch_size, lengths, hypothesis_count)
            label = f"train {name}, prompts of {lengths[0]} to {lengths[-1]} tokens, {batch_size} per step"
            print_row(label, *compare_training(models[name], examples, batch_size))
        prompts = [example.prompt for example in generate_examples(4096, range(24, 97), 1)]
        for name, beam_size in [("T5-small", 1), ("T5-small", 4), ("GPT-2", 1)]:
            print_row(f"decode {name}, beam size {beam_size}", *compare_decoding(models[name], prompts, beam_size))


if __name__ == "__main__":
    main()
