"""The tunable pipeline stages, and the keys and display titles of the evaluation rows in `metrics.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..repair.name_detection import DETECTION_THRESHOLD
from ..repair.name_index import MATCH_THRESHOLD


@dataclass(frozen=True)
class Stage:
    title: str
    off_value: bool | None
    search_grid: Sequence[float]
    """The enabled values, strictest first, so that a tie selects the value that edits less."""
    ablation_key: str
    cumulative_key: str = ""
    """The key of the row that adds this stage. Only a stage that edits transcripts has one."""


# Keyed by `PipelineConfig` field, in tuning order.
STAGES = {
    "correction": Stage(
        "The corrector",
        None,
        (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4),
        "without the corrector's transcript",
        "and the corrector",
    ),
    "names_in_text": Stage(
        "Name repair in transcripts",
        None,
        (0.95, 0.8, 0.65, DETECTION_THRESHOLD, 0.35, 0.2, 0.1),
        "without name repair in sentences",
        "with names repaired",
    ),
    "times_in_text": Stage("Time normalization", False, (True,), "without rewriting times", "and times rewritten"),
    "names_in_slots": Stage(
        "Name repair in slots", None, (0.8, MATCH_THRESHOLD, 0.35, 0.2), "without name repair in slots"
    ),
    "names_from_system": Stage(
        "Name repair from system utterances",
        None,
        (0.85, 0.75, 0.65, 0.6),
        "without mending names that the system says",
    ),
}
ONE_BEST_KEY, FULL_PIPELINE_KEY = "The recogniser alone", "The whole model"
SINGLE_HYPOTHESIS_KEY = "The whole model, given one unscored hypothesis"
NO_VOTING_KEY, NO_CONSENSUS_KEY = "without the tracker's vote", "with the beam's likeliest output, for its consensus"
NO_CONTEXT_KEY, TEXT_INPUT_KEY = "not given what the system said", "given the true transcripts, as typed"

_ROW_TITLES = {
    **{
        key: f"{prefix} {stage.title.lower()}"
        for stage in STAGES.values()
        for key, prefix in (
            (stage.ablation_key, "Without"),
            (stage.cumulative_key, "With"),
            (stage.cumulative_key.replace("and", "with"), "With"),
        )
        if key
    },
    # The corrector still predicts dialogue acts in this ablation.
    STAGES["correction"].ablation_key: "Without the corrector's transcript",
    ONE_BEST_KEY: "1-best baseline",
    FULL_PIPELINE_KEY: "Full pipeline",
    SINGLE_HYPOTHESIS_KEY: "Full pipeline, one unscored hypothesis",
    NO_VOTING_KEY: "Without per-slot voting",
    NO_CONSENSUS_KEY: "Without consensus decoding",
    NO_CONTEXT_KEY: "Without system utterances",
    TEXT_INPUT_KEY: "With reference transcripts as input",
}


def get_row_title(key: str) -> str:
    return _ROW_TITLES.get(key, key[:1].upper() + key[1:])


def get_disabling_overrides(*fields: str) -> dict[str, Any]:
    """Return the config overrides that disable the stages of `fields`. Time normalization also covers slot values."""
    overrides: dict[str, Any] = {field: STAGES[field].off_value for field in fields}
    return overrides | ({"time_slots": []} if "times_in_text" in fields else {})
