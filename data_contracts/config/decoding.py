"""Decoding parameters, and the values that are compared on the dev split."""

from dataclasses import dataclass
from typing import Literal

from .fields import config_field

DecodingMethod = Literal["greedy", "beam", "top-k"]
EngineName = Literal["auto", "transformers"]
InputTextSource = Literal["1-best", "oracle", "transcript", "no-apostrophes"]


@dataclass(frozen=True)
class SearchConfig:
    """Defines one decoding run. `width` is the beam size, or k for top-k sampling."""

    method: DecodingMethod = "greedy"
    width: int = 1
    seed: int = 0
    consensus: bool = False
    """Whether to return all beam hypotheses, for the corrector's minimum Bayes risk selection."""


@dataclass(frozen=True)
class DecodingConfig:
    methods: tuple[DecodingMethod, ...] = config_field(
        ("greedy", "beam", "top-k"), "Decoding methods to compare on the dev split.", min_length=1
    )
    beams: int = config_field(3, "Beam size.", ge=2)
    top_k: int = config_field(5, "Number of candidate tokens in top-k sampling.", ge=1)
    engine: EngineName = config_field("auto", "'auto' uses int8 CTranslate2 on a CPU if it supports the model.")
    lm_weights: tuple[float, ...] = config_field(
        (0, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10), "Rescoring weights to compare on dev.", min_length=1
    )

    def make_search_config(self, method: DecodingMethod, seed: int) -> SearchConfig:
        """Set only the fields that `method` uses, so that changing `beams` keeps greedy decoding cached."""
        if method == "top-k":
            return SearchConfig(method, self.top_k, seed)
        return SearchConfig(method, self.beams if method == "beam" else 1)
