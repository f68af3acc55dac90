"""The exception types for user-facing errors."""

from collections.abc import Callable
from contextvars import ContextVar

error_message_formatter: ContextVar[Callable[[str], str]] = ContextVar("error_message_formatter", default=str)
"""Rewrites the message of each new error. Messages name CLI options, which the UI replaces with its form fields."""


class RehearError(Exception):
    """Raised for invalid input or configuration. The CLI prints its message without a traceback."""

    def __init__(self, message: str = "") -> None:
        super().__init__(error_message_formatter.get()(message))


class SizeLimitError(RehearError):
    """Raised for input that exceeds a size limit. The HTTP API maps it to status 413."""


def check_format_version(location: object, actual: object, expected: int) -> None:
    if actual != expected:
        raise RehearError(f"{location}: unsupported format version {actual}, expected {expected}; upgrade rehear")
