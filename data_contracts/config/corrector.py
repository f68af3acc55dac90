"""The corrector's input and output format."""

from dataclasses import dataclass

from .fields import config_field


@dataclass(frozen=True)
class CorrectorConfig:
    recognisers: tuple[str, ...] = config_field((), "Input recognisers, most accurate first; empty selects all.")
    hypotheses: int = config_field(1, "Number of input hypotheses per recogniser.", ge=1)
    context: bool = config_field(False, "Add the system utterance and the previous user turn to the input.")
    acts: bool = config_field(False, "Generate the turn's dialogue acts after its transcript.")
    merged: bool = config_field(False, "Serialize the input hypotheses as one confusion network.")
    thinned: float = config_field(0.0, "Probability of hypothesis dropout per training turn.", ge=0, le=1)
    single_source: float = config_field(0.1, "Probability that a training turn has a single 1-best.", ge=0, le=1)
