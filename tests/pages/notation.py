"""Runs the update that opens a page, which is written as in a paper."""

# The mathematical signs are meant.

import re

import numpy as np

from tools.pages.glossary import option_piece

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("sqrt", "sign", "sum", "mean")},
    "max": np.maximum,
    "min": np.minimum,
    "norm": np.linalg.norm,
    "rms": lambda x: np.sqrt(np.mean(x * x)),
    "row_means": lambda x: x.mean(axis=1, keepdims=True),
    "column_means": lambda x: x.mean(axis=0, keepdims=True),
}
SIGNS = {"←": "=", "−": "-", "·": "*", "^": "**", "²": "**2", "≤": "<=", "ᵀ": ".T", "∞": "_limit"}
SUBSCRIPTS = str.maketrans("₀₁₂", "012")


def as_python(text):
    text = re.sub(r"‖(\w)‖", r"norm(\1)", text)
    text = re.sub(r"\|(\w)\|", r"abs(\1)", text)
    text = re.sub(r"√(\w\u0302?)", r"sqrt(\1)", text).replace("√", "sqrt")
    text = re.sub(r"(?<=[A-Z)]) (?=[A-Z])", " @ ", text)
    return text.translate(str.maketrans(SIGNS) | SUBSCRIPTS)


def symbols_of(rule, options):
    """The options, under the symbols that the page's table gives them."""
    values = {}
    for name, value in options.items():
        if symbols := option_piece(rule, name).symbol:
            for symbol, number in zip(as_python(symbols).split(", "), np.ravel(value), strict=True):
                values[symbol.removeprefix("-")] = -number if symbol.startswith("-") else number
    return values


def run(update, values):
    names = FUNCTIONS | values
    if "p" in values:
        names["rows"], names["columns"] = values["p"].shape
    for line in as_python(update).strip().splitlines():
        assignment, _, condition = line.partition(" if ")
        if not condition or eval(condition, names):
            exec(assignment, names)
    return names
