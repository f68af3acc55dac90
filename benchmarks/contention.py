"""Benchmarks T5-small training on two threads and two cores, alone and then beside one busy process. Linux only.

    python benchmarks/contention.py [--seconds 20] [--torch-first]

Set GOMP_SPINCOUNT=300000 to measure libgomp's default spin-wait.
"""

import os
import subprocess
import sys
import threading
import time
from importlib import import_module
from random import Random

import typer

WARMUP_STEP_COUNT = 2
EXAMPLE_COUNT = 20_000


def run_training(step_log: list[tuple[float, float]]) -> None:
    """Train on random examples of 48 input and 12 output tokens, and append each step's time and example count."""
    from rehear.data_contracts.config.training import TrainingConfig
    from rehear.models import hardware, progress
    from rehear.models.modeling.loading import load_pretrained
    from rehear.models.training.loss import MultitaskLoss, TrainingExample
    from rehear.models.training.trainer import train_model

    config, rng = TrainingConfig(batch_tokens=480, evaluations=1), Random(0)
    model = load_pretrained(
        "google-t5/t5-small",
        None,
        hardware.detect_precision(),
        config.pack_tokens,
        config.dropout,
        add_delimiters=False,
    ).language_model
    examples = [
        TrainingExample(tuple(rng.choices(range(3, 2000), k=48)), tuple(rng.choices(range(3, 2000), k=12)))
        for _ in range(EXAMPLE_COUNT)
    ]
    progress.progress_callback.set(lambda _, fraction: step_log.append((time.monotonic(), fraction * EXAMPLE_COUNT)))
    train_model(model, MultitaskLoss(), examples, lambda _: 0, config=config)


def measure_rate(step_log: list[tuple[float, float]], seconds: float) -> float:
    """Return the examples per second of the steps that lie within the next `seconds`, or 0 if no step does."""
    start_index = len(step_log)
    time.sleep(seconds)
    steps = step_log[start_index:]
    return (steps[-1][1] - steps[0][1]) / (steps[-1][0] - steps[0][0]) if len(steps) > 1 else 0


def main(seconds: float = 20, torch_first: bool = False) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["OMP_NUM_THREADS"] = "2"
    if torch_first:  # libgomp then reads its environment before rehear sets it
        import_module("torch")
    step_log: list[tuple[float, float]] = []
    (training := threading.Thread(target=run_training, args=[step_log], daemon=True)).start()
    while len(step_log) < WARMUP_STEP_COUNT:
        if not training.is_alive():
            sys.exit(1)
        time.sleep(0.1)
    idle_rate = measure_rate(step_log, seconds)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            busy_rate = measure_rate(step_log, seconds)
        finally:
            busy_process.kill()
    print(f"\nexamples/s alone: {idle_rate:.1f}; beside one busy process: {busy_rate:.1f}", flush=True)
    os._exit(0)  # the training thread cannot be interrupted


if __name__ == "__main__":
    typer.run(main)
