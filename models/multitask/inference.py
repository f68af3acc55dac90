"""Generates transcripts and dialogue acts with the multi-task model."""

from collections.abc import Sequence
from math import inf

from ...data_contracts.config.decoding import InputTextSource, SearchConfig
from ...data_contracts.dialogues import Dialogue, Turn
from ..decoding.engine import Engine, GenerationRequest, decode_requests
from ..modeling.tokenization import Tokens
from ..scoring.baselines import get_baseline_text
from .prompts import MultitaskPrompts, get_dialogue_history


def generate_predictions(
    prompts: MultitaskPrompts,
    engine: Engine,
    dialogues: Sequence[Dialogue],
    search: SearchConfig,
    text_source: InputTextSource = "1-best",
) -> list[Dialogue]:
    """Predict each turn from its dialogue history and the input text that `text_source` selects."""
    turn_keys = [(dialogue, index) for dialogue in dialogues for index in range(len(dialogue.turns))]
    turns = (turn for turn, _ in generate_turn_predictions(prompts, engine, turn_keys, search, text_source))
    return [dialogue.with_turns(next(turns) for _ in dialogue.turns) for dialogue in dialogues]


def generate_turn_predictions(
    prompts: MultitaskPrompts,
    engine: Engine,
    turn_keys: Sequence[tuple[Dialogue, int]],
    search: SearchConfig,
    text_source: InputTextSource = "1-best",
) -> list[tuple[Turn, float]]:
    """Return the prediction and its log-probability for each (dialogue, turn index) in `turn_keys`."""
    input_texts = [get_baseline_text(dialogue.turns[index], text_source) for dialogue, index in turn_keys]
    requests = [
        GenerationRequest(prompts.build_prompt(get_dialogue_history(*key), text), prompts.compute_max_new_tokens(text))
        for key, text in zip(turn_keys, input_texts, strict=True)
    ]
    outputs = decode_requests(engine, requests, search, end_id=prompts.tokenizer.end_id)
    results = ((output.tokens, output.log_prob) if output else (None, -inf) for output in outputs)
    return [
        (_parse_predicted_turn(prompts, tokens, text, text_source), log_prob)
        for (tokens, log_prob), text in zip(results, input_texts, strict=True)
    ]


def _parse_predicted_turn(
    prompts: MultitaskPrompts, output: Tokens | None, input_text: str, text_source: InputTextSource
) -> Turn:
    transcript, parsed_acts = prompts.parse_output(output or ())
    acts = parsed_acts if prompts.config.acts_weight else None
    if not prompts.config.transcript_weight:
        return Turn(user=None if text_source == "transcript" else input_text, acts=acts)
    # Fall back to `input_text` after degenerate repetition, or if it exceeds the output's token budget.
    return Turn(
        user=transcript if output is not None and prompts.is_within_budget(input_text) else input_text, acts=acts
    )
