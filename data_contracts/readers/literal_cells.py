"""Table cells that hold a list or a mapping: JSON, or the Python or NumPy `repr` that pandas writes to CSV."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from ..errors import RehearError
from .text_files import decode_json

EMPTY_TEXT_CELL = '""'
"""The cell for silence or for no acts, where a blank cell would mean that the turn is unannotated."""
NULL_STATE_CELL = "null"
MAX_REPR_CHARACTERS = 1_000_000
# An annotation such as `[noise]` or `{laugh}` does not match.
_LITERAL_START = re.compile(r"""\s*(?:array\(\[|[\[{]\s*[\]}]\s*$|[\[{(][\[{(\s]*(?:['"]|np\.\w+\(|array\())""")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.]+|\S""", re.DOTALL)
_NUMPY_CONSTRUCTOR = re.compile(r"array|list|np\.(?:array|str_|float\d+|int\d+)")


def is_literal_cell(cell: str) -> bool:
    return bool(_LITERAL_START.match(cell))


def parse_literal_cell(cell: Any, location: str) -> Any:
    """Return the value of `cell` if it is a string that starts like a literal, and otherwise `cell` itself."""
    if not isinstance(cell, str) or not is_literal_cell(cell):
        return cell
    with suppress(ValueError):
        return decode_json(cell)
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        if len(cell) <= MAX_REPR_CHARACTERS:
            return _evaluate_node(ast.parse(_insert_commas(cell), mode="eval").body)
    raise RehearError(
        f"{location}: the cell {cell.strip()[:80]!r} is not a complete list or mapping; write it as JSON, "
        'such as ["first", "second"]'
    )


def _insert_commas(source: str) -> str:
    """Separate the items of a NumPy `repr`. Python would concatenate its adjacent strings into one."""
    tokens: list[str] = []
    for token in _TOKEN.findall(source):
        if tokens and tokens[-1][-1] in "'\")]}" and token[0] not in ",:)]}":
            tokens.append(",")
        tokens.append(token)
    return "".join(tokens)


def _evaluate_node(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id="nan"):
            return None
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_evaluate_node, items))
        case ast.Dict(keys=keys, values=values):
            return {str(_evaluate_node(key)): _evaluate_node(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=function, args=[argument]) if _NUMPY_CONSTRUCTOR.fullmatch(ast.unparse(function)):
            return _evaluate_node(argument)
    raise ValueError("not a literal")
