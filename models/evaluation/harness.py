"""Runs one model directory under many pipeline configs, with a decoding cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.model_directory import ModelNames, PipelineConfig
from ..decoding.engine import Engine, GenerationOutput
from ..modeling.tokenization import Tokens
from ..pipeline.loading import PipelineModels
from ..pipeline.name_registry import IndexedNames, NameRegistry
from ..pipeline.pipeline import Pipeline
from ..pipeline.turn_processor import TurnProcessor


class EvaluationHarness:
    """A harness shares one set of weights between configs, and decodes each prompt once per decoding setup."""

    def __init__(self, model_directory: Path) -> None:
        self.config = PipelineConfig.load(model_directory)
        self.names = NameRegistry(IndexedNames(ModelNames.load(model_directory)))
        self.models = PipelineModels.load(model_directory, self.config, threads=None, wrap_engine=CachingEngine)

    def build_pipeline(self, config: PipelineConfig) -> Pipeline:
        return Pipeline(TurnProcessor(config, self.models), self.names)


@dataclass
class CachingEngine:
    engine: Engine
    caches: dict[tuple[SearchConfig, int], dict[Tokens, GenerationOutput]] = field(default_factory=dict)
    scores: dict[tuple[Tokens, ...], list[float]] = field(default_factory=dict)

    def set_seed(self, seed: int) -> None:
        self.engine.set_seed(seed)

    def generate(
        self, prompts: Sequence[Tokens], search: SearchConfig, max_new_tokens: int, end_id: int
    ) -> list[GenerationOutput]:
        # An output that was truncated at one `max_new_tokens` is invalid for a larger value.
        cache = self.caches.setdefault((search, max_new_tokens), {})
        if uncached := [prompt for prompt in dict.fromkeys(prompts) if prompt not in cache]:
            cache.update(zip(uncached, self.engine.generate(uncached, search, max_new_tokens, end_id), strict=True))
        return [cache[prompt] for prompt in prompts]

    def score_outputs(self, prompt: Tokens, outputs: Sequence[Tokens]) -> list[float]:
        if (key := (prompt, *outputs)) not in self.scores:
            self.scores[key] = self.engine.score_outputs(prompt, outputs)
        return self.scores[key]
