"""The config of the flow that fits the name scorer."""

from pydantic import Field, PositiveFloat

from .base import BaseConfig
from .sources import NameSource, StringList


class NameScorerConfig(BaseConfig):
    """Paths are relative to `--data`. The row formats are described in docs/name-scorer.md."""

    train: StringList = Field(min_length=1)
    """Files of sentence rows that are used whole."""
    dev: StringList = []
    """Files of sentence rows of which half the calls are used, so that the other half stays held out."""
    dialogues: StringList = []
    """Transcribed dialogues, in any format that `ingest` reads."""
    name_slots: StringList = []
    """The slots of `dialogues` whose values are names."""
    lookup_dev: str
    """A file of lookup rows, of which half the calls are used."""
    lookup_names: str
    """The list from which the names of `lookup_dev` were spoken."""
    distractors: dict[str, NameSource] = {}
    """Name lists from which the simulated lists are padded."""
    detector_weights: dict[str, PositiveFloat] = {}
    """The weight of each kind of simulated list in the loss for names within sentences. The default is 1."""
    matcher_weights: dict[str, PositiveFloat] = {}
    """The same for `NameIndex.match`, where the prior that a listed name was spoken is higher."""
    seed: int = 0
    sphinx_directory: str | None = None
    """A directory with CMU Sphinx's US English model. If it is set, the flow fits the lexicon instead of the scorer."""
