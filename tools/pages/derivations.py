"""The names with which a page asks `spec` for an equation."""

import sympy
from sympy import Symbol, latex, symbols
from sympy.printing.latex import LatexPrinter

from spec import (
    adadelta,
    adagrad,
    adam,
    adamax,
    nadam,
    principles,
    radam,
    regression,
    rmsprop,
    sgd,
    sgd_dialects,
    storm,
)
from spec import storm_caffe2 as caffe2
from tools.pages.markup import fenced

__all__ = [
    "adadelta",
    "adagrad",
    "adam",
    "adamax",
    "caffe2",
    "nadam",
    "principles",
    "radam",
    "regression",
    "rmsprop",
    "sgd",
    "sgd_dialects",
    "storm",
    "sympy",
]

p, y, k, w, c, S = symbols("p y k w c S")
eta, mu, tau, lam, eps, delta, alpha, beta = symbols("eta mu tau lambda epsilon delta alpha beta")
# One for each step: g[0] is printed as g_1.
a, d, g, h, etas, alphas, betas = (
    symbols(f"{name}_1:4") for name in ("a", "d", "g", "h", "eta", "alpha", "beta")
)
ws, xs, s0 = symbols("w_:2"), symbols("x_:2"), symbols("s_0")


class _PositiveFirst(LatexPrinter):
    def _as_ordered_terms(self, expr, order=None):
        terms = super()._as_ordered_terms(expr, order)
        return sorted(terms, key=lambda term: term.could_extract_minus_sign())


def _typeset(expr):
    """As one would write it: p - eta d, where SymPy's alphabetical order gives -d eta + p."""
    greek = {Symbol(f"A{x}"): x for x in expr.free_symbols if latex(x).startswith("\\")}
    printer = _PositiveFirst({"symbol_names": {alias: latex(x) for alias, x in greek.items()}})
    return printer.doprint(expr.xreplace({x: alias for alias, x in greek.items()}))


def math(*sides):
    """Equations, from alternating left sides in LaTeX and right sides in SymPy."""
    pairs = zip(sides[::2], sides[1::2], strict=True)
    return "\n\n".join(fenced([f"{left} = {_typeset(right)}"], "math") for left, right in pairs)
