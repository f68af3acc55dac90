"""Hashes the code that is reachable from a function, using syntax trees and without importing it."""

import ast
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from .hashing import hash_file, hash_value


def compute_code_digest(function: Callable[..., Any]) -> str:
    return hash_value(collect_reachable_code(function))


@cache
def collect_reachable_code(function: Callable[..., Any]) -> dict[str, str]:
    """Return the source of `function`, the top-level statements that it uses, and their transitive imports.

    Only relative imports are followed. Comments, docstrings and formatting are excluded. The result is cached for the
    lifetime of the process, which continues to run the code that it loaded.
    """
    module_name = function.__module__
    file = Path(sys.modules[module_name].__file__ or "")
    defining_module = _Module(file.parents[module_name.count(".")], file)
    statements = _find_used_statements(_parse_module(file), function.__qualname__.partition(".")[0])
    code = {module_name: "\n".join(map(ast.unparse, statements))}
    pending = [module for statement in statements for module in defining_module.iterate_imports(statement)]
    while pending:
        module = pending.pop()
        if module.name not in code:
            code[module.name], imports = _read_module(module)
            pending += imports
    return code


@dataclass(frozen=True)
class _Module:
    root: Path
    file: Path

    @cached_property
    def name(self) -> str:
        return self.file.relative_to(self.root).as_posix().partition("/")[2]

    def iterate_imports(self, tree: ast.AST) -> Iterator[_Module]:
        for node in _walk_statements(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = self.file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for alias in node.names:
                    # In `from .package import name`, `name` is either a submodule or an attribute of `package`.
                    stems = base / alias.name, base
                    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
                    yield _Module(self.root, next(filter(Path.is_file, files)))


@cache
def _read_module(module: _Module) -> tuple[str, list[_Module]]:
    tree = _parse_module(module.file)
    # Fitted parameters are in a file with the name of the module that loads them.
    weights_path = module.file.with_suffix(".npz")
    weights_digest = hash_file(weights_path) if weights_path.is_file() else ""
    return ast.unparse(tree) + weights_digest, list(module.iterate_imports(tree))


def _parse_module(file: Path) -> ast.Module:
    tree = ast.parse(file.read_bytes())
    for node in _walk_statements(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [s for s in node.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    return tree


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and its nested statements. Unlike `ast.walk`, skip expressions, which are most of a tree."""
    yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.excepthandler | ast.match_case):
            yield from _walk_statements(child)


def _find_used_statements(module: ast.Module, function_name: str) -> list[ast.stmt]:
    """Return the top-level statements that bind `function_name` or, transitively, any name that they reference."""
    statements: list[ast.stmt] = []
    for statement in module.body:
        if isinstance(statement, ast.ImportFrom):
            statements += [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
        else:
            statements.append(statement)
        if isinstance(statement, ast.FunctionDef) and statement.name == function_name:
            statement.decorator_list = []  # task decorators do not affect the output
    names, used = {function_name}, list[ast.stmt]()
    while (reachable := [statement for statement in statements if names & _find_bound_names(statement)]) != used:
        used = reachable
        names |= {node.id for statement in used for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return used


def _find_bound_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    imports = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    return imports | {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
