"""Defines the generation engine protocol and the token-budget batching that all engines share."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.config.training import Precision
from ...data_contracts.errors import RehearError
from ..modeling.tokenization import Tokens
from ..progress import create_progress_bar

CPU_BATCH_TOKENS = 6144


class GenerationRequest(NamedTuple):
    prompt: Tokens
    max_new_tokens: int
    """The maximum output length, including the EOS token."""


class GenerationOutput(NamedTuple):
    tokens: Tokens
    log_prob: float
    alternatives: tuple[tuple[Tokens, float], ...] = ()
    """The remaining beam hypotheses with their log-probabilities."""


class Engine(Protocol):
    """An engine may override `CPU_BATCH_TOKENS` with an attribute `batch_tokens`."""

    def set_seed(self, seed: int) -> None:
        """Reseed the random number generator that sampling uses."""

    def generate(
        self, prompts: Sequence[Tokens], search: SearchConfig, max_new_tokens: int, end_id: int
    ) -> list[GenerationOutput]:
        """Generate up to `max_new_tokens` tokens per prompt. An output includes `end_id` if it was generated."""

    def score_outputs(self, prompt: Tokens, outputs: Sequence[Tokens]) -> list[float]:
        """Return the log-probability of each of `outputs` as a prefix. `prompt` must have no token type offsets."""


def load_engine(
    model_directory: Path,
    export_directory: Path | None = None,
    precision: Precision = "float32",
    threads: int | None = None,
) -> Engine:
    """Load CTranslate2, which needs no torch, if `export_directory` contains an export; otherwise load transformers."""
    if export_directory and (export_directory / "model.bin").exists():
        from .ctranslate2_engine import CTranslate2Engine

        return CTranslate2Engine(export_directory, threads)
    if not find_spec("transformers"):
        raise RehearError(
            f"{model_directory}: no CTranslate2 export; this model needs the full rehear distribution, "
            "because rehear-runtime does not include transformers"
        )
    from .transformers_engine import TransformersEngine

    return TransformersEngine(model_directory, precision, threads)


def decode_requests(
    engine: Engine, requests: Sequence[GenerationRequest], search: SearchConfig, end_id: int
) -> list[GenerationOutput | None]:
    """Return each request's output without `end_id`, or None if `end_id` is not generated within `max_new_tokens`."""
    # Deduplicate identical requests, except in sampling, where each needs an independent sample.
    is_sampling = search.method == "top-k"
    jobs = [(request, index if is_sampling else 0) for index, request in enumerate(requests)]
    pending = sorted(set(jobs), key=lambda job: (len(job[0].prompt), job))
    beam_size = search.width if search.method == "beam" else 1
    batch_tokens = getattr(engine, "batch_tokens", CPU_BATCH_TOKENS)
    if is_sampling:
        engine.set_seed(search.seed)

    outputs: dict[tuple[GenerationRequest, int], GenerationOutput | None] = {}
    with create_progress_bar(f"decoding ({search.method})", len(pending), "turns") as progress_bar:
        while pending:
            # Decode the longest prompts first, so that an out-of-memory error occurs in the first batch.
            max_length = len(pending[-1][0].prompt)
            batch = [pending.pop() for _ in range(min(len(pending), max(1, batch_tokens // (max_length * beam_size))))]
            max_new_tokens = max(request.max_new_tokens for request, _ in batch)
            batch_outputs = engine.generate([request.prompt for request, _ in batch], search, max_new_tokens, end_id)
            for job, (tokens, log_prob, alternatives) in zip(batch, batch_outputs, strict=True):
                finished = [
                    (hypothesis[: hypothesis.index(end_id)], score)
                    for hypothesis, score in ((tokens, log_prob), *alternatives)
                    if end_id in hypothesis[: job[0].max_new_tokens]
                ]
                outputs[job] = GenerationOutput(*finished[0], tuple(finished[1:])) if finished else None
            progress_bar.update(len(batch))
    return [outputs[job] for job in jobs]
