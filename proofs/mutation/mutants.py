"""Functions with one edit. It is made to the loaded code of this process: no file is written."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias
from unittest import mock

import spec
from proofs.mutation.edits import edits
from proofs.provers import code
from steplaw import bound, rules
from steplaw.rules import step, uses

Line: TypeAlias = tuple[str, int]  # a module, and where one of its statements begins


def _modules_in(package: ModuleType) -> list[str]:
    return [each.name for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]


BOUND = _modules_in(bound)
MODULES = [*_modules_in(rules), *_modules_in(spec), *BOUND]


@dataclass(frozen=True, eq=False)
class Function:
    module: ModuleType
    loaded: Any
    definition: ast.FunctionDef
    memories: list[dict[Any, Any]]  # of the decorators around it

    @property
    def name(self) -> str:
        return f"{self.module.__name__}.{self.loaded.__qualname__}"

    @contextmanager
    def running(self, definition: ast.FunctionDef) -> Iterator[None]:
        try:
            with code.running(self.loaded, definition):
                _forget(self.module.__name__)
                yield
        finally:
            _forget(self.module.__name__)


def _forget(module: str) -> None:
    """The modules of the bound remember each other's results."""
    for name in BOUND if module in BOUND else [module]:
        for value in vars(import_module(name)).values():
            if hasattr(value, "cache_clear") and value.__module__ == name:
                value.cache_clear()
        for each in functions(name):
            for memory in each.memories:
                memory.clear()


@dataclass(frozen=True, eq=False)
class Mutant:
    function: Function
    node: Any
    wrong: ast.AST
    line: Line

    @property
    def change(self) -> str:
        return " ".join(f"{ast.unparse(self.node)} -> {ast.unparse(self.wrong)}".split())

    def __str__(self) -> str:
        return f"{self.function.name}, {self.node.lineno}:{self.node.col_offset}: {self.change}"

    def applied(self) -> Any:
        changed = deepcopy(self.function.definition, {id(self.node): self.wrong})
        return self.function.running(changed)


@cache
def functions(name: str) -> list[Function]:
    module = import_module(name)

    def within(scope: Any, body: Sequence[ast.stmt]) -> Iterator[Function]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from within(vars(scope)[node.name], node.body)
            elif isinstance(node, ast.FunctionDef) and _computes(name, node):
                yield _undecorated(module, vars(scope)[node.name], node)

    return list(within(module, ast.parse(inspect.getsource(module)).body))


def _undecorated(module: ModuleType, value: Any, definition: ast.FunctionDef) -> Function:
    value, memories = getattr(value, "fget", value), []
    if not inspect.isfunction(value):
        value = value.__wrapped__
    while value.__code__.co_name != definition.name:
        held = [cell.cell_contents for cell in value.__closure__]
        memories += [each for each in held if isinstance(each, dict)]
        (value,) = filter(inspect.isfunction, held)
    return Function(module, value, definition, memories)


def _computes(module: str, definition: ast.FunctionDef) -> bool:
    """The other functions only declare or inspect a rule, or are a decorator."""
    parameters = list(map(ast.unparse, definition.args.args))
    if module.startswith(rules.__name__):
        return module not in (step.__name__, uses.__name__) and any(
            each.endswith(("[N]", "o: Options")) for each in parameters
        )
    return "operation: Operation" not in parameters


def mutants(name: str) -> Iterator[Mutant]:
    for function in functions(name):
        # A walk meets outer statements first, so the innermost one has the last word.
        statements = (x for x in ast.walk(function.definition) if isinstance(x, ast.stmt))
        lines = {node: each.lineno for each in statements for node in ast.walk(each)}
        for node, text in edits(function.definition, vars(function.module)):
            (parsed,) = ast.parse(text).body
            wrong = parsed if isinstance(node, ast.stmt) else parsed.value  # type: ignore[attr-defined]
            yield Mutant(function, node, wrong, (name, lines[node]))


class _Probing(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        return [*ast.parse(f"_reached((__name__, {node.lineno}))").body, node]


@contextmanager
def lines_reached(modules: Sequence[str]) -> Iterator[set[Line]]:
    """Each statement reports that it runs. To trace all of SymPy would take thrice as long."""
    reached: set[Line] = set()
    with ExitStack() as stack:
        for name in modules:
            report = mock.patch.object(import_module(name), "_reached", reached.add, create=True)
            stack.enter_context(report)
            for function in functions(name):
                stack.enter_context(function.running(_probed(function)))
        yield reached


@cache
def _probed(function: Function) -> Any:
    return _Probing().generic_visit(deepcopy(function.definition))
