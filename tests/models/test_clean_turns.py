"""Tests the generated turns that need no change."""

from itertools import combinations

from rehear.models.augmentation.clean_turns import (
    generate_extended_dialogues,
    generate_fragment_dialogues,
    generate_unfamiliar_dialogues,
    list_unfamiliar_sentences,
)
from rehear.models.text.normalization import normalize_text
from support.factories import TOWNS, make_restaurant_dialogues, make_train_booking_dialogues


def test_sentence_splits_are_disjoint():
    splits = [set(map(normalize_text, list_unfamiliar_sentences(split))) for split in ("train", "dev", "test")]
    assert min(map(len, splits)) > 100
    assert all(first.isdisjoint(second) for first, second in combinations(splits, 2))


def test_unfamiliar_turns_have_correct_one_best_and_corpus_nbest_size():
    turns = [d.turns[0] for d in generate_unfamiliar_dialogues(make_restaurant_dialogues(3), "test")]
    assert {normalize_text(t.user) for t in turns} == set(map(normalize_text, list_unfamiliar_sentences("test")))
    assert all(t.one_best == t.user and len(t.asr["live"]) == 3 for t in turns)
    assert sum((t.acts, t.state) == ("", {}) for t in turns) > 100


def test_fragments_are_short_parts_of_their_own_split():
    sentences = list(map(normalize_text, list_unfamiliar_sentences("dev")))
    turns = [d.turns[0] for d in generate_fragment_dialogues([], "dev")]
    assert {len(turn.user.split()) for turn in turns} == {1, 2, 3, 4}
    assert all(turn.one_best == turn.user and any(turn.user in sentence for sentence in sentences) for turn in turns)


def test_extended_turns_have_unlisted_name_or_additional_sentence():
    dialogues = make_train_booking_dialogues(10)
    name_slot = next(slot for slot, value in dialogues[0].turns[-1].state.items() if value in TOWNS)
    turns = [d.turns[0] for d in generate_extended_dialogues(dialogues, [name_slot], "dev", 30)]
    sentences = list(map(normalize_text, list_unfamiliar_sentences("dev")))
    assert {name_slot in turn.state for turn in turns} == {True, False}
    for turn in turns:
        assert turn.one_best == turn.user
        if name := turn.state.get(name_slot):
            assert name not in TOWNS
            assert normalize_text(name) in normalize_text(turn.user)
        else:
            assert any(sentence in normalize_text(turn.user) for sentence in sentences)
