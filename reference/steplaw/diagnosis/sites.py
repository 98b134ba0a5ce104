"""A copy of a rule's step in which any expression can be given another value.

Each expression is wrapped once in a call. An edit is then a line of text, which is evaluated in
place of it, so that thousands can be tried without compiling the step again.
"""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import TypeAlias

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.options import Options
from steplaw.rules.rule import Rule
from steplaw.rules.step import State, Step, Stepped

# The arithmetic's compound operations, written out so that each part can be edited.
_WRITTEN_OUT = {
    "multiply_add": "({0}) * ({1}) + ({2})",
    "add_products": "({0}) * ({1}) + ({2}) * ({3})",
    "lerp": "(ar.one - ({2})) * ({0}) + ({2}) * ({1})",
}


@dataclass(frozen=True, eq=False)
class Site:
    node: ast.expr
    statement: ast.stmt
    function: str
    text: str
    is_factor: bool  # of a product or a quotient


# Beside the function's own variables, an edit may use `it`, the value that it replaces; `t`; each
# option by its name, which is 0 if it is off; `given_p`, `given_g`, and `old_` with a state's name.
Edits: TypeAlias = Mapping[Site, str]
Watcher: TypeAlias = Callable[[Site, object, Mapping[str, object]], None]


class EditableStep:
    def __init__(self, rule: Rule) -> None:
        self._rule, self._original = rule, inspect.unwrap(rule.step)
        self.sites: list[Site] = []
        self._copies: dict[FunctionType, FunctionType] = {}
        self._edits: Edits = {}
        self._watcher: Watcher | None = None
        self._names: dict[str, object] = {}
        step = self._copied(self._original)
        assert callable(step)
        self._step: Step = step

    def edited(self, edits: Edits, watcher: Watcher | None = None) -> Step:
        """`watcher` is told each value, with the variables that an edit could use in its place."""
        options = [option.name for option in self._rule.options if not option.is_flag]
        kept = [name for name in self._rule.state if name not in self._rule.counters]

        def step(
            ar: Arithmetic[N], o: Options, p: N, g: N, state: State[N], t: int, *second: N
        ) -> Stepped[N]:
            names = {name: getattr(o, name) for name in options}
            names |= {f"old_{name}": state.get(name) for name in kept}
            self._names = {name: ar.zero if x is None else x for name, x in names.items()}
            self._names |= {"given_p": p, "given_g": g, "t": t, "ar": ar}
            self._edits, self._watcher = edits, watcher
            return self._step(ar, o, p, g, state, t, *second)

        return step

    def replacing(self, text: str, by: str) -> Edits:
        """Wherever the step has this very expression."""
        edits = {site: by for site in self.sites if site.text == text}
        if not edits:
            raise LookupError(f"the step of {self._rule.name} has no {text}")
        return edits

    def _at(self, site: Site, value: object) -> object:
        if site not in self._edits and self._watcher is None:
            return value
        frame = sys._getframe(1)
        names = {**self._names, **frame.f_locals, "it": value}
        if self._watcher:
            self._watcher(site, value, names)
        if site in self._edits:
            return eval(_compiled(self._edits[site]), frame.f_globals, names)
        return value

    def _copied(self, value: object) -> object:
        """A function beside the rule's own, or a module of such functions. All else stays."""
        if isinstance(value, ModuleType) and self._is_beside_step(getattr(value, "__file__", None)):
            members = vars(value).items()
            return SimpleNamespace(
                **{n: x if isinstance(x, ModuleType) else self._copied(x) for n, x in members}
            )
        if not isinstance(value, FunctionType) or not self._is_beside_step(
            value.__code__.co_filename
        ):
            return value
        if value not in self._copies:
            self._copies[value] = value
            if definition := _definition(value):
                self._instrument(value, definition)
        return self._copies[value]

    def _instrument(self, function: FunctionType, definition: ast.FunctionDef) -> None:
        used = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        wrapped = _Wrapping(self.sites, definition.name).visit(definition)
        module = compile(ast.unparse(ast.fix_missing_locations(wrapped)), "<edited>", "exec")
        code = next(each for each in module.co_consts if isinstance(each, CodeType))
        scope = {**function.__globals__, "_at": self._at, "_sites": self.sites}
        copy = self._copies[function] = FunctionType(code, scope, None, function.__defaults__)
        copy.__kwdefaults__ = function.__kwdefaults__
        scope |= {name: self._copied(scope[name]) for name in sorted(used) if name in scope}

    def _is_beside_step(self, file: str | None) -> bool:
        own = getattr(getattr(self._original, "__code__", None), "co_filename", None)
        return bool(file and own and Path(file).parent == Path(own).parent)


@cache
def editable(rule: Rule) -> EditableStep:
    return EditableStep(rule)


@cache
def _compiled(text: str) -> CodeType:
    return compile(text, "<edit>", "eval")


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _definition(function: FunctionType) -> ast.FunctionDef | None:
    try:
        [tree] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError, ValueError):  # as for a lambda, or in an interactive session
        return None
    if not isinstance(tree, ast.FunctionDef) or function.__closure__:
        return None
    written_out: ast.FunctionDef = _WritingOut().visit(tree)
    return written_out


class _WritingOut(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        # What a rule promises of its sizes need not hold once it is edited.
        node.keywords = [each for each in node.keywords if each.arg != "at_most"]
        form = _WRITTEN_OUT.get(getattr(node.func, "attr", ""))
        if form is None or node.keywords:
            return node
        return self.visit(expression(form.format(*map(ast.unparse, node.args))))  # type: ignore[no-any-return]

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BinOp(one, ast.Sub(), ast.BinOp(also_one, ast.Sub(), x)):
                if ast.unparse(one) == ast.unparse(also_one) == "ar.one":
                    return x
            case ast.BinOp(ast.BinOp(ast.UnaryOp(ast.USub(), x), ast.Mult(), y), ast.Add(), rest):
                return ast.BinOp(rest, ast.Sub(), ast.BinOp(x, ast.Mult(), y))
        return node


class _Wrapping(ast.NodeTransformer):
    """Gives a new tree, so that each site keeps its own node as it was written."""

    def __init__(self, sites: list[Site], function: str) -> None:
        self._function = function
        self._sites, self._statement = sites, ast.stmt()
        self._factors: set[ast.AST] = set()

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.arguments | ast.pattern | ast.JoinedStr):
            return node
        if isinstance(node, ast.stmt):
            self._statement = node
        statement = self._statement
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
            self._factors |= {node.left, node.right}
        copy = type(node)(**dict(self._fields(node)))
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if (
            not isinstance(node, ast.expr)
            or isinstance(node, ast.Starred | ast.Slice)
            or not is_read
        ):
            return copy
        assert isinstance(copy, ast.expr)
        self._sites.append(
            Site(node, statement, self._function, ast.unparse(node), node in self._factors)
        )
        return ast.Call(
            expression("_at"), [expression(f"_sites[{len(self._sites) - 1}]"), copy], []
        )

    def _fields(self, node: ast.AST) -> Iterator[tuple[str, object]]:
        for name, value in ast.iter_fields(node):
            is_no_number = name in ("func", "slice", "keys", "returns", "annotation")
            if is_no_number or isinstance(node, ast.Attribute | ast.Subscript):
                yield name, value
            elif isinstance(value, list):
                yield name, [self.visit(x) if isinstance(x, ast.AST) else x for x in value]
            else:
                yield name, self.visit(value) if isinstance(value, ast.AST) else value
