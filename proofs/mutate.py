"""`python -m proofs.mutate [MODULE]...` shows that the proofs catch every changed operator.

Each arithmetic operator in `steplaw.rules` is replaced in turn by each of the others. The change
is made to the loaded code of this process alone: no file is written.
"""

import argparse
import ast
import copy
import importlib
import inspect
import pkgutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType
from typing import Any

from proofs.outcome import Verdict
from proofs.theorem import Theorem
from proofs.theorems import all_theorems
from steplaw import rules
from steplaw.oracle.diagnosis.mutants import functions_reached

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}

# The operators inside the arithmetic's methods, each changed. {0}, {1}, ... are the arguments.
_METHODS = {
    "multiply_add": ["{0} * {1} - {2}", "{0} / {1} + {2}"],
    "add_products": ["{0} * {1} - {2} * {3}", "{0} / {1} + {2} * {3}", "{0} * {1} + {2} / {3}"],
    "lerp": ["ar.lerp({1}, {0}, {2})", "{0} + {2} * {1}"],
    "sqrt": ["{0}", "ar.inverse_cbrt({0})"],
    "inverse_cbrt": ["{0}", "ar.one / ar.sqrt({0})"],
    "power": ["{0}", "{0} * ar.scalar({1})"],
    "maximum": ["{0}", "{1}", "-ar.maximum(-{0}, -{1})"],
    "minimum": ["{0}", "{1}", "ar.maximum({0}, {1})"],
    "absolute": ["{0}", "-{0}"],
    "sign": ["{0}", "-ar.sign({0})"],
    "select": ["{2}", "ar.select({0}, {2}, {1})"],
    "real_power": ["{1}", "ar.real_power({0}, -{1})"],
    "matrix_product": ["{0} * {1}"],
    "total": ["-ar.total({0})", "{0}"],
}


@dataclass(frozen=True, eq=False)
class Mutant:
    function: Any
    code: CodeType
    line: int
    change: str

    @property
    def place(self) -> tuple[str, int]:
        return self.code.co_filename, self.line

    def __str__(self) -> str:
        return f"{self.function.__module__}, line {self.line}: {self.change}"

    @contextmanager
    def applied(self) -> Iterator[None]:
        original, self.function.__code__ = self.function.__code__, self.code
        try:
            yield
        finally:
            self.function.__code__ = original


def _replacements(node: ast.AST) -> list[str]:
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            forms = [
                f"{{0}} {sign} {{1}}" for kind, sign in _OPERATORS.items() if kind is not type(op)
            ]
            operands = [left, right]
        case ast.UnaryOp(ast.USub(), operand):
            forms, operands = ["{0}"], [operand]
        case ast.Call(ast.Attribute(ast.Name("ar"), method), operands) if method in _METHODS:
            forms = _METHODS[method]
        case _:
            return []
    return [form.format(*(f"({ast.unparse(each)})" for each in operands)) for form in forms]


def _is_part_of_a_step(definition: ast.FunctionDef) -> bool:
    """The other functions only declare a rule."""
    return any(ast.unparse(each).endswith(("[N]", "o: Options")) for each in definition.args.args)


def mutants(module: ModuleType) -> Iterator[Mutant]:
    for definition in ast.parse(inspect.getsource(module)).body:
        if not isinstance(definition, ast.FunctionDef) or not _is_part_of_a_step(definition):
            continue
        function = getattr(module, definition.name)
        for node in ast.walk(definition):
            for text in _replacements(node):
                wrong = ast.parse(text, mode="eval").body
                changed = copy.deepcopy(definition, {id(node): wrong})
                compiled = compile(ast.Module([changed], []), function.__code__.co_filename, "exec")
                (code,) = (each for each in compiled.co_consts if isinstance(each, CodeType))
                change = f"{ast.unparse(node)}  ->  {ast.unparse(wrong)}"
                yield Mutant(function, code, node.lineno, change)  # type: ignore[attr-defined]


def _lines_run(theorem: Theorem, files: set[str]) -> set[tuple[str, int]]:
    """None, unless the theorem is proved of the code as it stands."""
    lines = set()

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        return lines if theorem.check().verdict is Verdict.PROVED else set()
    finally:
        sys.settrace(earlier)


def _modules_reached(theorem: Theorem) -> set[str]:
    steps = (rules.BUILT_IN[name].step for name in theorem.rules if name in rules.BUILT_IN)
    return {each.__module__ for step in steps for each in functions_reached(step)}


def refuters(changes: Sequence[Mutant], theorems: Sequence[Theorem]) -> dict[Mutant, Theorem]:
    """The first theorem that each mutant makes false. A crash or a lack of proof is not enough."""
    found: dict[Mutant, Theorem] = {}
    for theorem in theorems:
        modules = _modules_reached(theorem)
        alive = [m for m in changes if m not in found and m.function.__module__ in modules]
        if not alive:
            continue
        lines = _lines_run(theorem, {each.code.co_filename for each in alive})
        for mutant in (each for each in alive if each.place in lines):
            with mutant.applied():
                if theorem.check().verdict is Verdict.REFUTED:
                    found[mutant] = theorem
    return found


def main(arguments: Sequence[str] | None = None) -> int:
    known = [found.name for found in pkgutil.iter_modules(rules.__path__)]
    parser = argparse.ArgumentParser(prog="python -m proofs.mutate", description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"of {', '.join(known)} (default: all)")
    parser.add_argument("-v", "--verbose", action="store_true", help="show every change")
    options = parser.parse_args(arguments)
    for name in set(options.modules) - set(known):
        parser.error(f"steplaw.rules has no module {name!r}")
    modules = [
        importlib.import_module(f"steplaw.rules.{name}") for name in options.modules or known
    ]
    changes = [each for module in modules for each in mutants(module)]
    # Equality with the spec is the cheapest way to catch most changes.
    theorems = sorted(all_theorems(), key=lambda each: ("-spec" not in each.name, each.is_long))
    found = refuters(changes, theorems)
    for mutant in changes:
        if mutant not in found:
            print(f"SURVIVED  {mutant}")
        elif options.verbose:
            print(f"refuted   {mutant}  ({found[mutant].name})")
    for name, count in Counter(each.name for each in found.values()).items():
        print(f"{count:4} refuted by {name}")
    print(f"\n{len(found)} of {len(changes)} changed operators turn the proofs red")
    return 0 if changes and len(found) == len(changes) else 1


if __name__ == "__main__":
    sys.exit(main())
