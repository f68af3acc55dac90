"""Loads an experiment from its preset, a config file and `--set` assignments. Each overrides the previous one."""

import tomllib
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..data_contracts.config.base import merge_configs
from ..data_contracts.config.dstc2 import Dstc2Experiment
from ..data_contracts.config.dstc11 import Dstc11Experiment
from ..data_contracts.config.name_scorer import NameScorerConfig
from ..data_contracts.config.repair import RepairExperiment
from ..data_contracts.config.train import DemoRequest, TrainRequest
from ..data_contracts.errors import RehearError
from ..data_contracts.readers.text_files import read_toml
from ..data_contracts.validation import format_validation_error

PRESET_DIRECTORY = Path(__file__).parent / "presets"

_PATH_KEYS = frozenset({"base_model", "predictions", "path", "later_names"})
# These keys hold paths only in the `data` table.
_PATH_LIST_KEYS = frozenset({"train", "dev", "test", "written", "dev_labels"})


def load_experiment(
    flow: str, preset: str, config: Path | None = None, assignments: Sequence[str] = ()
) -> Dstc2Experiment:
    """Load the config of a multi-task correction experiment.

    Args:
        flow: The prefix of the preset files: `dstc2`.
        preset: `quick`, `cpu` or `paper`.
        config: A TOML file that overrides the preset.
        assignments: Further overrides, each as `key=value`.

    Raises:
        RehearError: The file or an assignment is invalid.
    """
    return _load_config(Dstc2Experiment, [f"{flow}.toml", f"{flow}.{preset}.toml"], config, assignments)


def load_dstc11(preset: str, config: Path | None = None, assignments: Sequence[str] = ()) -> Dstc11Experiment:
    return _load_config(Dstc11Experiment, ["dstc11.toml", f"dstc11.{preset}.toml"], config, assignments)


def load_repair_experiment(config: Path | None = None, assignments: Sequence[str] = ()) -> RepairExperiment:
    return _load_config(RepairExperiment, ["repair.toml"], config, assignments)


def load_name_scorer_config(config: Path | None = None, assignments: Sequence[str] = ()) -> NameScorerConfig:
    return _load_config(NameScorerConfig, ["name_scorer.toml"], config, assignments)


def load_demo(config: Path | None = None, assignments: Sequence[str] = ()) -> DemoRequest:
    return _load_config(DemoRequest, [], config, assignments)


def load_request(options: dict[str, Any], assignments: Sequence[str] = ()) -> TrainRequest:
    try:
        return TrainRequest.model_validate(
            reduce(merge_configs, (_resolve_paths(_parse_assignment(a), Path()) for a in assignments), options)
        )
    except ValidationError as error:
        raise RehearError(format_validation_error(error)) from error


def _load_config[T: BaseModel](
    config_type: type[T], presets: list[str], config: Path | None, assignments: Sequence[str]
) -> T:
    """Merge and validate the layers. A config file with `inherit = false` ignores the presets."""
    overrides = read_toml(config) if config else {}
    layers = [read_toml(PRESET_DIRECTORY / name) for name in presets] if overrides.pop("inherit", True) else []
    layers.append(_resolve_paths(overrides, config.parent if config else Path()))
    layers += [_resolve_paths(_parse_assignment(assignment), Path()) for assignment in assignments]
    try:
        return config_type.model_validate(reduce(merge_configs, layers))
    except ValidationError as error:
        origin = " and ".join(filter(None, [str(config or ""), "--set" if assignments else ""]))
        raise RehearError(f"{origin}: {format_validation_error(error)}") from error


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """Parse `key=value`, where the value is a TOML literal or else a string."""
    key, equals, value = assignment.partition("=")
    for literal in (value, f"'''{value.strip()}'''") if equals else ():
        try:
            return tomllib.loads(f"{key} = {literal}")
        except tomllib.TOMLDecodeError:
            continue
    raise RehearError(f"--set {assignment}: expected key=value, such as training.learning_rate=1e-4")


def _resolve_paths(settings: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Make the paths that exist in `directory` absolute. Other paths are later resolved against `--data`."""

    def resolve_value(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_value(item) for item in value]
        if isinstance(value, dict):
            return {key: resolve_value(item) for key, item in value.items()}
        path = directory / Path(value).expanduser() if isinstance(value, str) and value else None
        return str(path.resolve()) if path and path.exists() else value

    def resolve_table(table: dict[str, Any], keys: frozenset[str]) -> dict[str, Any]:
        return {
            key: resolve_value([value] if key in _PATH_LIST_KEYS and isinstance(value, str) else value)
            if key in keys
            else resolve_table(
                value,
                _PATH_KEYS | _PATH_LIST_KEYS
                if key == "data"
                else keys - _PATH_LIST_KEYS
                if key == "dialogues"
                else keys,
            )
            if isinstance(value, dict) and key not in ("published_setup", "search")
            else value
            for key, value in table.items()
        }

    return resolve_table(settings, _PATH_KEYS)
