"""Ways to be wrong that nobody has listed: the rule's own step, with one line edited."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from functools import partial
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np

from steplaw.cases.case import Values
from steplaw.diagnosis.helpers import HELPERS, factored
from steplaw.diagnosis.hypothesis import FORMULA_DIFFERS, Explanation, Hypothesis
from steplaw.diagnosis.screen import Witness
from steplaw.diagnosis.sites import Edits, Site, editable, expression
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.arrays import Cells
from steplaw.rules.options import Option, Options
from steplaw.rules.step import State, Step, Stepped

MOST_WITHOUT_HELPER = 2  # expressions that have its form, but are written out
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_OF_A_NUMBER = (
    "-it",
    "ar.absolute(it)",
    "it * it",
    "ar.sqrt(it)",
    "ar.one - it",
    "ar.one + it",
    "ar.one / it",
    "ar.sign(it)",
)
_CONSTANTS = ("ar.zero", "ar.one", "ar.scalar(2)", "ar.scalar(0.5)")
_OF_A_COUNT = ("it - 1", "it + 1", "2 * it", "1")
_WORDS, _IT = re.compile(r"[\w.]+|[-+*/]"), re.compile(r"\bit\b")
_SIZES = tuple(10.0**exponent for exponent in range(-12, 4))


class _Visit(NamedTuple):
    value: Cells
    names: list[str]  # of the numbers that are at hand there


class Family(NamedTuple):
    """Hypotheses that differ only in a constant, which is to be measured."""

    make: Callable[[float], Hypothesis]
    guesses: tuple[float, ...] = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class Editor:
    """Only the expressions that a witness comes to are edited."""

    visits: Mapping[Site, _Visit]

    @classmethod
    def on(cls, witnesses: Iterable[Witness], known: Explanation) -> "Editor":
        visits: dict[Site, _Visit] = {}

        def watch(site: Site, value: object, names: Mapping[str, object]) -> None:
            variables = {n: x for n, x in names.items() if n != "it"}
            if is_dataclass(schedule := names.get("s")):
                variables |= {f"s.{name}": x for name, x in vars(schedule).items()}
            if is_dataclass(o := names.get("o")):  # an option that a variable hides
                variables |= {f"o.{n}": x for n, x in vars(o).items() if names.get(n, x) is not x}
            earlier = visits[site].names if site in visits else []
            at_hand = [*(n for n, x in variables.items() if _is_number(x)), *earlier]
            visits[site] = _Visit(value, list(dict.fromkeys(at_hand)))

        edits = {site: text for each in known.hypotheses for site, text in each.edits.items()}
        for witness in witnesses:
            with suppress(Exception):
                list(witness.results(known, editable(known.rule).edited(edits, watch)))
        return cls(visits)

    def simple(self) -> list[Hypothesis]:
        """Something is left out, has the other sign, or is mistaken for something else.

        Of those that come to the same, the shortest is the clearest, and so it comes first.
        """
        found = [
            {site: text}
            for site, x in self.visits.items()
            for text in _simplified(site.node, x.value)
        ]
        alike: dict[object, list[Site]] = {}
        for site, names in self._numbers():
            others = [name for name in (*names, "ar.scalar(t)") if name != site.text]
            found += [{site: text} for text in (*_OF_A_NUMBER, *_CONSTANTS, *others)]
            alike.setdefault((site.statement, site.text), []).append(site)
            if isinstance(site.node, ast.Call) and isinstance(site.node.func, ast.Name):
                alike.setdefault((site.function, site.node.func.id), []).append(site)
        for twice in (each for each in alike.values() if len(each) > 1):
            forms = (*self.visits[twice[0]].names, *_OF_A_NUMBER)
            found += [dict.fromkeys(twice, text) for text in forms]
        swapped = [_swap(*pair) for pair in self._in_one_line() if all(map(_is_name, pair))]
        return list(map(_edit, [*sorted(found, key=_growth), *swapped]))

    def compound(self) -> Iterator[Hypothesis]:
        """Something is added, one part of a line is taken for another, or a part is regrouped."""
        for site, names in self._numbers():
            forms = ["it + {}", "it - {}", "ar.maximum(it, {})"]
            if not site.is_factor:  # else it is the same as for the whole product
                forms += ["it * {}", "it / {}", "it * (ar.one - {})", "it / (ar.one - {})"]
            yield from (_edit({site: form.format(name)}) for name in names for form in forms)
            # Code may compute lr * g / root as lr * (g / root), and have its slip in the brackets.
            parts = factored(site.node)
            if parts and isinstance(scaled := expression(parts["scaled"]), ast.BinOp):
                slips = [*_simplified(scaled, np.float64()), *names]
                yield from (_edit({site: f"({parts['factor']}) * ({x})"}) for x in slips)
        for first, second in self._in_one_line():
            if not (_is_name(first) and _is_name(second)):
                yield from map(_edit, ({first: second.text}, {second: first.text}))
                yield _edit(_swap(first, second))

    def of_shared_helper(self) -> Iterator[Hypothesis]:
        """One helper computes all or most expressions of some form, and it has the slip."""
        for left_out, (form, parts_of) in product(range(MOST_WITHOUT_HELPER + 1), HELPERS):
            uses = {site: parts for site, _ in self._numbers() if (parts := parts_of(site.node))}
            if len(uses) > left_out:
                slips = _slips_in(expression(form), list(next(iter(uses.values()))))
                if left_out:  # a product that only some lines drop is an ignored option in each
                    slips = (x for x in slips if "ar.zero" not in x and x.strip("()") != "rest")
                for slip, sites in product(slips, combinations(uses, len(uses) - left_out)):
                    yield _edit({site: _filled(slip, uses[site]) for site in sites})

    def constants(self) -> Iterator[Family]:
        """A number in the formula is another, or a factor or a term has crept in."""
        for site, _ in self._numbers():
            is_one_number = not np.ndim(self.visits[site].value)
            if is_one_number and isinstance(site.node, ast.Call | ast.Attribute):
                yield Family(partial(_with_constant, site, "ar.scalar({!r})"), _SIZES)
        for site, _ in self._numbers():
            if not site.is_factor:
                yield Family(partial(_with_constant, site, "ar.scalar({!r}) * it"))
        for site, _ in self._numbers():
            yield Family(partial(_with_constant, site, "it + ar.scalar({!r})"), _SIZES[::3])

    def _numbers(self) -> list[tuple[Site, list[str]]]:
        return [(site, names) for site, (x, names) in self.visits.items() if _is_number(x)]

    def _in_one_line(self) -> Iterator[tuple[Site, Site]]:
        """Pairs of numbers, of which neither is part of the other."""
        for first, second in combinations((site for site, _ in self._numbers()), 2):
            if first.statement is second.statement and first.node not in ast.walk(second.node):
                yield first, second


def _is_name(site: Site) -> bool:
    return isinstance(site.node, ast.Name | ast.Attribute)


def _swap(first: Site, second: Site) -> Edits:
    return {first: second.text, second: first.text}


def _is_number(value: object) -> bool:
    return isinstance(value, np.ndarray | np.float64)


def _growth(edits: Edits) -> int:
    """How many more operations and names the line has."""
    site, text = next(iter(edits.items()))
    return len(_WORDS.findall(text)) - (1 if _IT.search(text) else len(_WORDS.findall(site.text)))


def _edit(edits: Edits) -> Hypothesis:
    return Hypothesis(FORMULA_DIFFERS, "", "the-update", edits=edits)


def _with_constant(site: Site, form: str, constant: float) -> Hypothesis:
    return replace(_edit({site: form.format(constant)}), is_fitted=True)


def _simplified(node: ast.expr, value: object) -> list[str]:
    if isinstance(value, bool | np.bool_):
        # Which branch a choice takes is for the choices to say.
        return [] if "chosen" in ast.unparse(node) else ["True", "False"]
    if isinstance(value, int):
        return list(_OF_A_COUNT)
    if not _is_number(value):
        return []
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            a, b, sign = (
                f"({ast.unparse(left)})",
                f"({ast.unparse(right)})",
                _OPERATORS[type(operator)],
            )
            others = [f"{a} {other} {b}" for other in _OPERATORS.values() if other != sign]
            return [a, b, *others, f"{b} - {a}", f"{b} / {a}", f"ar.maximum({a}, {b})"]
        case ast.Call(ast.Attribute(_, name), arguments):
            given = [f"({ast.unparse(each)})" for each in arguments]
            if name in ("maximum", "minimum"):
                return [
                    *given,
                    f"ar.minimum({', '.join(given)})",
                    f"ar.maximum({', '.join(given)})",
                    " + ".join(given),
                ]
            if name == "power":
                return [given[0], f"{given[0]} * ar.scalar({given[1]})"]
            if name == "select":  # the other way round, and with 0 on the other side
                test, above, below = given
                return [
                    *given,
                    f"ar.select({test}, {below}, {above})",
                    f"ar.select(-{test}, {below}, {above})",
                ]
            return given
        case ast.Call(_, arguments):
            return list(map(ast.unparse, arguments))
    return []


def _slips_in(node: ast.expr, names: list[str]) -> Iterator[str]:
    """Each way to write it with one simple edit."""
    text = ast.unparse(node)
    yield from (_filled(form, {"it": text}) for form in _OF_A_NUMBER)
    yield from (*_CONSTANTS, *names, *_simplified(node, np.float64()))
    if isinstance(node, ast.BinOp):
        left, right = ast.unparse(node.left), ast.unparse(node.right)
        sign = _OPERATORS[type(node.op)]
        yield from (f"({each}) {sign} ({right})" for each in _slips_in(node.left, names))
        yield from (f"({left}) {sign} ({each})" for each in _slips_in(node.right, names))


def _filled(form: str, parts: Mapping[str, str]) -> str:
    return _WORDS.sub(lambda word: f"({parts[word[0]]})" if word[0] in parts else word[0], form)


def mistaken_options(options: Sequence[Option]) -> Iterator[Hypothesis]:
    for option, other in permutations(options, 2):
        if (option.is_flag, option.is_count) == (other.is_flag, other.is_count):
            text, mistake = (
                f"it takes {other.name} for {option.name}",
                partial(_taking, other.name, option.name),
            )
            yield Hypothesis(FORMULA_DIFFERS, text, option.clause, options=mistake)


def _taking(other: str, name: str, values: Values) -> Values:
    return {**values, name: values[other]}


def measured(options: Sequence[Option], values: Values) -> Iterator[Family]:
    """An option, or every move, is off by a constant."""
    for spares_decay in (False, True):
        yield Family(partial(_scaled_moves, spares_decay))
    for option in options:
        if not (option.is_flag or option.is_count):
            yield Family(partial(_held, option), (values[option.name], *_SIZES))
            yield Family(partial(_scaled_option, option))


def _held(option: Option, constant: float) -> Hypothesis:
    id, text = (
        f"{option.name.replace('_', '-')}-fixed",
        f"it steps as if {option.name} were {constant:g}",
    )
    return Hypothesis(
        id,
        text,
        option.clause,
        options=lambda values: {**values, option.name: constant},
        is_fitted=True,
    )


def _scaled_option(option: Option, factor: float) -> Hypothesis:
    id, text = (
        f"{option.name.replace('_', '-')}-scaled",
        f"{option.name} is multiplied by {factor:.7g}",
    )

    def scaled(values: Values) -> Values:
        return {**values, option.name: factor * values[option.name]}

    return Hypothesis(id, text, option.clause, options=scaled, is_fitted=True)


def _scaled_moves(spares_decay: bool, factor: float) -> Hypothesis:
    moves = "every move, apart from weight decay," if spares_decay else "every move"
    text = (
        f"{moves} is {abs(factor):.7g} times {'too large' if abs(factor) > 1 else 'the right size'}"
    )
    if factor < 0:
        text = f"{moves} goes the wrong way" if factor == -1 else f"{text}, and goes the wrong way"

    def scaling(inner: Step) -> Step:
        def step(
            ar: Arithmetic[N], o: Options, p: N, g: N, state: State[N], *rest: object
        ) -> Stepped[N]:
            start = inner(ar, o, p, ar.zero * g, {}, *rest).param if spares_decay else p
            stepped = inner(ar, o, p, g, state, *rest)
            moved = start + ar.scalar(factor) * ar.kept(stepped.param - start)
            return replace(stepped, param=moved)

        return step

    return Hypothesis("move-scaled", text, "the-update", around_step=scaling, is_fitted=True)
