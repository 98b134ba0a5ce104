"""Runs shipped loops and comprehensions over lists of any length (any_length.py).

A loop takes one pass, for any index. That stands for every pass, because the pass cannot read
what earlier ones have left in local names, and must leave the optimizer's objects as they were.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
from sympy import S

from proofs.provers import code
from proofs.provers.any_length import FUNCTIONS, AnyList, Starred, is_any_index, joined, mapped
from steplaw.numbers.arithmetic import Opaque

_OPTIMIZER_MODULES = ("steplaw.optim", "steplaw.interface")


class _Collector(Opaque):
    """Stands for a local name during a loop. A pass may add one thing to it, and cannot read it."""

    def __init__(self, before: Any, items: AnyList) -> None:
        self._before, self._items = before, items
        self.after: list[Any] = []

    def append(self, item: Any) -> None:
        self.after.append(AnyList(self._items.length, {self._items.index: item}.__getitem__))

    def update(self, pairs: AnyList) -> None:
        self.after.append(_Table(*pairs.at(pairs.index)))

    def __ior__(self, entries: Mapping[str, Any]) -> "_Collector":
        self.after.append(dict(entries) if self._items else {})
        return self

    def result(self, is_complete: bool) -> Any:
        if not self.after:
            return self._before
        if self._before or len(self.after) > 1 or not is_complete:
            raise TypeError("a loop collects in a way that the proof cannot follow")
        return self.after[0]


class _Table(Opaque):
    """A dictionary with an entry for any index, which is its key."""

    def __init__(self, key: Any, value: Any) -> None:
        if not is_any_index(S(key)):
            raise TypeError(f"passes of a loop may share the key {S(key)}")
        self._entries = {S(key): value}

    def __getitem__(self, key: Any) -> Any:
        return self._entries[S(key)]


class Loop:
    current: "Loop | None" = None  # that over a list of any length

    def __init__(self, items: Any, names: Mapping[str, Any]) -> None:
        self.items, self._names = items, dict(names)
        self.is_complete = False

    def lent(self, name: str) -> Any:
        value = self._names.get(name)
        return _Collector(value, self.items) if isinstance(self.items, AnyList) else value

    def returned(self, value: Any) -> Any:
        is_own = isinstance(self.items, AnyList) and isinstance(value, _Collector)
        return value.result(self.is_complete) if is_own else value

    def __iter__(self) -> Iterator[Any]:
        return self._any_pass() if isinstance(self.items, AnyList) else iter(self.items)

    def _any_pass(self) -> Iterator[Any]:
        """If the first pass changes an object, a second shows that no later one does."""
        with mock.patch.object(Loop, "current", self):
            for _ in range(2):
                before = _picture(self._names, set())
                yield self.items.at(self.items.index)
                if _picture(self._names, set()) == before:
                    self.is_complete = True
                    return
        raise TypeError("each pass of a loop leaves something for the next")


def _picture(x: Any, seen: set[int]) -> object:
    if isinstance(x, np.ndarray):
        return x.tobytes()
    if isinstance(x, int | float | str):
        return repr(x)
    if isinstance(x, dict):
        return [_picture(each, seen) for each in x.items()]
    if isinstance(x, list | tuple | set):
        return [_picture(each, seen) for each in x]
    if type(x).__module__.startswith(_OPTIMIZER_MODULES) and id(x) not in seen:
        seen.add(id(x))
        return _picture(vars(x), seen)
    return id(x)


def _comprehended(items: Any, comprehension: Callable[[Any], Any]) -> Any:
    def of_one(item: Any) -> Any:
        (result,) = comprehension([item])
        return result

    return mapped(items, of_one) if isinstance(items, AnyList) else comprehension(items)


def _starred(items: Any) -> Any:
    return [Starred(items)] if isinstance(items, AnyList) else items


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _changed_names(body: list[ast.stmt]) -> Iterator[str]:
    for node in (each for statement in body for each in ast.walk(statement)):
        match node:
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name(name), "append" | "update"):
                yield name


class _Rewriter(ast.NodeTransformer):
    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        self.generic_visit(node)
        items, node.generators[0].iter = node.generators[0].iter, _expression("_items")
        return _expression(
            f"_comprehended({ast.unparse(items)}, lambda _items: {ast.unparse(node)})"
        )

    visit_GeneratorExp = visit_ListComp

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _expression(f"_starred({ast.unparse(node.value)})")
        return node

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        is_read = isinstance(node.ctx, ast.Load)
        return _expression(f"_joined({ast.unparse(node)})") if is_read else node

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        names, loop = sorted(set(_changed_names(node.body))), f"_loop_{node.lineno}"
        self.generic_visit(node)
        before = [f"{loop} = _Loop({ast.unparse(node.iter)}, locals())"]
        before += [f"{name} = {loop}.lent({name!r})" for name in names]
        after = [f"{name} = {loop}.returned({name})" for name in names]
        node.iter = _expression(loop)
        return [*ast.parse("\n".join(before)).body, node, *ast.parse("\n".join(after)).body]


@contextmanager
def on_any_length(*functions: Any, **more: Any) -> Iterator[None]:
    """Meanwhile, these functions take lists of any length. `more` replaces their globals."""
    helpers = {"_comprehended": _comprehended, "_starred": _starred, "_joined": joined}
    names = {**FUNCTIONS, **helpers, "_Loop": Loop, **more}
    with ExitStack() as stack:
        for function in functions:
            stack.enter_context(mock.patch.dict(function.__globals__, names))
            rewritten = _Rewriter().visit(code.definition_of(function))
            stack.enter_context(code.running(function, rewritten))
        yield
