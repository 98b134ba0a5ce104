"""Markdown that is also legible as plain text."""

import numpy as np

from tests.reference.edges import HUGE, MAX, SMALL, TINY
from tests.reference.running import Sparse

NAMED = {
    MAX: "MAX",
    2 * TINY: "2×TINY",
    3 * TINY: "3×TINY",
    HUGE: "2^100",
    SMALL: "2^-100",
    2**24: "2^24",
}


def table(header, rows):
    rows = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [map(str.ljust, row, widths) for row in rows]
    lines.insert(1, ("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def fenced(lines, language="text"):
    return "\n".join([f"```{language}", *lines, "```"])


def shown(value):
    """A number to six digits, or a nest of them."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str):
        return f'"{value}"'
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, Sparse):
        return f"{shown(value.values)} at rows {value.rows}"
    if isinstance(value, list) and len(value) == 1:
        return shown(value[0])
    if isinstance(value, list | tuple):
        return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(map(shown, value)))
    if abs(value) in NAMED:
        return "-" * (value < 0) + NAMED[abs(value)]
    return {"nan": "NaN", "-0": "-0.0"}.get(text := f"{value:g}", text)


def keywords(options):
    return ", ".join(f"`{name}={shown(value)}`" for name, value in options.items())


def link(text, page, anchor):
    return f"[{text}]({page}.md#{anchor})"


def listed(words):
    *rest, last = words
    return f"{', '.join(rest)} and {last}" if rest else last


def paragraphs(*texts):
    """Those that are empty or false are left out."""
    return "\n\n".join(filter(None, texts))
