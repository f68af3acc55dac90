from functools import cache

import pytest
import torch

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.config.training import MultitaskConfig, TrainingConfig
from rehear.models.decoding.ctranslate2_engine import CTranslate2Engine
from rehear.models.decoding.engine import GenerationRequest, decode_requests, load_engine
from rehear.models.decoding.export import EXPORTABLE_MODEL_TYPES, export_to_ctranslate2
from rehear.models.decoding.transformers_engine import TransformersEngine
from rehear.models.modeling.batching import TokenSequence
from rehear.models.modeling.language_model import TokenPosition
from rehear.models.modeling.loading import load_language_model, load_pretrained
from rehear.models.modeling.tokenization import LosslessTokenizer
from rehear.models.multitask.dataset import PairDataset
from rehear.models.multitask.nbest_pairs import generate_nbest_pairs
from rehear.models.multitask.prompts import MultitaskPrompts
from rehear.models.multitask.training_setup import create_multitask_loss
from rehear.models.training.trainer import train_model
from support.factories import ARCHITECTURES, make_restaurant_dialogues

SEARCH_CONFIGS = [SearchConfig(), SearchConfig("beam", 3)]


@pytest.fixture(scope="module")
def trained_model_factory(base_model, tmp_path_factory):
    """Return a function that trains a tiny model and returns its directory, EOS ID and requests of varying length."""

    @cache
    def train_architecture(architecture):
        model, directory = load_pretrained(base_model(architecture), dropout=0.0), tmp_path_factory.mktemp("model")
        pairs = list(generate_nbest_pairs(make_restaurant_dialogues(40)))
        prompts = MultitaskPrompts(model.tokenizer, MultitaskConfig(acts_weight=1))
        examples = PairDataset(pairs, range(len(pairs)), prompts, max_negatives=1)
        config = TrainingConfig(learning_rate=1e-2, batch_tokens=100, evaluations=1, scheduled_sampling=0)
        train_model(model.language_model, create_multitask_loss(prompts), examples, lambda _: 0.0, config=config)
        model.save(directory)
        requests = [GenerationRequest(example.prompt, max_new_tokens=20) for example in examples[:20:2]]
        return directory, model.tokenizer.end_id, requests

    return train_architecture


def extract_tokens(outputs):
    return [output and output.tokens for output in outputs]


def run_reference_greedy_search(model, prompt, end_id):
    output = ()
    while len(output) < 20:
        token = int(model([TokenSequence(prompt, output)], [TokenPosition(0, len(output))]).log_probs.argmax())
        if token == end_id:
            return output
        output += (token,)
    return None


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_batched_greedy_search_matches_reference_implementation(trained_model_factory, architecture):
    directory, end_id, requests = trained_model_factory(architecture)
    model = load_language_model(directory)
    expected = [run_reference_greedy_search(model, request.prompt, end_id) for request in requests]
    assert any(expected)
    assert extract_tokens(decode_requests(TransformersEngine(directory), requests, SearchConfig(), end_id)) == expected


@pytest.mark.parametrize("architecture", sorted(EXPORTABLE_MODEL_TYPES))
def test_ctranslate2_matches_transformers_batched_and_unbatched(trained_model_factory, tmp_path, architecture):
    directory, end_id, requests = trained_model_factory(architecture)
    assert export_to_ctranslate2(directory, tmp_path, "float32")
    engine = load_engine(directory, tmp_path)
    assert isinstance(engine, CTranslate2Engine)
    for search in SEARCH_CONFIGS:
        expected = decode_requests(TransformersEngine(directory), requests, search, end_id)
        assert any(expected)
        batched = decode_requests(engine, requests, search, end_id)
        unbatched = [decode_requests(engine, [request], search, end_id)[0] for request in requests]
        assert extract_tokens(batched) == extract_tokens(unbatched) == extract_tokens(expected)
        assert [o.log_prob for o in batched if o] == pytest.approx([o.log_prob for o in expected if o], abs=1e-3)


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_scores_equal_log_probs_of_generation(trained_model_factory, tmp_path, architecture):
    directory, end_id, requests = trained_model_factory(architecture)
    export_to_ctranslate2(directory, tmp_path, "float32")
    prompt = tuple(token % LosslessTokenizer.load(directory).spec.vocabulary for token in requests[0].prompt)
    for engine in (load_engine(directory, tmp_path), TransformersEngine(directory)):
        [output] = engine.generate([prompt], SearchConfig("beam", 3, consensus=True), 20, end_id)
        outputs, log_probs = zip(output[:2], *output.alternatives, strict=True)
        assert engine.score_outputs(prompt, outputs) == pytest.approx(log_probs, abs=1e-3)


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_engines_return_same_beam_alternatives(trained_model_factory, tmp_path, architecture):
    directory, end_id, requests = trained_model_factory(architecture)
    export_to_ctranslate2(directory, tmp_path, "float32")
    actual, expected = (
        decode_requests(engine, requests[:4], SearchConfig("beam", 3, consensus=True), end_id)
        for engine in (load_engine(directory, tmp_path), TransformersEngine(directory))
    )
    assert [(o.tokens, o.alternatives[0][0]) for o in actual] == [(o.tokens, o.alternatives[0][0]) for o in expected]
    assert all(output.log_prob >= output.alternatives[0][1] for output in actual + expected)


def test_unsupported_architecture_falls_back_to_transformers(trained_model_factory, tmp_path):
    directory, _, _ = trained_model_factory("bloom")
    assert not export_to_ctranslate2(directory, tmp_path)
    assert isinstance(load_engine(directory, tmp_path), TransformersEngine)


@pytest.mark.parametrize("use_export", [False, True])
def test_sampling_is_seeded_and_max_new_tokens_applies_per_request(trained_model_factory, tmp_path, use_export):
    directory, end_id, requests = trained_model_factory("gpt2")
    engine = load_engine(directory, tmp_path if use_export and export_to_ctranslate2(directory, tmp_path) else None)
    samples, same_seed_samples, other_seed_samples = (
        decode_requests(engine, requests[:1] * 20, SearchConfig("top-k", 5, seed), end_id) for seed in (0, 0, 1)
    )
    assert samples == same_seed_samples != other_seed_samples
    assert len(set(samples)) > 1

    [output] = decode_requests(engine, requests[:1], SearchConfig(), end_id)
    boundary_requests = [GenerationRequest(requests[0].prompt, len(output.tokens) + margin) for margin in (0, 1)]
    assert extract_tokens(decode_requests(engine, boundary_requests, SearchConfig(), end_id)) == [None, output.tokens]


def test_int8_export_preserves_pretrained_gpt2_predictions(tmp_path):
    model = load_pretrained("openai-community/gpt2")
    model.save(tmp_path / "model")
    export_to_ctranslate2(tmp_path / "model", tmp_path / "int8")
    text = "i want a cheap restaurant in the north of town and i would like its phone number please"
    tokens = model.tokenizer.encode(f"{text} {text}")
    with torch.no_grad():
        expected = model.language_model.model.eval()(torch.tensor([tokens])).logits[0, 1:].argmax(-1).tolist()
    prompts = [tokens[: length + 2] for length in range(len(expected))]
    engine = CTranslate2Engine(tmp_path / "int8")
    outputs = engine.generate(prompts, SearchConfig(), max_new_tokens=1, end_id=model.tokenizer.end_id)
    match_count = sum(output.tokens == (token,) for output, token in zip(outputs, expected, strict=True))
    assert match_count >= 0.85 * len(expected)
