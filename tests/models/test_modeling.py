"""Tests the fast paths against the padded reference implementation, and both against unmodified transformers."""

import random

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from rehear.data_contracts.config.training import MultitaskConfig
from rehear.data_contracts.errors import RehearError
from rehear.models.modeling.batching import PaddedCollator, PrefixTreeCollator, TokenSequence
from rehear.models.modeling.dropout import apply_dropout
from rehear.models.modeling.language_model import PACKABLE_MODEL_TYPES, LanguageModel, TokenPosition
from rehear.models.modeling.loading import load_language_model, load_pretrained
from rehear.models.multitask.dataset import PairDataset
from rehear.models.multitask.nbest_pairs import generate_nbest_pairs
from rehear.models.multitask.prompts import MultitaskPrompts
from rehear.models.training.loss import MultitaskLoss, TrainingExample
from support.factories import ARCHITECTURES, make_restaurant_dialogues


def load_test_model(name, pack_tokens=64):
    torch.manual_seed(0)
    model = load_pretrained(name, pack_tokens=pack_tokens, dropout=0.0)
    with torch.no_grad():
        model.language_model.heads.types.weight[1:].normal_(std=0.05)
        model.language_model.heads.ranker.weight.normal_(std=0.05)
    return model


def make_examples(model, dialogue_count=3):
    pairs = list(generate_nbest_pairs(make_restaurant_dialogues(dialogue_count)))
    prompts = MultitaskPrompts(model.tokenizer, MultitaskConfig(acts_weight=1, ranking_weight=1))
    return list(PairDataset(pairs, [*range(len(pairs)), 0, 0], prompts, max_negatives=9))


def count_tokens(model, examples):
    sequences = [sequence for example in examples for sequence in example.to_sequences()]
    return model.language_model.create_token_counter()(sequences)


def compute_loss_and_gradients(model, examples, sampling_probability=0):
    language_model = model.language_model.train()
    language_model.zero_grad()
    torch.manual_seed(1)
    criterion = MultitaskLoss(0.7, 1.3, 2.0, delimiter_ids=model.tokenizer.delimiter_ids)
    loss = criterion.compute_loss(language_model, examples, sampling_probability) / len(examples)
    loss.backward()
    return loss.detach(), {name: parameter.grad for name, parameter in language_model.named_parameters()}


@pytest.mark.parametrize("sampling_probability", [0.0, 0.5])
@pytest.mark.parametrize("architecture", sorted(PACKABLE_MODEL_TYPES))
def test_packed_loss_and_gradients_match_padded(base_model, architecture, sampling_probability):
    packed, padded = load_test_model(base_model(architecture)), load_test_model(base_model(architecture), pack_tokens=0)
    assert isinstance(packed.language_model.collator, PrefixTreeCollator)
    assert isinstance(padded.language_model.collator, PaddedCollator)
    examples = make_examples(packed)
    torch.testing.assert_close(
        compute_loss_and_gradients(packed, examples, sampling_probability),
        compute_loss_and_gradients(padded, examples, sampling_probability),
    )


def test_packed_row_can_exceed_context_length(base_model):
    packed, padded = load_test_model(base_model("gpt2"), 4096), load_test_model(base_model("gpt2"), 0)
    examples = make_examples(packed, dialogue_count=12)
    assert count_tokens(packed, examples) > 256
    torch.testing.assert_close(
        compute_loss_and_gradients(packed, examples), compute_loss_and_gradients(padded, examples)
    )


def test_packed_matches_padded_on_pretrained_gpt2():
    model = load_test_model("openai-community/gpt2")
    examples = make_examples(model, dialogue_count=1)[:5]
    loss, gradients = compute_loss_and_gradients(model, examples)
    model.language_model.collator = PaddedCollator()
    expected_loss, expected_gradients = compute_loss_and_gradients(model, examples)
    torch.testing.assert_close(loss, expected_loss, rtol=1e-5, atol=0)
    for name, gradient in expected_gradients.items():
        assert (gradients[name] - gradient).norm() <= 1e-3 * gradient.norm(), name


