"""Builds the tracker's training examples and downsamples no-change turns."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate, count, islice, pairwise
from math import inf, log
from random import Random

from ...data_contracts.dialogues import Dialogue, Turn, get_context_window
from ..modeling.tokenization import Tokens
from ..preprocessing.recognisers import substitute_transcripts
from ..text.alignment import find_aligned_value
from ..text.normalization import contains_phrase, normalize_text, split_words
from .prompts import State, TrackerPrompts

_MAX_SAMPLE_TURNS = 50_000
_MAX_CHANGE_FRACTION = 0.04
"""The maximum fraction of the turns classified as no-change that do change the state."""


def generate_tracker_examples(
    prompts: TrackerPrompts,
    dialogues: Iterable[Dialogue],
    transcripts: Iterable[Dialogue],
    is_no_change: Callable[[Turn], bool] | None = None,
    *,
    rng: Random | None = None,
) -> Iterator[tuple[Tokens, Tokens]]:
    """Yield (prompt, target) pairs, with the text of `transcripts` substituted for the reference transcripts.

    With `rng`, each pair of a format with slot indices has its own random indices.
    """
    config, no_change_counter = prompts.config, count()
    for dialogue, predicted in zip(dialogues, transcripts, strict=True):
        previous: State | None = {}
        inputs = substitute_transcripts(dialogue, predicted).turns
        for index, state in enumerate(project_states_onto_transcripts(dialogue.turns, inputs, config.copied_slots)):
            if previous is not None and state is not None and inputs[index].user is not None:
                is_droppable = previous == state and is_no_change and is_no_change(dialogue.turns[index])
                if not is_droppable or not next(no_change_counter) % config.quiet_every:
                    turn_prompts = prompts.shuffle_schema(rng) if rng else prompts
                    prompt = turn_prompts.build_prompt(previous, get_context_window(inputs, index))
                    target = turn_prompts.build_target(previous, state)[: config.output_tokens - 1]
                    yield prompt, (*target, prompts.tokenizer.end_id)
            previous = state


def project_states_onto_transcripts(
    reference_turns: Sequence[Turn], input_turns: Sequence[Turn], slots: Collection[str]
) -> Iterator[State | None]:
    """Yield each state with the names in `slots` misrecognized as in `input_turns`, until either speaker corrects them.

    A model that is trained to recover misrecognized names learns to substitute training names for unseen ones. With
    these targets it learns to copy names, and to repair its own errors in the previous state.
    """
    misrecognized: dict[str, str] = {}
    seen_names: set[str] = set()
    for turn, text in zip(reference_turns, (turn.user or "" for turn in input_turns), strict=True):
        names = {name for slot, name in (turn.state or {}).items() if slot in slots}
        for name in names - seen_names:
            if aligned_text := find_aligned_value(name, normalize_text(turn.user or ""), text):
                misrecognized[name] = aligned_text
        seen_names |= names
        misrecognized = {
            name: aligned_text
            for name, aligned_text in misrecognized.items()
            if not any(contains_phrase(utterance, normalize_text(name)) for utterance in (turn.system, text))
        }
        yield turn.state and {
            slot: misrecognized.get(value, value) if slot in slots else value for slot, value in turn.state.items()
        }


def fit_no_change_classifier(dialogues: Iterable[Dialogue]) -> Callable[[Turn], bool]:
    """Fit a naive Bayes classifier of no-change turns, such as thanks and goodbyes, on both speakers' words.

    These turns have the longest prompts and the least training signal. The classifier uses only a turn's words, so
    downsampling them does not bias the tracker towards changing the state on other turns.
    """
    labelled = (
        (_extract_word_features(turn), turn.state != previous.state)
        for dialogue in dialogues
        for previous, turn in pairwise([Turn(state={}), *dialogue.turns])
        if previous.state is not None and turn.state is not None
    )
    sample = list(islice(labelled, _MAX_SAMPLE_TURNS))
    class_counts = Counter(changed for _, changed in sample)
    word_counts = Counter((word, changed) for features, changed in sample for word in features)
    likelihoods = {
        word: [(word_counts[word, changed] + 1) / (class_counts[changed] + 2) for changed in (True, False)]
        for word, _ in word_counts
    }
    log_odds = {word: log(change / no_change) for word, (change, no_change) in likelihoods.items()}

    def score_features(features: list[str]) -> float:
        return sum(log_odds.get(word, 0) for word in features)

    ranked = sorted((score_features(features), changed) for features, changed in sample)
    change_counts = accumulate(int(changed) for _, changed in ranked)
    # Turns with equal scores get the same class, so only the last rank of each score is a candidate threshold.
    cutoffs = {score: (total, rank) for rank, ((score, _), total) in enumerate(zip(ranked, change_counts, strict=True))}
    thresholds = (score for score, (total, rank) in cutoffs.items() if total <= _MAX_CHANGE_FRACTION * rank)
    max_score = max(thresholds, default=-inf)
    return lambda turn: score_features(_extract_word_features(turn)) <= max_score


def _extract_word_features(turn: Turn) -> list[str]:
    return sorted({*split_words(turn.user or ""), *(f"system {word}" for word in split_words(turn.system))})
