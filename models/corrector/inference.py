"""Corrector decoding with minimum Bayes risk (MBR) selection.

A candidate that agrees with several others of similar probability is correct more often than the top beam hypothesis.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from math import exp, inf, log
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from ...data_contracts.acts import format_acts, parse_acts
from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.dialogues import Dialogue, Hypothesis, Turn, take_dialogues
from ..decoding.engine import Engine, GenerationRequest, decode_requests
from ..text.normalization import normalize_text, split_words
from ..text.segmentation import split_into_segments
from .prompts import CorrectorPrompts, iterate_turn_windows, list_hypothesis_texts

_CHUNK_TURNS = 100_000
# A transcript outside the beam is about this many nats less probable than the last beam hypothesis.
_OUT_OF_BEAM_PENALTY = 1.5


class Candidate(NamedTuple):
    transcript: str
    acts: str | None
    log_prob: float


class Correction(NamedTuple):
    turn: Turn
    log_prob: float
    beam: Sequence[Candidate] = ()
    """The outputs of a beam search, most probable first."""


def correct_turns(
    prompts: CorrectorPrompts, engine: Engine, dialogues: Sequence[Sequence[Turn]], search: SearchConfig | None = None
) -> list[Correction]:
    """Return the prediction for each dialogue's last turn.

    A turn without words gets an empty transcript. After degenerate repetition, or if the turn exceeds the token
    budget, the transcript is the normalized 1-best. The acts of such a long turn are those of all its segments.
    """
    segments = [_split_last_turn(prompts, turns) for turns in dialogues]
    predictions = iter(_decode_turns(prompts, engine, list(chain.from_iterable(segments)), search))
    results = []
    for turns, turn_segments in zip(dialogues, segments, strict=True):
        segment_predictions = list(islice(predictions, len(turn_segments)))
        if len(turn_segments) == 1:
            results += segment_predictions
            continue
        acts = dict.fromkeys(act for p in segment_predictions for act in parse_acts(p.turn.acts or ""))
        transcript = normalize_text(list_hypothesis_texts(prompts.select_nbest_lists(turns[-1]))[0])
        turn = Turn(user=transcript, acts=format_acts(acts) if prompts.config.acts else None)
        results.append(Correction(turn, sum(prediction.log_prob for prediction in segment_predictions)))
    return results


def score_transcripts(
    prompts: CorrectorPrompts, engine: Engine, turns: Sequence[Turn], transcripts: Sequence[str]
) -> list[float]:
    """Return the log-probability of each of `transcripts` for the last of `turns`, whatever acts follow it."""
    prompt = prompts.build_prompt(turns, prompts.select_nbest_lists(turns[-1]))
    return engine.score_outputs(prompt, list(map(prompts.build_transcript_prefix, transcripts)))


def estimate_transcript_scores(beam: Sequence[Candidate], transcripts: Sequence[str]) -> list[float]:
    """Approximate `score_transcripts` by the probability mass in `beam`, without a forward pass."""
    best_log_prob = beam[0].log_prob
    masses = (
        sum(exp(c.log_prob - best_log_prob) for c in beam if split_words(c.transcript) == words)
        for words in map(split_words, transcripts)
    )
    return [min(0, best_log_prob + log(mass)) if mass else beam[-1].log_prob - _OUT_OF_BEAM_PENALTY for mass in masses]


def _split_last_turn(prompts: CorrectorPrompts, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
    """Return one context window per segment of the 1-best, or only `turns` if the 1-best fits the token budget."""
    one_best = next(iter(list_hypothesis_texts(prompts.select_nbest_lists(turns[-1]))), "")
    if not prompts.config.acts or prompts.is_within_budget(one_best):
        return [turns]
    segments = split_into_segments(one_best, prompts.tokenizer.encode, prompts.max_turn_tokens)
    return [[*turns[:-1], Turn(turns[-1].system, {"": (Hypothesis(segment),)})] for segment in segments]


def _decode_turns(
    prompts: CorrectorPrompts, engine: Engine, dialogues: Sequence[Sequence[Turn]], search: SearchConfig | None
) -> list[Correction]:
    inputs = [prompts.select_nbest_lists(turns[-1]) for turns in dialogues]
    requests = [
        GenerationRequest(prompts.build_prompt(turns, nbest_lists), prompts.compute_max_new_tokens(nbest_lists))
        for turns, nbest_lists in zip(dialogues, inputs, strict=True)
    ]
    outputs, predictions = decode_requests(engine, requests, search or SearchConfig(), prompts.tokenizer.end_id), []
    for hypotheses, output in zip(map(list_hypothesis_texts, inputs), outputs, strict=True):
        beam = [output[:2], *output.alternatives] if output else [((), -inf)]
        candidates = [Candidate(*prompts.parse_output(tokens), score) for tokens, score in beam]
        transcript, acts, log_prob = select_mbr_candidate(candidates)
        if output is None or not hypotheses or not prompts.is_within_budget(hypotheses[0]):
            transcript = normalize_text(hypotheses[0]) if hypotheses else ""
        predictions.append(Correction(Turn(user=transcript, acts=acts), log_prob, candidates if beam[1:] else ()))
    return predictions


def correct_dialogues(prompts: CorrectorPrompts, engine: Engine, dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
    remaining = iter(dialogues)
    while chunk := take_dialogues(remaining, _CHUNK_TURNS):
        predictions = iter(correct_turns(prompts, engine, list(iterate_turn_windows(chunk))))
        yield from (dialogue.with_turns(next(predictions).turn for _ in dialogue.turns) for dialogue in chunk)


def select_mbr_candidate(candidates: Sequence[Candidate]) -> Candidate:
    """Return the transcript with the fewest expected word errors, and the acts with the most probability mass."""
    if len(candidates) == 1:
        return candidates[0]
    weighted = [(candidate, exp(candidate.log_prob - candidates[0].log_prob)) for candidate in candidates]

    def compute_risk(candidate: Candidate) -> float:
        words = candidate.transcript.split()
        return sum(weight * Levenshtein.distance(words, peer.transcript.split()) for peer, weight in weighted)

    def compute_act_mass(candidate: Candidate) -> float:
        return sum(weight for peer, weight in weighted if _parse_act_set(peer.acts) == _parse_act_set(candidate.acts))

    return min(candidates, key=compute_risk)._replace(acts=max(candidates, key=compute_act_mass).acts)


@lru_cache(maxsize=1 << 10)
def _parse_act_set(acts: str | None) -> frozenset[tuple[str, frozenset[object]]]:
    return frozenset((act.name, frozenset(act.slots)) for act in parse_acts(acts or ""))