def test_load_pretrained_centers_gpt2_logits_and_preserves_probabilities():
    reference_model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    model = load_pretrained("openai-community/gpt2")
    tokens = torch.tensor([model.tokenizer.encode("i want a cheap restaurant in the north")])
    with torch.no_grad():
        reference_logits = reference_model(tokens).logits
        logits = model.language_model.model.eval()(tokens).logits[..., :50257]
    torch.testing.assert_close(logits.log_softmax(-1), reference_logits.log_softmax(-1), atol=2e-3, rtol=0)
    assert reference_logits.mean() < -50 < -1 < logits.mean() < 1


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_loss_matches_transformers(base_model, architecture):
    model = load_test_model(base_model(architecture)).language_model.eval()
    type_offset = 2 * model.vocabulary_size
    examples = [
        TrainingExample((5, 6 + type_offset, 7), (8, 9, 10)),
        TrainingExample((5, 6 + type_offset, 7, 3, 3, 3, 4, 5), (11,), (12, 13)),
    ]
    expected = 0
    for example in examples:
        output = example.target + example.act_tokens
        is_seq2seq = model.model.config.is_encoder_decoder
        input_ids = example.prompt if is_seq2seq else example.prompt + output
        labels = output if is_seq2seq else (-100,) * len(example.prompt) + output
        embeddings = model.embed_tokens(torch.tensor([input_ids]))
        expected += model.model(inputs_embeds=embeddings, labels=torch.tensor([labels])).loss * len(output)
    torch.testing.assert_close(MultitaskLoss().compute_loss(model, examples), expected)


def test_loss_weights_scale_their_terms(base_model):
    model = load_test_model(base_model("gpt2")).language_model.eval()
    example = TrainingExample((5, 6), (7, 8), (9,), negatives=((10, 8), (8,)))
    output = model([TokenSequence((5, 6), (7, 8))], [TokenPosition(0, length) for length in range(3)])
    log_probs = output.gather_log_probs([7, 8, 9])
    scores = [
        model([TokenSequence((5, 6), candidate)], [], [TokenPosition(0, len(candidate))]).classifier_scores
        for candidate in ((7, 8), (10, 8), (8,))
    ]
    expected = -2 * log_probs[:2].sum() - 3 * log_probs[2] - 5 * torch.cat(scores).log_softmax(0)[0]
    torch.testing.assert_close(MultitaskLoss(2, 3, 5).compute_loss(model, [example]), expected)


def test_scheduled_sampling_conditions_acts_on_predicted_transcript(base_model):
    model, criterion = load_test_model(base_model("gpt2")).language_model.eval(), MultitaskLoss()
    example = TrainingExample((5, 6), (7, 8), (9,))
    predicted_token = int(model([TokenSequence((5, 6), ())], [TokenPosition(0, 0)]).log_probs.argmax())
    assert predicted_token != 7
    transcript_loss = criterion.compute_loss(model, [TrainingExample((5, 6), (7, 8))])
    acts_loss = criterion.compute_loss(model, [TrainingExample((5, 6, predicted_token, 8), (9,))])
    loss = criterion.compute_loss(model, [example], scheduled_sampling_probability=1)
    torch.testing.assert_close(loss, transcript_loss + acts_loss)

    # A predicted delimiter terminates the sampled prefix.
    empty_prefix_acts_loss = criterion.compute_loss(model, [TrainingExample((5, 6, 8), (9,))])
    criterion = MultitaskLoss(delimiter_ids=frozenset({predicted_token}))
    loss = criterion.compute_loss(model, [example], scheduled_sampling_probability=1)
    torch.testing.assert_close(loss, transcript_loss + empty_prefix_acts_loss)


def build_token_strategy(min_size):
    return st.lists(st.integers(1, 3), min_size=min_size, max_size=5).map(tuple)


@given(
    st.lists(st.builds(TokenSequence, build_token_strategy(1), build_token_strategy(0)), min_size=1, max_size=25),
    st.integers(1, 60),
)
def test_packed_position_attends_exactly_to_its_prefix(sequences, pack_tokens):
    batch = PrefixTreeCollator(pack_tokens).collate_batch(sequences, torch.float32)
    for sequence, output_indices in zip(sequences, batch.output_indices, strict=True):
        assert len(output_indices) == len(sequence.continuation) + 1
        for prefix_length, output_index in enumerate(output_indices):
            row, column = divmod(output_index, batch.tokens.shape[1])
            is_visible = batch.model_inputs["attention_mask"][row, 0, column] == 0
            prefix = [*sequence.prompt, *sequence.continuation[:prefix_length]]
            assert batch.tokens[row, is_visible].tolist() == prefix
            assert batch.model_inputs["position_ids"][row, is_visible].tolist() == list(range(len(prefix)))
    prefixes = {(p + c)[: end + 1] for p, c in sequences for end in range(len(p + c))}
    assert PrefixTreeCollator(pack_tokens).create_token_counter()(sequences) == len(prefixes)
    assert PrefixTreeCollator(1000).collate_batch(sequences, torch.float32).tokens.numel() == len(prefixes)


