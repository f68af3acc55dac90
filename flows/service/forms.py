"""Adapts a flow to the UI's parameter form: strips pasted whitespace, and makes errors name form fields."""

import inspect
import re
from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Any

from prefect import Flow, flow
from prefect.task_runners import TaskRunner

from ...data_contracts.errors import error_message_formatter

# An option, and its value if that is an assignment or an encoding.
_OPTION = re.compile(
    r"(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?![\w/\\-]|\.\w)"
    r"(?: (?P<value>'[^']+=[^']+'|\S+=[^\s,;:]*|cp\d+))?"
)
# Any other option has the name of its field, with hyphens for underscores.
_FIELDS_BY_OPTION = {"column": "columns", "set": "settings"}


def define_form_flow[**P, R](
    name: str, task_runner: TaskRunner[Any] | None = None
) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Return a flow decorator. `name` is that of the CLI's flow, so that the UI groups the runs of both."""

    def decorate_function(function: Callable[P, R]) -> Flow[P, R]:
        format_message = partial(replace_options_with_fields, field_names=inspect.signature(function).parameters)

        @wraps(function)
        def run_form(*args: P.args, **kwargs: P.kwargs) -> R:
            with error_message_formatter.set(format_message):
                return function(*map(_strip_value, args), **{k: _strip_value(v) for k, v in kwargs.items()})

        return flow(name=name, persist_result=False, task_runner=task_runner)(run_form)

    return decorate_function


def replace_options_with_fields(message: str, field_names: Collection[str]) -> str:
    def replace_option(match: re.Match[str]) -> str:
        field_name = _FIELDS_BY_OPTION.get(match["name"], match["name"].replace("-", "_"))
        if field_name not in field_names:
            return match[0]
        return f"{match['value']} in the field '{field_name}'" if match["value"] else f"the field '{field_name}'"

    return _OPTION.sub(replace_option, message)


def _strip_value(value: Any) -> Any:
    """Strip a string. In a list, also drop the empty items, which the form's Add button creates."""
    if isinstance(value, list):
        return [item for item in map(_strip_value, value) if item != ""]
    return value.strip() if isinstance(value, str) else value
