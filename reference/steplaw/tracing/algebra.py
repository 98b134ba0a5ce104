"""Shows by induction that two formulas give the same parameters over the reals. It needs SymPy."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product

import sympy
from sympy import Abs, Expr, Function, Gt, Max, Min, Piecewise, Rational, Symbol

from steplaw.tracing.formula import NEW_PARAM, Formula, Variant, is_a_switch, needed
from steplaw.tracing.nodes import ONE, ZERO, Node, decided, leaf, make, rewritten
from steplaw.tracing.normal_form import NormalForm
from steplaw.tracing.paths import Outcome


def are_same(yours: Formula, rules: Formula) -> bool:
    """False says only that it was not shown."""
    pairs = [(x, y) for x in yours.variants for y in rules.variants if {*x.ranks} & {*y.ranks}]
    if not set(yours.ranks) <= set(rules.ranks) or yours.has_joint_totals:
        return False
    return all(_are_same(x, y, case) for case in _cases(yours, rules) for x, y in pairs)


def _cases(yours: Formula, rules: Formula) -> Iterator[dict[Node, Node]]:
    """Each option that some code tests against 0 is either 0, or not."""
    switches = list({*yours.switches, *rules.switches})
    for are_on in product([True, False], repeat=len(switches)):
        pairs = zip(switches, are_on, strict=True)
        case = dict((test, ONE) if is_on else (test.args[0], ZERO) for test, is_on in pairs)
        refused = [rewritten(each, case.get) for each in yours.refused]
        if ONE not in refused:  # as Nesterov momentum forces the dampening to be 0
            yield case | {x.args[0]: ZERO for x in refused if is_a_switch(x)}


def _are_same(yours: Variant, rules: Variant, case: Mapping[Node, Node]) -> bool:
    def in_case(outcome: Outcome, first_step: int) -> Outcome:
        def change(x: Node) -> Node | None:
            if x.op == "where":
                return _knowing_its_test(x)
            if x.op in ("gt", "ne") and x not in case:
                return decided(x.op, x.args[0], x.args[1], first_step)
            return case.get(x)

        return {name: rewritten(x, change) for name, x in outcome.items()}

    first, their_first = (in_case(each.first_step, 1) for each in (yours, rules))
    later, their_later = (needed(in_case(each.later, 2)) for each in (yours, rules))
    if not _equal(first[NEW_PARAM], their_first[NEW_PARAM]):
        return False
    state, their_state = ([name for name in each if name] for each in (later, their_later))
    candidates = [[y for y in their_state if _equal(first[x], their_first[y])] for x in state]
    for matched in product(*candidates):
        names = dict(zip(state, matched, strict=True))
        renamed = {leaf("state", x): leaf("state", y) for x, y in names.items()}
        pairs = [*names.items(), (NEW_PARAM, NEW_PARAM)]
        if all(_equal(rewritten(later[x], renamed.get), their_later[y]) for x, y in pairs):
            return True
    return False


def _knowing_its_test(choice: Node) -> Node:
    """Where it is known that x > c, a root may be known to be above zero."""
    test, then, otherwise = choice.args
    if test.op != "gt" or test.args[1].op != "const":
        return choice
    above = {test.args[0]: make("add", test.args[1], leaf("margin"))}

    def change(x: Node) -> Node | None:
        is_of_a_root = x.op == "gt" and x.args[0].op == "sqrt" and x.args[1] is ZERO
        return ONE if is_of_a_root and _is_never_zero(rewritten(x.args[0], above.get)) else None

    return make("where", test, rewritten(then, change), otherwise)


def _is_never_zero(x: Node) -> bool:
    """Wherever it is defined."""
    if x.op in ("mul", "div", "sqrt"):
        return all(map(_is_never_zero, x.args if x.op == "mul" else x.args[:1]))
    signs = {each: sympy.Dummy(nonnegative=True) for each in x.inputs if each.op == "option"}
    signs[leaf("margin")] = sympy.Dummy(positive=True)
    signed = _expression(x).subs({_expression(each): signs[each] for each in signs})
    return bool(sympy.together(signed).as_numer_denom()[0].is_nonzero)


@cache
def _equal(left: Node, right: Node) -> bool:
    x, y = _expression(left), _expression(right)
    if x.has(sympy.zoo, sympy.nan) or y.has(sympy.zoo, sympy.nan):
        return False
    forms = (NormalForm(is_long=True, hides_roots=True), NormalForm(is_long=True), NormalForm())
    try:
        return x == y or any(each.same(x, y) for each in forms)
    except (TypeError, IndexError):  # it has no normal form, or one with too many variables
        return False


@cache
def _expression(x: Node) -> Expr:
    args = list(map(_expression, x.args))
    match x.op, args:
        case "const", _:
            return Rational(x.label) if math.isfinite(x.label) else Symbol(str(x.label), real=True)
        case "count", _:
            return Symbol("t", real=True) + x.label
        case _, []:
            return Symbol(f"{x.op} {x.label}", real=True)
        case "add" | "sub", [a, b]:
            return a + b if x.op == "add" else a - b
        case "mul" | "and" | "div", [a, b]:
            return a / b if x.op == "div" else a * b
        case "neg" | "not", [a]:
            return -a if x.op == "neg" else 1 - a
        case "pow", [a, b]:
            return a**b
        case "sqrt", [a]:
            return sympy.sqrt(a)
        case "abs", [a]:
            return Abs(a, evaluate=False)
        case "max" | "min", [a, b]:
            return (Max if x.op == "max" else Min)(a, b, evaluate=False)
        case "gt", [a, b]:
            return _is_positive(a - b)
        case "ne", [a, b]:
            return _is_positive(a - b) + _is_positive(b - a)
        case "sign", [a]:
            return _is_positive(a) - _is_positive(-a)
        case "where", [test, a, b]:
            return test * a + (1 - test) * b
        case "lerp", [start, end, weight]:
            return start + weight * (end - start)
    return Function(f"{x.op} {x.label}", real=True)(*args)


def _is_positive(x: Expr) -> Expr:
    if x.is_number:
        return Rational(int(bool(x > 0)))
    return Piecewise((1, Gt(x, 0, evaluate=False)), (0, True), evaluate=False)
