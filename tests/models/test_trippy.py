"""Tests TripPy's labels, model and training, with a tiny real BERT."""

import pytest
import torch

from rehear.data_contracts.artifacts import Workspace
from rehear.data_contracts.config.experiment import FinetuneConfig
from rehear.data_contracts.config.tracker import TrackerConfig
from rehear.data_contracts.config.training import TrainingConfig
from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.models.modeling.batching import pad_sequences
from rehear.models.scoring.metrics import compute_metrics
from rehear.models.tracker.trippy.features import Gate, TrippyExample, TrippyFeaturizer
from rehear.models.tracker.trippy.inference import track_dialogues
from rehear.models.tracker.trippy.model import TrippyModel, load_encoder, load_trippy
from rehear.models.tracker.trippy.training import finetune_trippy
from rehear.models.tracker.trippy.values import Utterance, ValueLexicon, fit_value_lexicon
from support.factories import TOWNS, make_dialogue, write_encoder

SLOTS = ("hotel", "parking", "taxi", "train")


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return str(write_encoder(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="module")
def tokenizer(encoder_directory):
    return load_encoder(encoder_directory)[1]


def make_booking(town, hotel):
    """Return a dialogue that needs, in order, a span, an informed value, a gate value, a reference and no change."""
    changes = [
        ("", f"a train to {town}", {"train": town}),
        (f"try {hotel}", "ok", {"hotel": hotel}),
        ("when", "i park", {"parking": "yes"}),
        ("booked", "a cab there", {"taxi": hotel}),
        ("booked", "thank you", {}),
    ]
    state = {}
    return make_dialogue(
        *(Turn(system, user=user, state=(state := state | change)) for system, user, change in changes),
        id=f"{town} {hotel}",
    )


BOOKINGS = [make_booking(town, hotel) for town in TOWNS for hotel in ("elm inn", "ritz")]


def create_featurizer(tokenizer, lexicon=None, history=1, input_tokens=64):
    lexicon = lexicon or fit_value_lexicon(BOOKINGS)
    return TrippyFeaturizer(tokenizer, SLOTS, lexicon, history=history, input_tokens=input_tokens)


def run_training(encoder_directory, directory, dialogues, epochs):
    training = TrainingConfig(learning_rate=1e-2, batch_tokens=200, dropout=0.0, warmup=0.1, evaluations=1)
    finetune_trippy(
        encoder_directory,
        None,
        Workspace(directory, directory),
        read_train=lambda: dialogues,
        dev=dialogues,
        config=TrackerConfig(),
        finetune=FinetuneConfig(epochs=epochs, training=training),
        precision="float32",
        seed=0,
    )
    return load_trippy(directory)


@pytest.fixture(scope="module")
def tracker(encoder_directory, tmp_path_factory):
    return run_training(encoder_directory, tmp_path_factory.mktemp("trippy"), BOOKINGS, epochs=40)


@pytest.mark.parametrize(("hotel", "hotel_gate"), [("elm inn", Gate.INFORM), ("wilkes-barre lodge", Gate.SPAN)])
def test_labels_select_copy_mechanism_and_reproduce_states(tokenizer, hotel, hotel_gate):
    dialogue = make_booking("café münchen", hotel)
    examples, states = zip(*create_featurizer(tokenizer).label_dialogue(dialogue), strict=True)
    gates = [[label.gate for label in example.labels] for example in examples]
    assert gates == [[Gate.SPAN], [hotel_gate], [Gate.YES], [Gate.REFER], []]
    assert list(states) == [turn.state for turn in dialogue.turns]


def test_unmentioned_value_is_labelled_at_first_mention(tokenizer):
    turns = [Turn(user=text, state={"train": "uvalde"}) for text in ("a train", "to uvalde")]
    states = [state for _, state in create_featurizer(tokenizer).label_dialogue(make_dialogue(*turns))]
    assert states == [{}, {"train": "uvalde"}]


def test_lexicon_learns_repeated_variants_but_not_similar_numbers():
    state = {"people": "2", "type": "guesthouse", "time": "10:15", "name": "Acorn"}
    dialogues = [make_dialogue(Turn(user="two at the Acorn guest house at 10:16", state=state))] * 2
    lexicon = fit_value_lexicon([*dialogues, make_dialogue(Turn(user="the center", state={"area": "centre"}))])
    assert lexicon.variants == {
        "people": {"two": "2"},
        "type": {"guest house": "guesthouse"},
        "name": {"acorn": "Acorn"},
    }
    informed = lexicon.find_informed_values(Utterance.from_text("Acorn is a guest house in the centre, open at 2:30."))
    assert informed == {"name": "Acorn", "type": "guesthouse"}


@pytest.mark.parametrize("input_tokens", range(16, 24))
def test_input_is_truncated_from_oldest_utterance(tokenizer, input_tokens):
    featurizer = create_featurizer(tokenizer, ValueLexicon({}, {}), history=99, input_tokens=input_tokens)
    tokens = featurizer.encode_turn({}, [*[Turn("booked", user="thank you")] * 30, Turn("when", user="train")]).tokens
    assert tokenizer.decode(tokens).startswith("[CLS] train [SEP] when [SEP] thank you [SEP] booked [SEP]")
    assert (len(tokens), tokens[-1]) == (input_tokens, tokenizer.sep_token_id)


def test_length_groups_match_one_padded_batch(encoder_directory):
    model = TrippyModel(load_encoder(encoder_directory)[0], 3, "float32").eval()
    examples = [TrippyExample(tuple(range(5, 5 + length)), (0,), (2,)) for length in (9, 3, 12, 5, 3, 20, 7)]
    tokens, mask = pad_sequences([example.tokens for example in examples])
    flags = torch.tensor([[1.0, 0, 0, 0, 0, 1]] * len(examples))
    expected = model.heads(model.model(input_ids=tokens, attention_mask=mask).last_hidden_state, mask, flags)
    torch.testing.assert_close(model(examples), expected)


def test_trained_tracker_learns_every_mechanism_and_copies_unseen_name(tracker):
    references = [*BOOKINGS, make_booking("q", "ritz")]
    unlabelled = [d.with_turns(Turn(turn.system, user=turn.user) for turn in d.turns) for d in references]
    assert compute_metrics(references, track_dialogues(*tracker, unlabelled))["jga"] == 100


def test_prediction_does_not_depend_on_later_turns(tracker):
    dialogue = BOOKINGS[0]
    changed = dialogue.with_turns([*dialogue.turns[:2], Turn(user=""), Turn(user="uvalde " * 999)])
    first, second = track_dialogues(*tracker, [dialogue, changed])
    assert (second.turns[:2], len(second.turns)) == (first.turns[:2], 4)


def test_invalid_base_model_and_unlabelled_data_are_rejected(encoder_directory, base_model, tmp_path):
    with pytest.raises(RehearError, match="TripPy needs an encoder with CLS and SEP tokens: it is a t5 model"):
        load_encoder(base_model("t5"))
    with pytest.raises(RehearError, match="the training split has 0 usable examples"):
        run_training(encoder_directory, tmp_path, [make_dialogue(Turn(user="a train"))], epochs=1)


@pytest.mark.slow
def test_labels_reproduce_most_multiwoz_dev_states(corpus_directory):
    train, dev = (list(read_corpus([corpus_directory / f"multiwoz/mwoz21-{s}.jsonl.gz"])) for s in ("train", "dev"))
    tokenizer = load_encoder("distilbert/distilbert-base-uncased")[1]
    slots = sorted({slot for dialogue in train for turn in dialogue.turns for slot in turn.state})
    featurizer = TrippyFeaturizer(tokenizer, slots, fit_value_lexicon(train), history=3, input_tokens=180)
    oracle = [d.with_turns(Turn(state=state) for _, state in featurizer.label_dialogue(d)) for d in dev]
    assert compute_metrics(dev, oracle)["jga"] > 82
