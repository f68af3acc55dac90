"""Type-checked access to the objects of a JSON response, which keeps references so that they can be edited."""

import re
from contextlib import suppress
from functools import cached_property
from math import isfinite
from typing import Any, NoReturn

_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Node:
    """A node wraps one JSON object. Its getters return the first of `names` that is present and not null.

    `names` are lower case without underscores, because a vendor's REST API and SDKs differ in those: `NBest` and
    `nBest`, `speakerTag` and `speaker_tag`. A value of the wrong type raises `ValueError` with its path.
    """

    def __init__(self, record: dict[Any, Any], path: str = "") -> None:
        self.record, self.path = record, path

    @cached_property
    def keys(self) -> dict[str, Any]:
        """The mapping from each normalized key to the key in `record`."""
        return {str(key).lower().replace("_", ""): key for key in self.record}

    def find_key(self, *names: str) -> Any:
        keys = (self.keys[name] for name in names if name in self.keys)
        return next((key for key in keys if self.record[key] is not None), None)

    def get_value(self, *names: str) -> Any:
        key = self.find_key(*names)
        return None if key is None else self.record[key]

    def get_text(self, *names: str) -> str | None:
        value = self.get_value(*names)
        if value is None or (isinstance(value, str) and not _SURROGATE.search(value)):
            return value
        return self.reject_value(names, "a string of valid Unicode" if isinstance(value, str) else "a string")

    def require_text(self, *names: str) -> str:
        text = self.get_text(*names)
        return self.reject_value(names, "a string") if text is None else text

    def get_label(self, *names: str) -> str | None:
        """Return a string or an integer, such as a speaker id, as a string."""
        value = self.get_value(*names)
        if value is not None and not isinstance(value, str | int):
            self.reject_value(names, "a string or an integer")
        return None if value in (None, "") else str(value)

    def get_number(self, *names: str) -> float | None:
        """Return a finite number. AWS writes numbers as strings."""
        if (value := self.get_value(*names)) is None:
            return None
        with suppress(TypeError, ValueError, OverflowError):
            if isfinite(number := float(value)):
                return number
        return self.reject_value(names, "a number")

    def get_confidence(self, *names: str) -> float | None:
        confidence = self.get_number(*names)
        # Decoders' float32 posteriors can exceed 1 by a rounding error.
        if confidence is not None and not 0 <= confidence <= 1.01:
            self.reject_value(names, "a confidence from 0 to 1")
        return confidence and min(confidence, 1.0)

    def get_child(self, *names: str) -> Node:
        """Return a nested object, or an empty node if there is none."""
        value = self.get_value(*names)
        if value is not None and not isinstance(value, dict):
            self.reject_value(names, "an object")
        return Node(value or {}, f"{self.path}{self.find_key(*names) or names[0]}.")

    def list_children(self, *names: str) -> list[Node]:
        if (items := self.get_value(*names)) is None:
            return []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self.reject_value(names, "a list of objects")
        path = f"{self.path}{self.find_key(*names)}"
        return [Node(item, f"{path}.{index}.") for index, item in enumerate(items)]

    def has_list(self, *names: str) -> bool:
        return isinstance(self.get_value(*names), list)

    def reject_value(self, names: tuple[str, ...], expected: str) -> NoReturn:
        key = self.find_key(*names) or names[0]
        raise ValueError(f"{self.path}{key}: expected {expected}, got {self.get_value(*names)!r:.40}")
