"""Runs several recognisers through one interface, with a transcription cache that lets an interrupted run resume."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from ...data_contracts.dialogues import Hypothesis
from ...data_contracts.errors import RehearError
from . import DEFAULT_ASR_MODELS
from .audio import split_speech_segments

HypothesesByRecogniser = dict[str, tuple[Hypothesis, ...]]


class Recogniser(Protocol):
    def transcribe_segment(self, samples: np.ndarray, n_best: int) -> list[Hypothesis]:
        """Return up to `n_best` hypotheses, best first, for at most 30 seconds of `samples`."""


def parse_recognisers(options: Sequence[str]) -> dict[str, str]:
    """Parse `options` of the form `whisper[=MODEL]` or `wav2vec2[=MODEL]`. The default is both recognisers."""
    models = {}
    for name, _, model in (option.partition("=") for option in options):
        if name not in DEFAULT_ASR_MODELS:
            raise RehearError(f"unknown recogniser '{name}'; expected {' or '.join(DEFAULT_ASR_MODELS)}, or NAME=MODEL")
        models[name] = model or DEFAULT_ASR_MODELS[name]
    return models or DEFAULT_ASR_MODELS


class Transcriber:
    def __init__(self, models: Mapping[str, str], n_best: int, connection: sqlite3.Connection) -> None:
        self._models, self._n_best, self._cache = models, n_best, connection

    def transcribe_audio(self, content_id: str, load_samples: Callable[[], np.ndarray]) -> HypothesesByRecogniser:
        """Return each recogniser's hypotheses. `load_samples` is called only if `content_id` is not in the cache."""
        key = hashlib.sha256(json.dumps([content_id, self._models, self._n_best]).encode()).hexdigest()
        if row := self._cache.execute("SELECT heard FROM turns WHERE key = ?", [key]).fetchone():
            return {name: tuple(Hypothesis(*h[:2]) for h in n_best) for name, n_best in json.loads(row[0]).items()}
        segments = split_speech_segments(load_samples())
        results = {name: self._decode_segments(_load_recogniser(name, m), segments) for name, m in self._models.items()}
        self._cache.execute("INSERT OR REPLACE INTO turns VALUES (?, ?)", [key, json.dumps(results, default=astuple)])
        return results

    def _decode_segments(self, recogniser: Recogniser, segments: Sequence[np.ndarray]) -> tuple[Hypothesis, ...]:
        """Return the N-best list of a single segment, or else one hypothesis that joins the segments' 1-best texts."""
        if len(segments) == 1:
            by_text: dict[str, Hypothesis] = {}
            for hypothesis in recogniser.transcribe_segment(segments[0], self._n_best):
                by_text.setdefault(hypothesis.text, hypothesis)
            return tuple(by_text.values())
        return (Hypothesis(" ".join(recogniser.transcribe_segment(s, 1)[0].text for s in segments).strip()),)


@contextmanager
def open_transcriber(models: Mapping[str, str], n_best: int, cache_path: Path | None) -> Iterator[Transcriber]:
    """Yield a transcriber that caches results in `cache_path`. The caller deletes it when its output is complete."""
    try:
        with closing(sqlite3.connect(cache_path or ":memory:", isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("CREATE TABLE IF NOT EXISTS turns (key TEXT PRIMARY KEY, heard TEXT)")
            yield Transcriber(models, n_best, connection)
    except sqlite3.Error as error:
        raise RehearError(f"{cache_path}: {error}; if the file is corrupt, delete it to restart") from error


@cache
def _load_recogniser(name: str, model: str) -> Recogniser:
    try:
        if name == "whisper":
            from .whisper import Whisper

            return Whisper(model)
        from .wav2vec2 import Wav2Vec2

        return Wav2Vec2(model)
    except (OSError, ValueError) as error:
        raise RehearError(f"{model}: cannot load as {name}: {str(error).strip().splitlines()[0]}") from error
