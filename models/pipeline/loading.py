"""Loads the corrector and the tracker of a model directory."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Self

from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.model_directory import CORRECTOR, CTRANSLATE2_DIRECTORY, TRACKER, PipelineConfig
from .. import hardware
from ..corrector.inference import Correction, correct_turns, score_transcripts
from ..corrector.prompts import CorrectorPrompts
from ..decoding.engine import Engine, load_engine
from ..multitask.inference import generate_turn_predictions
from ..multitask.prompts import CONFIG_FILE as MULTITASK_FILE
from ..multitask.prompts import MultitaskPrompts
from ..tracker.inference import update_states
from ..tracker.prompts import State, load_prompts
from .integrity import report_corrupt_file, verify_network_files

CorrectorFunction = Callable[[Sequence[Sequence[Turn]], SearchConfig], list[Correction]]
"""Maps each dialogue's context window to a prediction for its last turn."""
TrackerFunction = Callable[[Sequence[tuple[State, Sequence[Turn]]], int], list[tuple[dict[str, str], float]]]
"""Maps each dialogue's state and context window, and a beam size, to the next state and the log-probability."""
ScorerFunction = Callable[[Sequence[Turn], Sequence[str]], list[float]]
"""Maps a context window and transcripts of its last turn to the corrector's log-probabilities of them."""


@dataclass(frozen=True)
class PipelineModels:
    corrector: CorrectorFunction | None = None
    tracker: TrackerFunction | None = None
    predicts_acts: bool = False
    transcript_scorer: ScorerFunction | None = None
    thread_count: int = 1
    """The number of calls that each model runs concurrently."""

    @classmethod
    def load(
        cls,
        directory: Path,
        config: PipelineConfig,
        threads: int | None,
        wrap_engine: Callable[[Engine], Engine] = lambda engine: engine,
    ) -> Self:
        engines = {name: wrap_engine(_load_verified_engine(directory / name, threads)) for name in config.networks}
        tracker: TrackerFunction | None = None
        if TRACKER in engines:
            tracker = partial(update_states, load_prompts(directory / TRACKER), engines[TRACKER])
        if CORRECTOR not in engines:
            return cls(None, tracker)
        if (directory / CORRECTOR / MULTITASK_FILE).exists():
            multitask_prompts = MultitaskPrompts.load(directory / CORRECTOR)

            def decode_multitask(dialogues: Sequence[Sequence[Turn]], search: SearchConfig) -> list[Correction]:
                positions = [(Dialogue("", tuple(turns)), len(turns) - 1) for turns in dialogues]
                predictions = generate_turn_predictions(multitask_prompts, engines[CORRECTOR], positions, search)
                return list(starmap(Correction, predictions))

            return cls(decode_multitask, tracker, predicts_acts=bool(multitask_prompts.config.acts_weight))
        prompts = CorrectorPrompts.load(directory / CORRECTOR)
        scorer = partial(score_transcripts, prompts, engines[CORRECTOR])
        return cls(
            partial(correct_turns, prompts, engines[CORRECTOR]),
            tracker,
            prompts.config.acts,
            scorer,
            threads or hardware.get_thread_count(),
        )


def _load_verified_engine(network_directory: Path, threads: int | None) -> Engine:
    verify_network_files(network_directory)
    export_directory = network_directory / CTRANSLATE2_DIRECTORY
    weights_path = export_directory / "model.bin"
    # CTranslate2 detects truncated weights, but its message does not say whose they are.
    with report_corrupt_file(weights_path) if weights_path.exists() else nullcontext():
        return load_engine(network_directory, export_directory, threads=threads)
