"""A formula as a page for people, and as the file of a rule."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from steplaw.report.describe import as_text
from steplaw.tracing.formula import NEW_PARAM, RANKS, Formula, Variant
from steplaw.tracing.lines import Mathematics, Python, number
from steplaw.tracing.nodes import ZERO
from steplaw.tracing.paths import Outcome

TAB = "    "
# Pairs with few bits. Options get different ones, so that a port cannot swap two unseen.
_DYADIC = [(0.5, 0.75), (0.75, 0.5), (0.25, 0.125), (0.125, 0.5), (0.5, 0.25), (2.0, 1.5)]
_USUAL = {"lr": (1.0, 0.25), "beta1": (0.5, 0.75), "beta2": (0.75, 0.875), "beta3": (0.875, 0.5)}


def equations(outcome: Outcome, formula: Formula) -> list[str]:
    writer = Mathematics([*formula.kinds, *formula.subject.defaults])
    return [f"{name} = {text}" for name, text in writer.lines(outcome)]


def under(heading: str, lines: Iterable[str], indent: str = "  ") -> list[str]:
    return [heading, *(indent + line for line in lines)]


def page(formula: Formula) -> Iterator[str]:
    for variant in formula.variants:
        if list(variant.ranks) != list(RANKS):
            yield f"for parameters with {_either(variant.ranks)} dimensions:"
        if variant.first:
            yield from under("the first step:", equations(variant.first, formula))
            yield "later steps:"
        yield from (f"  {line}" for line in equations(variant.later, formula))
        starts = {name: x for name, x in variant.starts.items() if x is not ZERO}
        words = [f"{as_text(name)} = {Mathematics(()).text(x)}" for name, x in starts.items()]
        if starts:
            others = "" if starts == variant.starts else ", and the other state is 0"
            yield f"at first {', '.join(words)}{others}"
    if formula.has_joint_totals:
        yield "each sum is over all parameters"


def _either(numbers: Sequence[int]) -> str:
    *others, last = map(str, numbers)
    return f"{', '.join(others)} or {last}" if others else last


def dyadic_values(formula: Formula) -> dict[str, tuple[float, float]]:
    """For each option, two that its code takes, whichever the other options have."""
    usual, chosen = formula.subject.usual, dict[str, tuple[float, float]]()
    for n, name in enumerate(usual):
        turn = (n - 1) % (len(_DYADIC) - 1)
        pairs = [*_DYADIC[turn:-1], *_DYADIC]
        others = [usual | {key: pair[end] for key, pair in chosen.items()} for end in (0, 1)]
        taken = (
            pair
            for pair in [_USUAL.get(name, pairs[0]), *pairs]
            if all(formula.takes(each | {name: x}) for each in (usual, *others) for x in pair)
        )
        chosen[name] = next(taken, (usual[name], usual[name]))
    return chosen


def source(formula: Formula) -> str:
    subject, writer = formula.subject, Python(formula.kinds, formula.has_joint_totals)
    body = [line for each in formula.variants for line in _variant(each, formula, writer)]
    name = re.sub(r"\W", "_", subject.name.rpartition(":")[2], flags=re.ASCII).lower()
    counters = {"step": "counter"} if formula.counters and "step" not in formula.kinds else {}
    lines = [
        _quoted(f"The update of {subject.name}, as steplaw has read it from that code."),
        "",
        *["import math", ""] * any("math." in line for line in body),
        "from steplaw import Option, Rule, Stepped",
        "",
        "",
        *under("def step(ar, o, p, g, state, t):", body, TAB),
        "",
        "",
        "RULE = Rule(",
        f"    {_quoted(f'read.{name}')},",
        "    options=[",
        *(f"        {each}," for each in _options(formula)),
        "    ],",
        "    state={",
        *(f"        {_quoted(n)}: {_quoted(x)}," for n, x in (formula.kinds | counters).items()),
        "    },",
        *[f'    choices={{"count": ["{formula.count_kind}"]}},'] * (formula.count_kind != "own"),
        *[f"    ranks={formula.ranks},"] * (formula.ranks != list(RANKS)),
        *[f"    without={json.dumps(formula.unread_features)},"] * bool(formula.unread_features),
        *["    copies_parameter=True,"] * formula.copies_parameter,
        f"    read_from={_quoted(subject.name)},",
        "    step=step,",
        ")",
    ]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return json.dumps(text) if text.isascii() else ascii(text)


def _options(formula: Formula) -> Iterator[str]:
    subject = formula.subject
    tuples = {k: x for k, x in subject.spelled.items() if subject.is_tuple(k) and k != "betas"}
    aliases = {x: f"{k}[{n}]" for k, names in tuples.items() for n, x in enumerate(names)}
    for name, pair in dyadic_values(formula).items():
        default = formula.subject.defaults[name]
        words = [_quoted(name), *([] if default is None else [repr(default)])]
        words.append(f"dyadic=({', '.join(map(number, pair))})")
        if not default:
            words.append(f"realistic=({formula.subject.usual[name] or min(pair)},)")
        if name in formula.constant_options:
            words.append("changeable=False")
        if name in aliases:
            words.append(f"aliases=[{_quoted(aliases[name])}]")
        yield f"Option({', '.join(words)})"


def _variant(variant: Variant, formula: Formula, writer: Python) -> list[str]:
    def block(outcome: Outcome) -> list[str]:
        lines = [f"{name} = {text}" for name, text in writer.lines(outcome)]
        state = [f"{_quoted(n)}: {writer.new_name(n)}" for n in outcome if n != NEW_PARAM]
        if len(", ".join(state)) < 60:
            return [*lines, f"return Stepped(new_p, {{{', '.join(state)}}})"]
        lines += under("state = {", (f"{x}," for x in state), TAB)
        return [*lines, "}", "return Stepped(new_p, state)"]

    state, lines = [name for name in variant.later if name != NEW_PARAM], []
    if variant.first:
        own = [name for name in state if formula.kinds[name] != "follows_count"]
        test = f"if {_quoted(own[0])} not in state:" if own else "if t == 1:"
        lines += under(test, block(variant.first), TAB)
    for name in state:
        start = Python(formula.kinds, False).text(variant.starts.get(name, ZERO))
        lines.append(f"{writer.variables[name]} = state.get({_quoted(name)}, {start})")
    lines += block(variant.later)
    if variant is formula.variants[-1]:
        return lines
    return under(f"if len(ar.shape(p)) in {list(variant.ranks)}:", lines, TAB)
