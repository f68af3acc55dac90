"""Tests that a pruned T5 approximates the original, trains, resumes and exports."""

import json
from dataclasses import replace
from random import Random

import pytest
import torch

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.config.training import TrainingConfig
from rehear.models.decoding.engine import GenerationRequest, decode_requests, load_engine
from rehear.models.decoding.export import export_to_ctranslate2
from rehear.models.modeling.batching import TokenSequence
from rehear.models.modeling.language_model import TokenPosition
from rehear.models.modeling.loading import load_language_model, load_pretrained
from rehear.models.modeling.pruning import prune_feed_forward
from rehear.models.training.finetune import TrainingSetup, finetune_model
from rehear.models.training.loss import MultitaskLoss, TrainingExample

CONFIG = TrainingConfig(learning_rate=1e-2, batch_tokens=60, evaluations=1, distillation=0.5)


def run_finetuning(base, directory, config=CONFIG, example_count=800, precision="float32"):
    loaded = load_pretrained(str(base), precision=precision, dropout=0.0, add_delimiters=False)
    examples = [TrainingExample((5, 10 + i % 4), (20 + i % 4, loaded.tokenizer.end_id)) for i in range(example_count)]
    (directory / "scratch").mkdir(parents=True, exist_ok=True)
    setup = TrainingSetup(MultitaskLoss(), examples, examples[:4])
    finetune_model(loaded, setup, config, 0, directory / "model", directory / "scratch")
    return examples[:4]


@pytest.mark.parametrize("seed", range(3))
def test_duplicate_and_unused_neurons_are_pruned_without_loss(base_model, seed):
    model, rng = load_pretrained(base_model("t5"), dropout=0.0).language_model.eval(), Random(seed)
    with torch.no_grad():
        for block in [*model.model.encoder.block, *model.model.decoder.block]:
            weight = block.layer[-1].DenseReluDense.wi.weight
            weight[16:40], weight[40:] = 2 * weight[rng.choices(range(16), k=24)], 0
    sequences = [TokenSequence(*(tuple(rng.choices(range(5, 60), k=12)) for _ in range(2))) for _ in range(60)]
    positions = [TokenPosition(index, 5) for index in range(10)]
    expected = model(sequences[:10], positions).log_probs
    prune_feed_forward(model, [sequences[10:]], 16)
    assert model.model.encoder.block[0].layer[-1].DenseReluDense.wi.weight.shape[0] == 16
    assert (model(sequences[:10], positions).log_probs - expected).abs().mean() < 0.05


def test_pruned_model_learns_and_decodes_with_both_engines(base_model, tmp_path):
    base = load_pretrained(base_model("t5"), add_delimiters=False)
    original = base.language_model.model
    original.config.num_layers = original.config.num_decoder_layers = 3
    base.language_model.model = type(original)(original.config)
    base.save(tmp_path / "base")
    examples, directory = run_finetuning(tmp_path / "base", tmp_path), tmp_path / "model"
    config = load_language_model(directory).model.config
    assert (config.d_ff, config.num_layers, config.num_decoder_layers) == (config.d_model, 2, 2)
    history = json.loads((directory / "history.json").read_text())
    assert (history["examples"], [count for count, _ in history["scores"]]) == (1200, [800, 1200])
    assert export_to_ctranslate2(directory, tmp_path / "export")
    requests = [GenerationRequest(example.prompt, 4) for example in examples]
    for engine in (load_engine(directory), load_engine(directory, tmp_path / "export")):
        outputs = decode_requests(engine, requests, SearchConfig(), examples[0].target[-1])
        assert [output.tokens for output in outputs] == [example.target[:-1] for example in examples]

    run_finetuning(directory, tmp_path / "again", example_count=20)
    assert load_language_model(tmp_path / "again/model").model.config.num_layers == config.num_layers


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_resumed_run_matches_uninterrupted_run(base_model, tmp_path, monkeypatch, precision):
    monkeypatch.setattr("rehear.models.hardware.get_checkpoint_interval_seconds", lambda: 0)
    weights = []
    for _ in range(2):
        run_finetuning(base_model("t5"), tmp_path, example_count=100, precision=precision)
        weights.append((tmp_path / "model/model.safetensors").read_bytes())
    assert len(list((tmp_path / "scratch").iterdir())) == 2
    assert weights[0] == weights[1]


@pytest.mark.parametrize(("architecture", "distillation"), [("gpt2", 0.3), ("t5", 0)])
def test_model_is_not_pruned(base_model, tmp_path, architecture, distillation):
    run_finetuning(base_model(architecture), tmp_path, replace(CONFIG, distillation=distillation), example_count=20)
    original = load_pretrained(base_model(architecture), add_delimiters=False).language_model
    assert load_language_model(tmp_path / "model").model.num_parameters() == original.model.num_parameters()
