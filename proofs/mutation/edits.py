"""The ways in which one place in a function is made wrong."""

import ast
from collections.abc import Collection, Iterator, Mapping
from copy import copy

from spec.histories import Sum

_OPERATORS: dict[type[ast.AST], list[type[ast.operator]]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.BitXor: [ast.BitOr],
    ast.LShift: [ast.RShift],
    ast.RShift: [ast.LShift],
    ast.Mod: [ast.FloorDiv],
}
_COMPARISONS: dict[type[ast.AST], list[type[ast.cmpop]]] = {
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.Lt],
}
_NAMES = {
    "ar.zero": ["ar.one"],
    "ar.one": ["ar.zero"],
    "S.Zero": ["S.One"],
    "S.One": ["S.Zero"],
    "t": ["t + 1", "t - 1"],
    "now.count": ["now.count + 1", "now.count - 1"],
    "now.before": ["now"],
}
# {0}, {1}, ... are the arguments.
_CALLS = {
    "ar.multiply_add": ["{0} * {1} - {2}", "{0} / {1} + {2}"],
    "ar.add_products": ["{0} * {1} - {2} * {3}", "{0} / {1} + {2} * {3}", "{0} * {1} + {2} / {3}"],
    "ar.lerp": ["{0} + {2} * {1}"],
    "ar.inverse_cbrt": ["{0}", "ar.one / ar.sqrt({0})"],
    "ar.power": ["{0}", "{0} * ar.scalar({1})"],
    "ar.maximum": ["{0}", "{1}", "ar.minimum({0}, {1})"],
    "ar.minimum": ["{0}", "{1}", "ar.maximum({0}, {1})"],
    "ar.sign": ["{0}", "-ar.sign({0})"],
    "ar.select": ["{1}", "{2}"],
    "ar.real_power": ["{1}", "ar.real_power({0}, -{1})"],
    "ar.matrix_product": ["{0} * {1}"],
    "ar.total": ["{0}", "-ar.total({0})"],
    "state.get": ["{1}"],
    **{name: ["{0}"] for name in ("ar.sqrt", "ar.absolute", "sqrt", "abs", "np.sqrt")},
    **{name: ["{0}", "{1}"] for name in ("largest", "smallest", "max", "min")},
    **{name: ["{0}", "{1}"] for name in ("np.maximum", "np.minimum", "np.fmax", "np.fmin")},
}
# The first of each two neighbouring arguments whose order makes no difference.
_COMMUTING = {
    "ar.multiply_add": {0},
    "ar.add_products": {0, 2},
    "ar.sum_along": {1},
    "remembered": {1, 2},
    "move": {0},
    **{name: {0} for name in ("ar.maximum", "ar.minimum", "largest", "smallest", "max", "min")},
    **{name: {0} for name in ("np.maximum", "np.minimum", "np.fmax", "np.fmin", "And", "Mul")},
}
_NO_NUMBERS = ("ar", "o", "now", "state", "history", "self")  # a swap with one would only crash
_COUNTS = {"t": "t", "now": "now.count"}  # by the parameter that brings one


def edits(
    definition: ast.FunctionDef, scope: Mapping[str, object]
) -> Iterator[tuple[ast.AST, str]]:
    """Nodes, each with the text that replaces it. `scope` is that of the function's module."""
    parameters = [each.arg for each in definition.args.args]
    bound = set(parameters)
    for node in _in_order(definition.body):
        yield from ((node, ast.unparse(each)) for each in _other_operations(node))
        yield from ((node, text) for text in _other_values(node, scope))
        match node:
            case ast.If(test) | ast.IfExp(test):
                yield from ((test, "True"), (test, "False"))
            case ast.Dict(keys, values) if "state" in parameters:  # it keeps the stale state
                named = ((k, x) for k, x in zip(keys, values, strict=True) if k)
                yield from ((x, f"state.get({ast.unparse(k)}, ar.zero)") for k, x in named)
            case ast.Assign() | ast.AugAssign():
                names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
                assigned = {x.id for x in names if isinstance(x.ctx, ast.Store)}
                if assigned <= bound:  # to drop a name's first value would only crash
                    yield node, "pass"
                bound |= assigned
    last = definition.body[-1]
    for count in (_COUNTS[name] for name in parameters if name in _COUNTS):
        yield last, f"if {count} != 1000: {ast.unparse(last)}"


def _in_order(nodes: Collection[ast.AST]) -> Iterator[ast.AST]:
    """Without annotations, messages, and the checks that `zip` makes."""
    for node in nodes:
        is_a_length_check = isinstance(node, ast.keyword) and node.arg == "strict"
        if not (isinstance(node, ast.arguments | ast.Raise) or is_a_length_check):
            yield node
            hints = getattr(node, "annotation", None), getattr(node, "returns", None)
            yield from _in_order([x for x in ast.iter_child_nodes(node) if x not in hints])


def _other_operations(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(left, operator, right):
            yield from (ast.BinOp(left, each(), right) for each in _OPERATORS[type(operator)])
            if isinstance(operator, ast.Sub | ast.Div):
                yield ast.BinOp(right, operator, left)
        case ast.AugAssign(target, operator, value):
            yield from (ast.AugAssign(target, each(), value) for each in _OPERATORS[type(operator)])
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.BoolOp(operator, values):
            yield ast.BoolOp(ast.Or() if isinstance(operator, ast.And) else ast.And(), values)
        case ast.Compare(left, operators, others):
            for n, old in enumerate(operators):
                for new in _COMPARISONS[type(old)]:
                    yield ast.Compare(left, [*operators[:n], new(), *operators[n + 1 :]], others)
        case ast.Call(function, arguments):
            texts = list(map(ast.unparse, arguments))
            for n in set(range(len(texts) - 1)) - _commuting(ast.unparse(function), texts):
                if texts[n] != texts[n + 1] and set(texts[n : n + 2]).isdisjoint(_NO_NUMBERS):
                    swapped = copy(node)
                    swapped.args = [
                        *arguments[:n],
                        arguments[n + 1],
                        arguments[n],
                        *arguments[n + 2 :],
                    ]
                    yield swapped


def _commuting(function: str, arguments: list[str]) -> set[int]:
    if function == "cellwise":
        return {0} | {n + 1 for n in _COMMUTING.get(arguments[0], ())}
    return _COMMUTING.get(function, set())


def _other_values(node: ast.AST, scope: Mapping[str, object]) -> list[str]:
    match node:
        case ast.Constant(bool(value)):
            return [str(not value)]
        case ast.Constant(int(value) | float(value)):
            return [repr(value + 1)]
        case ast.Name(name, ast.Load()) if type(scope.get(name)) in (int, float):
            return [f"{name} + 1"]
        case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
            return _NAMES.get(ast.unparse(node), [])
        case ast.Call(ast.Name(name), [ast.Name("now")]) if isinstance(scope.get(name), Sum):
            return [f"{name}(now.before)"]
        case ast.Call(function, arguments) if not any(type(x) is ast.Starred for x in arguments):
            operands = [f"({ast.unparse(each)})" for each in arguments]
            forms = _CALLS.get(ast.unparse(function), [])
            if len(operands) == 1 and "{1}" in forms:  # the largest of a sequence
                return [f"next(iter{operands[0]})"]
            return [form.format(*operands) for form in forms]
    return []
