"""Typesets a page's formulas, from the text that a forge or a terminal shows."""

import re

from latex2mathml.converter import convert

BLOCK = re.compile(r"(?ms)^```(math|text)\n(.*?)^```")
# An update is written in Unicode, with arrows. These make LaTeX of it, in this order.
_TO_LATEX = [
    (r"\b([a-z_]{2,})\b", lambda word: rf"\mathrm{{{word[1].replace('_', chr(92) + '_')}}}"),
    (r"(?<=[\w},]) (?=[\w\\])|(?<=\)) (?=[\w\\])", r"\\ "),
    (r"(\w)\u0302", r"\\hat{\1}"),
    (r"[₀-₉]", lambda digit: f"_{ord(digit[0]) - ord('₀')}"),
    (r"\^\(([^()]*)\)", r"^{\1}"),
    ("²", "^2"),
    ("ᵀ", r"^\\top "),
    (r"√\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)", r"\\sqrt{\1}"),
    (r"√(\\hat\{\w\}|\w)", r"\\sqrt{\1}"),
    ("·", r"\\cdot "),
    ("−", "-"),
    ("←", r"\\leftarrow "),
]


def typeset(page):
    return BLOCK.sub(_typeset, page)


def _typeset(block):
    language, text = block.groups()
    if language == "math":
        lines = _rows(text)
    elif all("←" in line and "  " not in line for line in text.splitlines()):
        lines = map(_as_latex, text.splitlines())
    else:
        return block[0]  # it gives the order of roundings, and so is to be read as code
    formulas = "".join(convert(line, display="block") for line in lines)
    return f'<div class="formula">{formulas}</div>'


def _rows(latex):
    """Browsers do not align columns of MathML alike, so each row is a formula of its own."""
    latex = latex.replace(r"\arg\min", r"\operatorname{argmin}")
    aligned = re.fullmatch(r"(?s)\s*\\begin\{aligned\}(.*)\\end\{aligned\}\s*", latex)
    if not aligned or "\\begin" in aligned[1]:
        return [" ".join(latex.replace("{aligned}", "{align*}").split())]
    return [" ".join(row.replace("&", "").split()) for row in aligned[1].split("\\\\")]


def _as_latex(line):
    for pattern, replacement in _TO_LATEX:
        line = re.sub(pattern, replacement, line)
    return line
