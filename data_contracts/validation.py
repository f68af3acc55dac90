"""Single-line formatting of pydantic validation errors."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

_UNKNOWN_KEY_ERROR_TYPES = {"extra_forbidden", "unexpected_keyword_argument"}


def format_validation_error(error: ValidationError, max_errors: int = 8) -> str:
    return format_error_details(error.errors(include_url=False), max_errors)


def format_error_details(details: Iterable[Mapping[str, Any]], max_errors: int = 8) -> str:
    """Format up to `max_errors` errors as `location: reason`, such as `turns.3.user: Field required`."""
    messages = []
    for detail in details:
        is_unknown_key = detail["type"] in _UNKNOWN_KEY_ERROR_TYPES
        reason = "unknown key" if is_unknown_key else detail["msg"].removeprefix("Value error, ")
        location = ".".join(map(str, detail["loc"]))
        messages.append(f"{location}: {reason}" if location else reason)
    overflow = [f"and {len(messages) - max_errors} more"] if len(messages) > max_errors else []
    return "; ".join(messages[:max_errors] + overflow)
