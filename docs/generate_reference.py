"""Prints docs/reference.md, from the docstrings of the public Python API and the commands. See `make reference`."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from typer import Context
from typer.cli import get_docs_for_click
from typer.main import get_command

from rehear import models
from rehear.flows.cli import app
from rehear.flows.dstc2 import dstc2
from rehear.flows.dstc11 import dstc11
from rehear.flows.experiments import load_dstc11, load_experiment

_HEADER = "# Reference\n\n`make reference` generates this page from the docstrings. Edit those, not this file."


def format_signature(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def format_docstring(member: Any) -> str:
    """Convert the sections of a Google-style docstring to Markdown lists."""
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(member.__doc__ or ""))
    text = re.sub(r"(?m)^ {4}(\w+): ", r"- `\1`: ", text)
    return re.sub(r"(?m)^ {4}", "", re.sub(r"(?m)^([A-Z]\w+):$", r"**\1**\n", text))


def describe_member(name: str, member: Any) -> Iterator[str]:
    """Yield the sections of a function or a class. A public method is one that documents `Args` or `Returns`."""
    if not inspect.isclass(member):
        yield f"### `{format_signature(name, member)}`\n\n{format_docstring(member)}"
        return
    if is_dataclass(member) or hasattr(member, "_fields"):
        names = [field.name for field in fields(member)] if is_dataclass(member) else member._fields
        title = f"{name}({', '.join(names)})"
    else:
        title = format_signature(name, member) if "Args:" in (member.__doc__ or "") else name
    yield f"### `{title}`\n\n{format_docstring(member)}"
    for attribute in vars(member):
        value = getattr(member, attribute, None)
        if isinstance(value, property) and value.__doc__:
            yield f"#### `{name}.{attribute}`\n\n{format_docstring(value)}"
        elif inspect.isroutine(value) and attribute[0] != "_" and re.search("Args:|Returns:", value.__doc__ or ""):
            yield f"#### `{format_signature(f'{name}.{attribute}', value)}`\n\n{format_docstring(value)}"


def generate_reference() -> str:
    sections = [_HEADER, "## `rehear.models`"]
    for name in models.__all__:
        sections += describe_member(name, getattr(models, name))
    sections.append("## `rehear.flows`")
    for function in (dstc2.fn, dstc11.fn, load_experiment, load_dstc11):
        sections += describe_member(
            f"{function.__module__.removeprefix('rehear.flows.')}.{function.__name__}", function
        )
    command = get_command(app)
    sections.append(get_docs_for_click(obj=command, ctx=Context(command), indent=1, name="rehear").strip())
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(generate_reference())
