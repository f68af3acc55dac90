from collections import Counter

import pytest

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.config.training import MultitaskConfig, SamplingConfig, TrainingConfig
from rehear.data_contracts.dialogues import Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.nbest_tables import NBEST_PAIRS_TABLE
from rehear.models.decoding.engine import load_engine
from rehear.models.modeling.loading import load_language_model, load_pretrained
from rehear.models.multitask.dataset import group_pair_rows, sample_training_rows
from rehear.models.multitask.hypothesis_scoring import compute_hypothesis_scores
from rehear.models.multitask.inference import generate_predictions
from rehear.models.multitask.nbest_pairs import generate_nbest_pairs
from rehear.models.multitask.prompts import MultitaskPrompts
from rehear.models.multitask.rescoring import select_hypotheses
from rehear.models.multitask.training_setup import create_multitask_setup, open_pair_table
from rehear.models.scoring.metrics import compute_metrics, score_recogniser
from rehear.models.training.finetune import finetune_model
from support.factories import make_dialogue, make_restaurant_dialogues, make_turn

JOINT_CONFIG = MultitaskConfig(acts_weight=1, ranking_weight=1)
TEST_DIALOGUES = make_restaurant_dialogues(6, "test")


def test_pairs_use_one_best_history_and_exclude_oracle_from_negatives():
    first_turn = make_turn("a", "b", system="s1", user="true")
    second_turn = make_turn("", "x y", "the fod", "x y", "z", system="s2", user="the food", acts="bye()")
    pairs = list(generate_nbest_pairs([make_dialogue(first_turn, second_turn, make_turn("not transcribed"))]))
    assert [(pair["turn"], pair["rank"]) for pair in pairs] == [(0, 0), (0, 1), (1, 1), (1, 2), (1, 3), (1, 4)]
    assert pairs[2]["history"] == ["s1", "a", "s2"]
    assert (pairs[2]["hypothesis"], pairs[2]["transcript"], pairs[2]["acts"]) == ("x y", "the food", "bye()")
    assert pairs[2]["rivals"] == ["", "x y", "z"]