@pytest.mark.parametrize("architecture", ["gpt2", "bloom", "t5"])
def test_batching_preserves_order_and_respects_token_budget(base_model, architecture):
    model = load_test_model(base_model(architecture))
    examples = make_examples(model)
    batches = list(model.language_model.iterate_batches(examples, TrainingExample.to_sequences, max_tokens=150))
    assert [example for batch in batches for example in batch] == examples
    assert 1 < len(batches) < len(examples)
    assert all(count_tokens(model, batch) <= 150 for batch in batches if len(batch) > 1)


@pytest.mark.parametrize(
    ("architecture", "model_class"), [("gpt2", AutoModelForCausalLM), ("t5", AutoModelForSeq2SeqLM)]
)
def test_saved_model_loads_in_rehear_and_transformers(base_model, tmp_path, architecture, model_class):
    model = load_test_model(base_model(architecture))
    model.save(tmp_path)
    expected = model.language_model
    torch.testing.assert_close(load_language_model(tmp_path).state_dict(), expected.state_dict())
    torch.testing.assert_close(model_class.from_pretrained(tmp_path).state_dict(), expected.model.state_dict())
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


def test_load_pretrained_reports_invalid_model_path(tmp_path):
    with pytest.raises(RehearError, match=f"base_model {tmp_path}"):
        load_pretrained(str(tmp_path))


def test_sampled_softmax_is_exact_on_full_vocabulary_and_approximate_on_subset(base_model):
    model = load_pretrained(base_model("t5"), dropout=0.0).language_model.train()
    examples = [TrainingExample((5, 6, 7), (8, 9, 1)), TrainingExample((10, 11), (12, 1))]

    def compute_loss(frequent_count):
        return MultitaskLoss(frequent_tokens=tuple(range(frequent_count))).compute_loss(model, examples)

    torch.manual_seed(0)
    expected, full_vocabulary_loss = compute_loss(0), compute_loss(model.vocabulary_size)
    sampled_losses = torch.stack([compute_loss(40) for _ in range(30)])
    assert full_vocabulary_loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert sampled_losses.std() > 0
    assert sampled_losses.mean().item() == pytest.approx(expected.item(), rel=0.02)


def test_dropout_matches_rate_preserves_mean_and_is_seeded():
    ones, masks = torch.ones(500, 400), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        masks.append(apply_dropout(ones, 0.1, training=True))
    assert ((masks[0] == 0).float().mean().item(), masks[0].mean().item()) == pytest.approx((0.1, 1), abs=0.005)
    assert masks[0].equal(masks[1])
    assert not masks[0].equal(masks[2])
    assert apply_dropout(ones, 0.1, training=False).equal(ones)


@pytest.mark.parametrize("variant", [{}, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}])
@pytest.mark.parametrize("seed", range(3))
def test_unpadded_t5_loss_and_gradients_match_padded(variant, seed):
    torch.manual_seed(seed)
    dimensions = {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 3}
    config = transformers.T5Config(**dimensions, **variant, dropout_rate=0, decoder_start_token_id=0)
    model, rng = transformers.T5ForConditionalGeneration(config), random.Random(seed)

    def sample_tokens(max_length):
        return tuple(rng.randrange(50) for _ in range(rng.randint(1, max_length)))

    examples = [TrainingExample(sample_tokens(40), sample_tokens(9)) for _ in range(19)]
    results = []
    for pack_tokens in (0, 1024):
        model.zero_grad()
        loss = MultitaskLoss().compute_loss(LanguageModel(model, "float32", pack_tokens), examples)
        loss.backward()
        results.append([loss.detach(), *(parameter.grad.clone() for parameter in model.parameters())])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
