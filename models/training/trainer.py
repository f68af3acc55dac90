"""Implements the training loop for all models. It depends only on torch, transformers and accelerate."""

import math
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from ...data_contracts.config.training import TrainingConfig
from ...data_contracts.errors import RehearError
from .. import hardware
from ..modeling.batching import TokenSequence
from ..modeling.trainable_model import TrainableModel
from ..progress import create_progress_bar
from .checkpoint import Checkpoint, TrainerState

_LOSS_CURVE_POINT_COUNT = 100
_MAX_GRADIENT_NORM = 1.0


class Example(Protocol):
    def to_sequences(self) -> list[TokenSequence]:
        """Return the model inputs, which count towards `TrainingConfig.batch_tokens`."""


class Criterion[M, E](Protocol):
    def compute_loss(self, model: M, examples: Sequence[E], scheduled_sampling_probability: float = 0) -> torch.Tensor:
        """Return the loss summed over `examples`."""


def train_model[M: TrainableModel, E: Example](
    model: M,
    criterion: Criterion[M, E],
    examples: Sequence[E],
    compute_dev_score: Callable[[M], float],
    config: TrainingConfig,
    seed: int = 0,
    checkpoint_path: Path | None = None,
    checkpoint_seconds: float | None = None,
) -> TrainerState:
    """Train `model` on `examples` (all epochs concatenated, in order), then restore its best weights.

    The best weights minimize `compute_dev_score`. If `checkpoint_path` exists, training resumes from it and yields the
    same weights as an uninterrupted run. With several processes, each takes one shard of every batch, so the optimizer
    steps equal those of a single process.
    """
    hardware.disable_malloc_trimming()
    # The model applies autocast itself, because Accelerate allows only one precision per process.
    accelerator = Accelerator(cpu=hardware.get_device() == "cpu", mixed_precision="no")
    model.to(accelerator.device)
    optimizer = accelerator.prepare(_create_optimizer(model, config))
    rank, process_count = accelerator.process_index, accelerator.num_processes
    interval_seconds = hardware.get_checkpoint_interval_seconds() if checkpoint_seconds is None else checkpoint_seconds
    checkpoint = Checkpoint(model, optimizer)
    if checkpoint_path:
        checkpoint.load(checkpoint_path)
    state, example_count, last_save_time = checkpoint.state, len(examples), time.monotonic()

    remaining_examples = map(examples.__getitem__, range(state.examples, example_count))
    with create_progress_bar("training", example_count, "examples", initial_count=state.examples) as progress_bar:
        for batch in model.iterate_batches(remaining_examples, lambda e: e.to_sequences(), config.batch_tokens):
            if state.evaluations_since_best >= config.patience:
                break
            # Reseed at every step, so that a checkpoint does not need the RNG state.
            torch.manual_seed(random.Random(f"{seed}/{state.steps}").getrandbits(62) + rank)
            previous_count = state.examples
            progress = (previous_count + len(batch) / 2) / example_count
            for group in optimizer.param_groups:
                group["lr"] = compute_learning_rate(config, progress) * group["scale"]

            model.train()
            loss = torch.zeros((), device=accelerator.device)
            if shard := batch[rank::process_count]:
                loss = criterion.compute_loss(model, shard, config.scheduled_sampling * progress)
                accelerator.backward(loss / len(batch))
            if process_count > 1:
                loss = _all_reduce_gradients(accelerator, model, loss.detach())
            accelerator.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
            optimizer.step()
            optimizer.zero_grad()
            _record_step(state, loss.item(), len(batch), total_count=example_count)
            progress_bar.update(len(batch))

            if _has_crossed_boundary(previous_count, state.examples, example_count, interval_count=config.evaluations):
                # Broadcast the score of rank 0, so that all processes make the same early stopping decision.
                dev_score = compute_dev_score(model.eval())
                state.scores.append((state.examples, broadcast_object_list([dev_score])[0]))
                progress_bar.set_postfix(dev=f"{state.scores[-1][1]:.3f}", refresh=False)
                if not state.evaluations_since_best:
                    checkpoint.update_best_weights()
            if checkpoint_path and not rank and time.monotonic() - last_save_time >= interval_seconds:
                checkpoint.save(checkpoint_path)
                last_save_time = time.monotonic()

    checkpoint.set_weights(checkpoint.best_weights)
    model.eval()
    accelerator.free_memory()
    return state


