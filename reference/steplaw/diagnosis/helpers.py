"""The forms of expression that an implementation is likely to compute in one helper."""

import ast
from collections.abc import Callable
from functools import partial

from steplaw.diagnosis.sites import expression


def _as_average(node: ast.expr) -> dict[str, str]:
    match node:
        case ast.BinOp(ast.BinOp(rate, ast.Mult(), old), ast.Add(), weighted):
            if parts := factored(weighted):
                return {"rate": ast.unparse(rate), "old": ast.unparse(old), "new": parts["scaled"]}
    return {}


def _as_multiply_add(node: ast.expr, prefers_last: bool) -> dict[str, str]:
    """In a sum of two products, either may be the helper's own."""
    match node:
        case ast.BinOp(rest, ast.Sub(), last) if parts := factored(last):
            parts["factor"] = f"-({parts['factor']})"
        case ast.BinOp(rest, ast.Add(), last) if prefers_last and (parts := factored(last)):
            pass
        case ast.BinOp(first, ast.Add(), rest) if parts := factored(first):
            pass
        case _:
            return {}
    return {**parts, "rest": ast.unparse(rest)}


def factored(node: ast.expr) -> dict[str, str]:
    """A product's first factor, and all that it scales."""
    match node:
        case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right) if parts := factored(left):
            scaled = ast.BinOp(expression(parts["scaled"]), sign, right)
            return {**parts, "scaled": ast.unparse(scaled)}
        case ast.BinOp(factor, ast.Mult(), scaled):
            return {"factor": ast.unparse(factor), "scaled": ast.unparse(scaled)}
    return {}


# Each form, with what finds its parts in an expression that has it
HELPERS: list[tuple[str, Callable[[ast.expr], dict[str, str]]]] = [
    ("rate * old + (ar.one - rate) * new", _as_average),
    ("factor * scaled + rest", partial(_as_multiply_add, prefers_last=True)),
    ("factor * scaled + rest", partial(_as_multiply_add, prefers_last=False)),
]