def test_each_epoch_includes_one_best_and_resamples_other_hypotheses():
    dialogues = group_pair_rows([str(row // 20) for row in range(200)], [row // 10 % 2 for row in range(200)])
    all_rows = sample_training_rows(dialogues, SamplingConfig(epochs=1), group_by_dialogue=True, seed=0)
    assert sorted(all_rows) == list(range(200))
    config = SamplingConfig(epochs=2.5, hypotheses=2)
    rows = sample_training_rows(dialogues, config, group_by_dialogue=False, seed=0)
    assert len(rows) == 100
    assert Counter(rows[:80:2]) == dict.fromkeys(range(0, 200, 10), 2)
    assert all(one_best < sampled < one_best + 10 for one_best, sampled in zip(rows[::2], rows[1::2], strict=True))
    assert set(rows[1:40:2]) != set(rows[41:80:2])
    assert rows != sample_training_rows(dialogues, config, group_by_dialogue=False, seed=1)


def test_prompt_sets_token_types_and_truncates_oldest_utterances(base_model):
    tokenizer = load_pretrained(base_model("gpt2")).tokenizer

    def format_prompt(config, history, text):
        prompt = MultitaskPrompts(tokenizer, config).build_prompt(history, text)
        speakers = {tokenizer.system_id: "S", tokenizer.user_id: "U"}
        tokens = [divmod(token, tokenizer.spec.vocabulary) for token in prompt]
        assert len(prompt) <= tokenizer.spec.positions // 2
        return " ".join(f"{speakers.get(id) or tokenizer.decode((id,))}{token_type}" for token_type, id in tokens[:-1])

    history = ["what", "thai", "road"]
    assert format_prompt(JOINT_CONFIG, history, "food") == "S1 what1 U2 thai2 S1 road1 U2 food2"
    assert format_prompt(MultitaskConfig(history=2), history, "food") == "U2 thai2 S1 road1 U2 food2"
    assert format_prompt(MultitaskConfig(history=0), history, "food") == "U2 food2"
    assert format_prompt(MultitaskConfig(history=1, reads="history"), history, "food") == "S1 road1"
    long_history = ["it", "is"] * 99 + history
    assert format_prompt(JOINT_CONFIG, long_history, "food").endswith("is2 S1 what1 U2 thai2 S1 road1 U2 food2")
    assert format_prompt(JOINT_CONFIG, history, "food " * 999).startswith("U2 food2 food2")


@pytest.fixture(scope="module")
def multitask_directory(base_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("finetune")
    for split, dialogue_count in (("train", 60), ("dev", 4)):
        pairs = generate_nbest_pairs(make_restaurant_dialogues(dialogue_count, split))
        NBEST_PAIRS_TABLE.write(pairs, directory / split)
    model, scratch_directory = load_pretrained(base_model("gpt2"), dropout=0.0), directory / "scratch"
    prompts, sampling = MultitaskPrompts(model.tokenizer, JOINT_CONFIG), SamplingConfig(epochs=8)
    setup = create_multitask_setup(prompts, directory / "train", directory / "dev", sampling, 0, scratch_directory)
    training = TrainingConfig(1e-2, batch_tokens=120, scheduled_sampling=0)
    finetune_model(model, setup, training, 0, directory / "model", scratch_directory)
    prompts.save(directory / "model")
    return directory / "model"


def predict_dialogues(directory, dialogues):
    return generate_predictions(MultitaskPrompts.load(directory), load_engine(directory), dialogues, SearchConfig())


def score_test_hypotheses(directory, head, **load_options):
    model = load_language_model(directory, **load_options)
    return compute_hypothesis_scores(MultitaskPrompts.load(directory), model, TEST_DIALOGUES, head=head)


def test_trained_model_corrects_transcripts_predicts_acts_and_reranks(multitask_directory):
    assert score_recogniser(TEST_DIALOGUES)["wer"] > 30
    metrics = compute_metrics(TEST_DIALOGUES, predict_dialogues(multitask_directory, TEST_DIALOGUES))
    assert (metrics["wer"], metrics["frame_accuracy"]) == (0, 100)
    for head in ("language", "classifier"):
        scores = score_test_hypotheses(multitask_directory, head)
        assert compute_metrics(TEST_DIALOGUES, select_hypotheses(TEST_DIALOGUES, scores, weight=None))["wer"] == 0


def test_prediction_is_independent_of_annotations_and_future_turns(multitask_directory):
    dialogue = TEST_DIALOGUES[0]
    unannotated_turns = tuple(Turn(turn.system, turn.asr) for turn in dialogue.turns)
    prefixes = [dialogue.with_turns(unannotated_turns[:length]) for length in (1, 2, 3)]
    incremental_turns = tuple(predict_dialogues(multitask_directory, [prefix])[0].turns[-1] for prefix in prefixes)
    assert incremental_turns == predict_dialogues(multitask_directory, [dialogue])[0].turns


def test_turn_exceeding_output_budget_falls_back_to_hypothesis(multitask_directory):
    long_text = "thai food and " * 500
    dialogue = make_dialogue(make_turn(long_text), make_turn(""), Turn(), make_turn("東京 <|end|>"))
    [prediction] = predict_dialogues(multitask_directory, [dialogue])
    assert prediction.turns[0].user == long_text
    assert all(turn.user is not None and turn.acts is not None for turn in prediction.turns)


def test_packed_hypothesis_scores_match_padded(multitask_directory):
    for head in ("language", "classifier"):
        packed, padded = (score_test_hypotheses(multitask_directory, head, pack_tokens=size) for size in (64, 0))
        assert packed == [pytest.approx(scores, abs=1e-4) for scores in padded]


def test_rescoring_interpolates_asr_and_model_scores():
    def select_text(turn, weight):
        return select_hypotheses([make_dialogue(turn)], [[-2, -1]], weight)[0].turns[0].user

    scored_turn = Turn(asr={"a": (Hypothesis("x", -1), Hypothesis("y", -4))})
    assert [select_text(scored_turn, weight) for weight in (0, 2, 4, None)] == list("xxyy")
    assert [select_text(make_turn("x", "y"), weight) for weight in (0.5, 2)] == list("xy")


def test_pair_table_is_memory_mapped_and_validated_against_loss_weights(tmp_path):
    NBEST_PAIRS_TABLE.write(generate_nbest_pairs([make_dialogue(make_turn("a", user="b"))]), tmp_path / "pairs")
    pairs, _ = open_pair_table(tmp_path / "pairs", tmp_path, "train", config=MultitaskConfig())
    assert pairs.cache_files[0]["filename"].startswith(str(tmp_path))
    with pytest.raises(RehearError, match="no train turn has acts"):
        open_pair_table(tmp_path / "pairs", tmp_path, "train", config=MultitaskConfig(acts_weight=1))
    with pytest.raises(RehearError, match="no train turn has several hypotheses"):
        open_pair_table(tmp_path / "pairs", tmp_path, "train", config=MultitaskConfig(ranking_weight=1))
