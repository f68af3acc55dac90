"""The base class of TOML configs, and functions for nested overrides."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class BaseConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def merge_configs(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge mappings recursively. Any other value in `overrides` replaces the one in `base`."""
    result = dict(base)
    for key, value in overrides.items():
        both_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_configs(base[key], value) if both_mappings else value
    return result


def unflatten_keys(flat_config: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `{"a.b": 1}` to `{"a": {"b": 1}}`."""
    result: dict[str, Any] = {}
    for key, value in flat_config.items():
        for segment in reversed(key.split(".")):
            value = {segment: value}
        result = merge_configs(result, value)
    return result


def flatten_keys(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert `{"a": {"b": 1}}` to `{"a.b": 1}`."""
    result: dict[str, Any] = {}
    for key, value in config.items():
        result |= flatten_keys(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return result