@torch.no_grad()
def compute_mean_loss[M: TrainableModel, E: Example](
    model: M, criterion: Criterion[M, E], examples: Sequence[E], batch_tokens: int
) -> float:
    batches = model.iterate_batches(examples, lambda example: example.to_sequences(), batch_tokens)
    return sum(criterion.compute_loss(model, batch).item() for batch in batches) / len(examples)


def compute_learning_rate(config: TrainingConfig, progress: float) -> float:
    """Return the learning rate at `progress`, with linear warmup and decay.

    `progress` is a fraction of the examples, because token-budget batching leaves the step count unknown in advance.
    """
    factor = progress / config.warmup if progress < config.warmup else (1 - progress) / (1 - config.warmup)
    return config.learning_rate * factor


def _all_reduce_gradients(accelerator: Accelerator, model: TrainableModel, loss: torch.Tensor) -> torch.Tensor:
    """Sum the gradients and `loss` over all processes in one all-reduce.

    DistributedDataParallel is unsuitable, because a shard may be empty or may leave a head unused.
    """
    parameters = [p for p in model.parameters() if p.requires_grad]
    has_gradient = torch.tensor([p.grad is not None for p in parameters], dtype=loss.dtype, device=loss.device)
    flat_gradients = ((torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters)
    tensors = [has_gradient, loss[None], *flat_gradients]
    has_gradient, loss, *gradients = accelerator.reduce(torch.cat(tensors), "sum").split([len(t) for t in tensors])
    for parameter, gradient, contributor_count in zip(parameters, gradients, has_gradient.tolist(), strict=True):
        parameter.grad = gradient.view_as(parameter) if contributor_count else None
    return loss[0]


def _create_optimizer(model: TrainableModel, config: TrainingConfig) -> torch.optim.AdamW:
    # An encoder has no output embeddings.
    for layer in filter(None, (model.model.get_input_embeddings(), model.model.get_output_embeddings())):
        layer.requires_grad_(config.train_embeddings)
    parameter_groups = [
        {
            "params": [parameter],
            "weight_decay": config.weight_decay if parameter.ndim > 1 else 0.0,
            # Scale by the parameter's RMS, as Adafactor did in T5 pretraining: T5's tensors differ 1000-fold in scale.
            "scale": max(parameter.detach().square().mean().sqrt().item(), 1e-3) if config.relative_rate else 1,
        }
        for parameter in model.parameters()
        if parameter.requires_grad
    ]
    return torch.optim.AdamW(parameter_groups, lr=config.learning_rate, fused=True)


def _record_step(state: TrainerState, loss: float, batch_size: int, total_count: int) -> None:
    if not math.isfinite(loss):
        raise RehearError(f"training diverged at step {state.steps} (loss={loss}); lower training.learning_rate")
    state.steps += 1
    state.examples += batch_size
    state.unlogged_loss += loss
    logged_count = state.losses[-1][0] if state.losses else 0
    if _has_crossed_boundary(logged_count, state.examples, total_count, interval_count=_LOSS_CURVE_POINT_COUNT):
        state.losses.append((state.examples, state.unlogged_loss / (state.examples - logged_count)))
        state.unlogged_loss = 0.0


def _has_crossed_boundary(previous_count: int, current_count: int, total_count: int, interval_count: int) -> bool:
    """Return whether one of `interval_count` equal intervals of `total_count` ends between the two counts."""
    return previous_count * interval_count // total_count < current_count * interval_count // total_count
