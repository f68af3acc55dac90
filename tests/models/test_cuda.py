"""Training and decoding on a GPU agree with the CPU. Run with `--noconftest` on a machine without Prefect."""

from random import Random

import pytest
import torch

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.config.training import TrainingConfig
from rehear.models import hardware
from rehear.models.decoding.engine import GenerationRequest, decode_requests, load_engine
from rehear.models.modeling.loading import load_pretrained
from rehear.models.training.loss import MultitaskLoss, TrainingExample
from rehear.models.training.trainer import compute_mean_loss, train_model
from support.factories import write_base_model

pytestmark = pytest.mark.skipif(hardware.get_device() != "cuda", reason="no CUDA device")

ARCHITECTURES = ["gpt2", "llama", "bloom", "t5", "bart"]
TRAINING_CONFIG = TrainingConfig(1e-2, batch_tokens=150, evaluations=1)


def load_tiny_model(architecture, directory, precision="float32"):
    return load_pretrained(str(write_base_model(architecture, directory)), precision=precision, dropout=0.0)


def make_examples(end_id, count):
    """Return examples whose target repeats the last prompt token."""
    rng = Random(0)
    prompts = [tuple(rng.choices(range(5, 9), k=rng.randint(2, 9))) for _ in range(count)]
    return [TrainingExample(prompt, (prompt[-1], end_id), (9, end_id), ((10, end_id),)) for prompt in prompts]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_loss_and_gradients_match_cpu(architecture, tmp_path):
    results = []
    for device in ("cpu", "cuda"):
        loaded = load_tiny_model(architecture, tmp_path / device)
        model = loaded.language_model.to(device).eval()
        loss = MultitaskLoss().compute_loss(model, make_examples(loaded.tokenizer.end_id, 20))
        loss.backward()
        results.append([loss.cpu(), *(p.grad.cpu() for p in model.parameters() if p.grad is not None)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_lowers_loss_and_resumes_from_checkpoint(architecture, precision, tmp_path):
    loaded = load_tiny_model(architecture, tmp_path / "base", precision)
    model, examples = loaded.language_model, make_examples(loaded.tokenizer.end_id, 400)
    criterion, config = (
        MultitaskLoss(frequent_tokens=tuple(range(20))),
        TrainingConfig(1e-2, batch_tokens=150, patience=9),
    )

    def compute_dev_loss(model):
        return compute_mean_loss(model, criterion, examples[:20], 200)

    initial_loss = compute_dev_loss(model.eval())
    train_model(model, criterion, examples[:200], compute_dev_loss, config, 0, tmp_path / "checkpoint", 0)
    # The first half is not read again.
    state = train_model(
        model, criterion, [None] * 200 + examples[200:], compute_dev_loss, config, 0, tmp_path / "checkpoint"
    )
    assert (state.examples, model.device.type) == (400, "cuda")
    assert compute_dev_loss(model) < 0.6 * initial_loss


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("architecture", ["gpt2", "t5"])
def test_decoding_matches_cpu(architecture, precision, tmp_path, monkeypatch):
    loaded = load_tiny_model(architecture, tmp_path / "base")
    end_id = loaded.tokenizer.end_id
    training_examples = [TrainingExample(e.prompt, e.target) for e in make_examples(end_id, 3000)]
    examples = [TrainingExample((token,) * (token - 2), (token, end_id)) for token in range(5, 9)]
    train_model(loaded.language_model, MultitaskLoss(), training_examples, lambda _: 0, TRAINING_CONFIG)
    loaded.save(tmp_path / "trained")
    cuda_engine = load_engine(tmp_path / "trained", precision=precision)
    monkeypatch.setattr(hardware, "get_device", lambda: "cpu")
    engines = cuda_engine, load_engine(tmp_path / "trained")
    requests = [GenerationRequest(example.prompt, 8) for example in examples]
    for search in (SearchConfig(), SearchConfig("beam", 3, consensus=True), SearchConfig("top-k", 1)):
        actual, expected = (decode_requests(engine, requests, search, end_id) for engine in engines)
        assert [output.tokens for output in actual] == [output.tokens for output in expected]
        tolerance = 1e-3 if precision == "float32" else 0.1
        assert [o.log_prob for o in actual] == pytest.approx([o.log_prob for o in expected], abs=tolerance)
