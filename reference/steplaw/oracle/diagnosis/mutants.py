"""Ways to be wrong that nobody has listed: the rule's own code, with one edit."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

_OTHER_OPERATOR: dict[type[ast.operator], ast.operator] = {
    ast.Add: ast.Sub(),
    ast.Sub: ast.Add(),
    ast.Mult: ast.Div(),
    ast.Div: ast.Mult(),
}
# The arithmetic's compound operations, written out so that each part can be edited.
_WRITTEN_OUT = {
    "multiply_add": "({0}) * ({1}) + ({2})",
    "add_products": "({0}) * ({1}) + ({2}) * ({3})",
    "lerp": "(ar.one - ({2})) * ({0}) + ({2}) * ({1})",
}
_OPTION = re.compile(r"\b(o\.\w+)\b(?! is |\[)")


@dataclass(frozen=True)
class Mutant:
    """The function with the one edit. It may be ill-formed, and raise when it is called."""

    function: Callable[..., Any]
    right: str
    wrong: str


def mutants_of(
    function: Callable[..., object],
    is_editable: Callable[[FunctionType], bool],
    options: list[str],
    simple: bool,
) -> Iterator[Mutant]:
    """Edits it, and each editable function that it calls: in the few simple ways, or in others."""
    reached, edits = functions_reached(function), _simple_edits if simple else _other_edits
    for edited in filter(is_editable, reached):
        for right, wrong, code in _edited(_definition(edited), edits, options):
            yield Mutant(_with_code(function, reached, edited, code), right, wrong)


def _referred_to(function: FunctionType) -> Iterator[Any]:
    names = _names_in(function.__code__)
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for value in (function.__globals__.get(name) for name in names):
        if isinstance(value, ModuleType):
            yield from (vars(value).get(name) for name in names)
        yield value


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def functions_reached(function: object) -> list[FunctionType]:
    """It and the functions that it calls, within its own top-level package."""
    found = [function] if isinstance(function, FunctionType) else []
    for each in found:
        for value in _referred_to(each):
            is_new = isinstance(value, FunctionType) and value not in found
            if is_new and _package(value) == _package(each):
                found.append(value)
    return found


def _package(function: FunctionType) -> str:
    return function.__module__.partition(".")[0]


def _with_code(
    root: object, reached: list[FunctionType], edited: FunctionType, code: Callable[[], CodeType]
) -> Any:
    """A copy of `root`, in which every call of `edited` runs the other code."""
    copies: dict[FunctionType, FunctionType] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, ModuleType) and any(f.__module__ == value.__name__ for f in reached):
            return SimpleNamespace(**{n: copied(v) for n, v in vars(value).items()})
        if not isinstance(value, FunctionType) or value not in reached:
            return value
        if value not in copies:
            scope = dict(value.__globals__)
            cells = tuple(CellType() for _ in value.__closure__ or ())
            own = code() if value is edited else value.__code__
            copies[value] = FunctionType(own, scope, None, value.__defaults__, cells or None)
            for name in scope.keys() & set(_names_in(value.__code__)):
                scope[name] = copied(scope[name])
            for new, old in zip(cells, value.__closure__ or (), strict=True):
                new.cell_contents = copied(old.cell_contents)
        return copies[value]

    return lambda *arguments: copied(root)(*arguments)


def _definition(function: FunctionType) -> ast.FunctionDef | None:
    try:
        [tree] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError, ValueError):  # as for a lambda, or in an interactive session
        return None
    if not isinstance(tree, ast.FunctionDef) or function.__closure__:
        return None
    written_out: ast.FunctionDef = _WriteOut().visit(tree)
    return written_out


def _earlier_values(definition: ast.FunctionDef) -> dict[str, str]:
    """Names for the arguments and the state as they were, before the function changes them."""
    arguments = {each.arg for each in definition.args.args} - {"o", "state"}
    earlier = {f"given_{name}": name for name in _assigned(definition) if name in arguments}
    for key in re.findall(r"state(?:\.get\(|\[)'(\w+)'", ast.unparse(definition)):
        earlier[f"old_{key}"] = f"state.get({key!r}, ar.zero)"
    return earlier


def _assigned(definition: ast.FunctionDef) -> list[str]:
    names = (node for node in ast.walk(definition) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


class _WriteOut(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if form := _WRITTEN_OUT.get(getattr(node.func, "attr", "")):
            text = form.format(*map(ast.unparse, node.args))
            return _expression(re.sub(r"ar\.one - \(ar\.one - ([\w.]+)\)", r"\1", text))
        return node


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


Edits = Callable[[ast.AST, list[str]], Iterator[ast.expr]]


def _edited(
    definition: ast.FunctionDef | None, edits: Edits, options: list[str]
) -> Iterator[tuple[str, str, Callable[[], CodeType]]]:
    """For each edit: its line before and after, and a call that compiles the whole function."""
    if definition is None:
        return
    variables = [each.arg for each in definition.args.args if len(each.arg) == 1]
    variables += [*_assigned(definition), *_earlier_values(definition)]
    names = [*dict.fromkeys(variables), *(f"o.{name}" for name in options)]
    names = [name for name in names if name not in ("o", "state")]
    prelude = "".join(f"    {n} = {value}\n" for n, value in _earlier_values(definition).items())
    for statement in (n for n in ast.walk(definition) if isinstance(n, ast.stmt)):
        line = getattr(statement, "test", None) or getattr(statement, "value", None)
        # Which branch a choice takes is for the search among dialects.
        if line is None or isinstance(statement, ast.Expr) or _tests_a_choice(statement):
            continue
        right = _line(statement, line, line)
        for node in ast.walk(line):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                continue
            others = list(edits(node, names))
            if edits is _other_edits and node is line:
                others += _renamed(line, names)
            if edits is _simple_edits and (node is line or isinstance(node, ast.IfExp)):
                others += _decided(statement if node is line else node)
            for other in others:
                code = partial(_compiled, definition, prelude, node, other, edits is _other_edits)
                yield right, _line(statement, node, other), code


def _tests_a_choice(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "chosen" in ast.unparse(statement.test)


def _renamed(line: ast.AST, names: list[str]) -> Iterator[ast.expr]:
    """A quantity that the line uses twice is mistaken for another both times."""
    text = ast.unparse(line)
    for name in names:
        uses = re.compile(rf"(?<![\w.']){re.escape(name)}\b")
        if len(uses.findall(text)) > 1:
            yield from (_expression(uses.sub(other, text)) for other in names if other != name)


def _decided(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.If):
        return [ast.Constant(True), ast.Constant(False)]
    return [node.body, node.orelse] if isinstance(node, ast.IfExp) else []


def _simple_edits(node: ast.AST, names: list[str]) -> Iterator[ast.expr]:
    """Something is left out, or has the other sign."""
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in _OTHER_OPERATOR:
            yield from (left, right, ast.BinOp(left, _OTHER_OPERATOR[type(operator)], right))
            if isinstance(operator, ast.Sub | ast.Div):
                yield ast.BinOp(right, operator, left)
        case ast.UnaryOp(ast.USub(), operand):
            yield operand
        case ast.Call(ast.Attribute(ast.Name("state"), "get"), [_, initial]):
            yield initial
        case ast.Call(ast.Attribute(ast.Name("ar"), "scalar"), [ast.Constant(int(number))]):
            yield from (_expression(f"ar.scalar({number + step})") for step in (-1, 1))
        case ast.Call(ast.Attribute(ast.Name("ar"), name), arguments):
            yield from arguments
            if name == "maximum":
                first, second = map(ast.unparse, arguments)
                yield _expression(f"-ar.maximum(-({first}), -({second}))")


def _other_edits(node: ast.AST, names: list[str]) -> Iterator[ast.expr]:
    """One quantity stands for another, or something is added."""
    if not isinstance(node, ast.Name | ast.Attribute | ast.BinOp | ast.Call):
        return
    text = ast.unparse(node)
    if isinstance(node, ast.Call) and text.startswith("Stepped("):  # it keeps the wrong quantity
        param, state = map(ast.unparse, node.args[:2])
        keys = [name.removeprefix("old_") for name in names if name.startswith("old_")]
        kept = [(key, name) for key in keys for name in names]
        kept += [(key, f"{state}[{key!r}] / {name}") for key, name in kept]
        forms = [f"Stepped({param}, {{**{state}, {key!r}: {value}}})" for key, value in kept]
    elif text == "t":
        forms = ["t - 1", "t + 1", "2 * t", "1"]
    elif text in (*names, "ar.zero", "ar.one") or text.startswith("state.get("):
        forms = [name for name in (*names, "ar.zero", "ar.one") if name not in (text, "t")]
        forms += [f"ar.maximum({text}, -{text})", f"{text} * {text}", f"(ar.one - {text})"]
        forms += [f"ar.sqrt({text})", f"-{text}"]
        if text.startswith("o."):
            forms += [f"{text} * (ar.one - {name})" for name in names if name.startswith("o.")]
    elif isinstance(node, ast.BinOp | ast.Call):
        forms = [f"({text}) * ({text})", f"ar.sqrt({text})", f"ar.maximum({text}, -({text}))"]
        options = [name for name in names if name.startswith("o.")]
        forms += [f"({text}) {sign} {name}" for name in options for sign in "+*/"]
        forms += [f"({text}) * (ar.one - {name})" for name in options]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            forms.append(f"ar.maximum({ast.unparse(node.left)}, {ast.unparse(node.right)})")
    else:
        return
    yield from map(_expression, forms)


def _source(tree: ast.AST, node: ast.AST, other: ast.AST) -> str:
    """Of the tree with one node replaced. Copying the tree would take ten times as long."""
    parent, field, value = next(
        (parent, field, value)
        for parent in ast.walk(tree)
        for field, value in ast.iter_fields(parent)
        if value is node or (isinstance(value, list) and node in value)
    )
    setattr(
        parent,
        field,
        [other if x is node else x for x in value] if isinstance(value, list) else other,
    )
    try:
        return ast.unparse(tree)
    finally:
        setattr(parent, field, value)


def _compiled(
    definition: ast.FunctionDef, prelude: str, node: ast.AST, other: ast.AST, adds_options: bool
) -> CodeType:
    if adds_options:  # one that is off is None to the rule, and 0 to a subject that misplaces it
        other = _expression(_OPTION.sub(r"(ar.zero if \1 is None else \1)", ast.unparse(other)))
    head, body = _source(definition, node, other).split("\n", 1)
    module = compile(f"{head}\n{prelude}{body}", "<mutant>", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


def _line(statement: ast.AST, node: ast.AST, other: ast.AST) -> str:
    """As one would write it on paper."""
    text = " ".join(line.strip() for line in _source(statement, node, other).splitlines()[:2])
    for pattern, plain in _ON_PAPER:
        text = re.sub(pattern, plain, text)
    return text


_ON_PAPER = (
    (r"state\.get\('(\w+)', ar\.zero\)|state\['(\w+)'\]", r"\1\2"),
    (r"state\.get\('(\w+)', (?:[^()]|\([^()]*\))*\)", r"\1"),
    (r"ar\.maximum\((\w+), -\1\)", r"abs(\1)"),
    (r"ar\.zero", "0"),
    (r"ar\.one", "1"),
    (r"\bar, |\bar\.(narrow|wide|scalar|kept|converted|option)|\b(ar|o|s)\.", ""),
    (r"^return Stepped\((.*), state\)$", r"p = \1"),
    (r"^return Stepped\((.*?), (\{.*\})\)$", r"p = \1; state = \2"),
    (r"decayed_(before|after)\(o, (\w+)\)", r"\2"),
    (r"\(o, ", "("),
    (r" is not None", " is on"),
    (r" is None", " is off"),
)
