"""Turn-by-turn tracker decoding with per-slot beam voting."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import exp, inf, log

from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.dialogues import Dialogue, Turn, get_context_window
from ..decoding.engine import Engine, GenerationRequest, decode_requests
from ..text.segmentation import split_into_segments
from .prompts import State, TrackerPrompts


def track_dialogues(prompts: TrackerPrompts, engine: Engine, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Predict each turn's state from the tracker's own previous prediction."""
    return track_turn_by_turn(lambda inputs: [state for state, _ in update_states(prompts, engine, inputs)], dialogues)


def track_turn_by_turn(
    predict_states: Callable[[Sequence[tuple[State, Sequence[Turn]]]], Sequence[State]], dialogues: Sequence[Dialogue]
) -> list[Dialogue]:
    """Call `predict_states` for each turn index, with each dialogue's previous prediction and its turns so far."""
    states: list[list[State]] = [[{}] for _ in dialogues]
    for turn_index, active in iterate_turn_batches([len(dialogue.turns) for dialogue in dialogues]):
        inputs = [(states[index][-1], get_context_window(dialogues[index].turns, turn_index)) for index in active]
        for index, state in zip(active, predict_states(inputs), strict=True):
            states[index].append(state)
    return [
        d.with_turns(Turn(user=t.user, state=state) for t, state in zip(d.turns, history[1:], strict=True))
        for d, history in zip(dialogues, states, strict=True)
    ]


def update_states(
    prompts: TrackerPrompts, engine: Engine, dialogues: Sequence[tuple[State, Sequence[Turn]]], beam_size: int = 1
) -> list[tuple[dict[str, str], float]]:
    """Return the state after each dialogue's last turn, with the log-probability of the greedy output.

    Degenerate repetition leaves the state unchanged. If `beam_size` is above 1, the beam hypotheses vote on each slot.
    A turn that exceeds the token budget is tracked as several consecutive turns.
    """
    segments = [_split_last_turn(prompts, turns[-1]) for _, turns in dialogues]
    results = [(dict(state), 0.0) for state, _ in dialogues]
    for segment_index, active in iterate_turn_batches(list(map(len, segments))):
        inputs = [
            (results[i][0], [*dialogues[i][1][:-1], *get_context_window(segments[i], segment_index)]) for i in active
        ]
        for index, (state, log_prob) in zip(active, _decode_states(prompts, engine, inputs, beam_size), strict=True):
            results[index] = state, results[index][1] + log_prob
    return results


def _split_last_turn(prompts: TrackerPrompts, turn: Turn) -> list[Turn]:
    first, *others = split_into_segments(turn.user or "", prompts.tokenizer.encode, prompts.max_input_tokens // 2)
    return [Turn(turn.system, user=first), *(Turn(user=segment) for segment in others)]


def _decode_states(
    prompts: TrackerPrompts, engine: Engine, dialogues: Sequence[tuple[State, Sequence[Turn]]], beam_size: int
) -> list[tuple[dict[str, str], float]]:
    requests = [GenerationRequest(prompts.build_prompt(*inputs), prompts.config.output_tokens) for inputs in dialogues]
    outputs = decode_requests(engine, requests, SearchConfig(), end_id := prompts.tokenizer.end_id)
    # A greedy output with a probability of at least 0.5 would win every vote, so it needs no beam search.
    uncertain = [r for r, o in zip(requests, outputs, strict=True) if beam_size > 1 and o and o.log_prob < log(0.5)]
    beam_outputs = decode_requests(engine, uncertain, SearchConfig("beam", beam_size, consensus=True), end_id)
    beams_by_request, updated_states = dict(zip(uncertain, beam_outputs, strict=True)), []
    for (state, _), request, output in zip(dialogues, requests, outputs, strict=True):
        if output is None:
            updated_states.append((dict(state), -inf))
            continue
        beam = beams_by_request.get(request) or output
        candidates = [(prompts.parse_output(state, tokens), score) for tokens, score in (beam[:2], *beam.alternatives)]
        updated_states.append((vote_on_slots(state, candidates), output.log_prob))
    return updated_states


def vote_on_slots(previous_state: State, candidates: Sequence[tuple[State, float]]) -> dict[str, str]:
    """Change a slot, to its most probable new value, only if the majority of the probability mass changes it.

    The top beam hypothesis alone may contain changes that most of the beam does not.
    """
    state: dict[str, str] = {}
    max_log_prob = max(log_prob for _, log_prob in candidates)
    for slot in dict.fromkeys([*previous_state, *(slot for candidate, _ in candidates for slot in candidate)]):
        votes: defaultdict[str | None, float] = defaultdict(float)
        for candidate, log_prob in candidates:
            votes[candidate.get(slot)] += exp(log_prob - max_log_prob)
        unchanged_mass = votes.pop(previous_state.get(slot), 0)
        value = max(votes, key=votes.__getitem__) if sum(votes.values()) > unchanged_mass else previous_state.get(slot)
        state |= {} if value is None else {slot: value}
    return state


def iterate_turn_batches(turn_counts: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each turn index with the indices of the dialogues that have it, because a turn needs the previous state."""
    active, turn_index = list(range(len(turn_counts))), 0
    while active := [index for index in active if turn_index < turn_counts[index]]:
        yield turn_index, active
        turn_index += 1
