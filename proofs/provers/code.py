"""Reads and replaces the loaded code of a function. No file is written."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from types import CodeType
from typing import Any

_replacements: list[tuple[Any, ast.FunctionDef]] = []


def definition_of(function: Any) -> Any:
    """A copy of what it runs now, which may be a mutant."""
    for replaced, definition in reversed(_replacements):
        if replaced is function:
            return deepcopy(definition)
    return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]


@contextmanager
def running(function: Any, definition: ast.FunctionDef) -> Iterator[None]:
    original = function.__code__
    function.__code__ = _compiled(definition, original.co_filename)
    _replacements.append((function, definition))
    try:
        yield
    finally:
        function.__code__ = original
        _replacements.pop()


def _compiled(definition: ast.FunctionDef, file: str) -> CodeType:
    """Within a class, which `super()` needs."""
    module: Any = ast.parse("class Holder: pass")
    module.body[0].body = [definition]
    code: CodeType = compile(ast.fix_missing_locations(module), file, "exec")
    for name in ("Holder", definition.name):
        (code,) = (x for x in code.co_consts if isinstance(x, CodeType) and x.co_name == name)
    return code
