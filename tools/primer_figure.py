"""Draws the picture in docs/primer.md, with the oracle's own bound."""

from pathlib import Path

import numpy as np

from steplaw.bound.enclosure import EnclosureArithmetic
from steplaw.numbers.formats import FLOAT32
from steplaw.rules import sgd

PATH = Path(__file__).parents[1] / "docs" / "primer.svg"
RTOL, ATOL = 1.3e-6, 1e-5  # the defaults of torch.testing.assert_close for float32
WIDTH, PANEL_HEIGHT = 720, 170
CENTRE, HALF_WIDTH = 420, 270  # of the wider band in a panel
INK, WRONG, RIGHT = "#222", "#b3261e", "#1b6e3c"

SMALL = {"p": 1, "lr": 0.001, "g": 0.005}
CANCELLING = {"p": 1000, "lr": 0.1, "g": 9999}


def oracles_bound(p, lr, g):
    ar = EnclosureArithmetic(FLOAT32)
    options = sgd.SGD.options_type(lr=ar.scalar(lr))
    return float(sgd.step(ar, options, ar.cells(p), ar.cells(g), {}, t=1).param.range().error)


def text(x, y, words, colour=INK, anchor="start", weight="normal"):
    style = f'fill="{colour}" text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y}" {style}>{words}</text>'


def panel(top, title, results, p, lr, g):
    """What each method accepts around the exact result, and where some results fall."""
    exact = p - lr * g
    bands = [
        ("assert_close", ATOL + RTOL * abs(exact), "#f2c879"),
        ("the bound", oracles_bound(p, lr, g), "#7fb2e5"),
    ]
    scale = HALF_WIDTH / max(radius for _, radius, _ in bands)
    yield text(16, top + 26, f"{title}: p = {p}, lr = {lr}, g = {g}", weight="bold")
    for row, (name, radius, colour) in enumerate(bands):
        y, half = top + 66 + 34 * row, radius * scale
        yield text(16, y + 10, name)
        yield text(16, y + 25, f"±{radius:.1e}", "#666")
        size = f'width="{2 * half:.1f}" height="26"'
        yield f'<rect x="{CENTRE - half:.1f}" y="{y}" {size} fill="{colour}"/>'
    yield f'<path d="M{CENTRE} {top + 58}v74" stroke="{INK}" stroke-dasharray="3"/>'
    yield text(CENTRE, top + 52, f"exact: {exact:.6g}", anchor="middle")
    for name, value, colour in results:
        x = CENTRE + (value - exact) * scale
        yield f'<path d="M{x:.1f} {top + 62}v74" stroke="{colour}" stroke-width="2"/>'
        yield text(x, top + 152, name, colour, "middle")


def drawing():
    p, lr, g = SMALL.values()
    faults = [("no step", p, WRONG), ("wrong sign", p + lr * g, WRONG)]
    p, lr, g = map(np.float32, CANCELLING.values())
    rounded = [("a right float32 step", float(p - lr * g), RIGHT)]
    box = f'viewBox="0 0 {WIDTH} {2 * PANEL_HEIGHT}" width="{WIDTH}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {box} font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        *panel(0, "A small move", faults, **SMALL),
        *panel(PANEL_HEIGHT, "Terms that cancel", rounded, **CANCELLING),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(drawing(), "utf-8")
