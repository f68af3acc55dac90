from dataclasses import replace

import pytest
import torch

from rehear.data_contracts.config.training import TrainingConfig
from rehear.data_contracts.errors import RehearError
from rehear.models.modeling.loading import load_pretrained
from rehear.models.training.loss import MultitaskLoss, TrainingExample
from rehear.models.training.trainer import compute_learning_rate, compute_mean_loss, train_model

EXAMPLES = [TrainingExample((5, 10 + i % 7, 6), (20 + i % 7, 30, 7), (40 + i % 7, 8), ((50, 7),)) for i in range(90)]
CONFIG = TrainingConfig(learning_rate=1e-2, batch_tokens=40, evaluations=5, scheduled_sampling=0.8)


def compute_dev_loss(model):
    return compute_mean_loss(model, MultitaskLoss(), EXAMPLES[:7], batch_tokens=100)


def copy_weights(model):
    return {name: parameter.detach().clone() for name, parameter in model.named_parameters()}


class InterruptingDataset(list):
    def __getitem__(self, index):
        if index == 58:
            raise KeyboardInterrupt
        return super().__getitem__(index)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("architecture", ["gpt2", "t5"])
def test_resumed_run_matches_uninterrupted_run(base_model, tmp_path, architecture, precision):
    def run_training(examples, checkpoint_path, seed=3):
        model = load_pretrained(base_model(architecture), precision=precision, dropout=0.1).language_model
        state = train_model(
            model, MultitaskLoss(), examples, compute_dev_loss, CONFIG, seed, checkpoint_path, checkpoint_seconds=0
        )
        return state, copy_weights(model)

    expected_state, expected_weights = run_training(EXAMPLES, None)
    assert expected_state.examples == 90
    assert expected_state.scores[-1][1] < 0.8 * expected_state.scores[0][1]
    with pytest.raises(KeyboardInterrupt):
        run_training(InterruptingDataset(EXAMPLES), tmp_path / "checkpoint")
    # The None entries raise an error if the resumed run reads the first 45 examples again.
    resumed_state, resumed_weights = run_training([None] * 45 + EXAMPLES[45:], tmp_path / "checkpoint")
    assert resumed_state == expected_state
    torch.testing.assert_close(resumed_weights, expected_weights, rtol=0, atol=0)
    assert run_training(EXAMPLES, None, seed=4)[0] != expected_state


def test_corrupt_checkpoint_restarts_training(base_model, tmp_path):
    checkpoint_path = tmp_path / "checkpoint"
    checkpoint_path.write_bytes(b"truncated file")
    model = load_pretrained(base_model("gpt2")).language_model
    state = train_model(model, MultitaskLoss(), EXAMPLES, compute_dev_loss, CONFIG, checkpoint_path=checkpoint_path)
    assert state.examples == 90


def test_early_stopping_restores_best_weights(base_model):
    model, snapshots, scores = load_pretrained(base_model("gpt2")).language_model, [], iter([3.0, 1.0, 2.0, 1.5])

    def get_next_score(model):
        snapshots.append(copy_weights(model))
        return next(scores)

    state = train_model(model, MultitaskLoss(), EXAMPLES, get_next_score, config=replace(CONFIG, patience=2))
    assert len(state.scores) == 4
    assert state.examples < 90
    torch.testing.assert_close(copy_weights(model), snapshots[1], rtol=0, atol=0)


def test_divergence_raises_error(base_model):
    model = load_pretrained(base_model("gpt2")).language_model
    with pytest.raises(RehearError, match="diverged"):
        train_model(model, MultitaskLoss(), EXAMPLES, compute_dev_loss, config=replace(CONFIG, learning_rate=1e30))


def test_learning_rate_warms_up_and_decays_linearly():
    config = TrainingConfig(learning_rate=2.0, warmup=0.2)
    assert [compute_learning_rate(config, progress) for progress in (0.1, 0.2, 0.6, 1)] == pytest.approx([1, 2, 1, 0])
    assert compute_learning_rate(replace(config, warmup=0), 0) == 2
