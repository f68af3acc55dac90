"""File names and configuration of a model directory. See docs/pipeline.md."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .config.decoding import SearchConfig
from .errors import RehearError, check_format_version
from .readers.text_files import decode_json
from .validation import format_validation_error

FORMAT_VERSION = 2
PIPELINE_CONFIG_FILE = "pipeline.json"
NAMES_FILE = "names.json"
MODEL_CARD_FILE = "README.md"
CORRECTOR, TRACKER = "corrector", "tracker"
CTRANSLATE2_DIRECTORY = "int8"
"""The subdirectory of a corrector or tracker that holds its CTranslate2 export."""


class PipelineConfig(BaseModel):
    """This is the schema of `pipeline.json`. A threshold of `None` disables its stage."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    networks: list[str] = []
    """The model subdirectories that are present."""
    recognisers: dict[str, str] = {}
    """Maps each recogniser's name in the logs to its name in the corrector's input, most accurate first."""
    search: SearchConfig = SearchConfig()
    """The corrector's decoding parameters."""
    tracker_beams: int = 1
    """The beam size for per-slot voting on turns where the tracker's confidence is low."""
    names_in_text: float | None = 0.55
    """The minimum probability for replacing a transcript span with a name."""
    correction: float | None = 0.7
    """The minimum probability for applying an edit of the corrector."""
    familiar_correction: float | None = None
    """A lower minimum than `correction`, for a turn that is familiar and has several hypotheses."""
    edit_weights: dict[str, float] | None = None
    """Weights of the logistic regression that gives an edit's probability; `None` selects the default weights."""
    times_in_text: bool = True
    tracking: bool = True
    names_in_slots: float | None = 0.55
    """The minimum probability for replacing a slot value with a name."""
    names_from_system: float | None = 0.8
    """The minimum similarity for replacing a name in the state with one from the system utterance."""
    name_slots: dict[str, list[str]] = {}
    """The entity types that each name slot accepts."""
    time_slots: list[str] = []
    slot_values: dict[str, list[str]] | None = None
    """The normalized values of each slot that has a closed set; `None` if the sets are unknown."""
    implied_values: dict[str, list[str]] = {}
    """The members of `slot_values` that a training turn set although neither speaker said them."""
    times_like: list[str] = ["3:08 pm", "12:04 am"]
    lower_case_values: bool = False
    ordinary_words: list[str] = []
    """Domain stop words: words that occur in user utterances outside names."""
    confidence: list[float] | None = None
    """Weights of a logistic regression fitted on the dev split; `None` if there was no data to fit it on."""

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        path = model_directory / PIPELINE_CONFIG_FILE
        if not path.is_file():
            raise RehearError(f"{model_directory}: not a model directory: {PIPELINE_CONFIG_FILE} is missing")
        try:
            fields = decode_json(path.read_bytes())
            if isinstance(fields, dict):
                if fields.get("format_version") == 1:
                    # Version 2 adds fields that have defaults, and `correction` applies to each edit.
                    if fields.get("correction") is not None:
                        del fields["correction"]
                    fields["format_version"] = FORMAT_VERSION
                check_format_version(path, fields.get("format_version"), FORMAT_VERSION)
            return cls.model_validate(fields)
        except ValidationError as error:
            raise RehearError(f"{path}: {format_validation_error(error)}") from error
        except ValueError as error:
            raise RehearError(f"{path}: not valid JSON: {error}") from error

    def add_recogniser_aliases(self, aliases: Mapping[str, str]) -> Self:
        """Return a copy that also accepts each key of `aliases` whose value is in `recognisers`."""
        added = {alias: name for name in self.recognisers for alias, target in aliases.items() if target == name}
        return self.model_copy(update={"recognisers": added | self.recognisers})

    def save(self, model_directory: Path) -> None:
        (model_directory / PIPELINE_CONFIG_FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


class ModelNames(BaseModel):
    """This is the schema of `names.json`. `listed` and `labels` map an entity type to its names."""

    model_config = ConfigDict(extra="forbid")

    listed: dict[str, list[str]] = {}
    """Names from the user's name lists. Transcripts use these spellings."""
    labels: dict[str, list[str]] = {}
    """Slot values from the training data. States use these spellings."""
    aliases: dict[str, list[str]] = {}
    """Other texts that stand for a name, by name."""

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        try:
            return cls.model_validate_json((model_directory / NAMES_FILE).read_bytes())
        except ValidationError as error:
            raise RehearError(f"{model_directory / NAMES_FILE}: {format_validation_error(error)}") from error

    def add_aliases(self, pairs: Iterable[tuple[str, str]]) -> Self:
        """Return a copy that also has each (name, alias) pair of `pairs`."""
        aliases = dict(self.aliases)
        for name, alias in pairs:
            aliases[name] = list(dict.fromkeys([*aliases.get(name, ()), alias]))
        return self.model_copy(update={"aliases": aliases})

    def save(self, model_directory: Path) -> None:
        (model_directory / NAMES_FILE).write_text(self.model_dump_json(indent=0) + "\n", encoding="utf-8")
