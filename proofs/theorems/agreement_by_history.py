"""The rules whose spec is a function of a history equal that spec.

The parameter is a new unknown before every step. That covers the run in which each step starts
where the last has ended, and keeps the expressions short.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
from sympy import Expr, Symbol, symarray, symbols

import spec.adafactor
import spec.muon
from proofs.drivers import (
    RULES,
    SHAPES,
    Step,
    combinations,
    forgetful,
    late,
    trajectory_of,
    with_options,
)
from proofs.outcome import PROVED, all_of, refuted
from proofs.provers.identities import equal
from proofs.provers.symbols import Real, options, run, run_on_tensors
from proofs.theorem import Claims, Theorem, by_enumeration, by_sympy
from spec.histories import Written
from spec.principles import Point
from spec.tensors import cellwise
from steplaw.numbers.tensors import Tensor
from steplaw.rules import BUILT_IN, adafactor, muon
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule

Shape = tuple[int, ...]

STEPS = {"radam": 6, "adafactor": 2, "muon": 2}  # RAdam cannot switch before step 6
CLOCK = (1, 3, 4, 5, 6, 7)  # the optimizer's steps, of which the parameter has missed the second
GIVEN = {"adamax": [Symbol("beta2") >= 0]}


def _steps(rule: Rule) -> int:
    return STEPS.get(rule.family, 3)


def _inputs(letter: str, shape: Shape, steps: int) -> list[Any]:
    names = [f"{letter}{t}" for t in range(1, steps + 1)]
    return [symarray(name, shape) if shape else Symbol(name) for name in names]


@cache
def _specified(name: str, chosen: tuple[Any, ...], shape: Shape, steps: int, **values: Any) -> Any:
    rule = RULES[name].choose(**dict(chosen))
    params, gradients = (_inputs(letter, shape, steps) for letter in "pg")
    keywords = spell(rule.upstream_spellings, values) | {"lr": _inputs("lr", (), steps)}
    clock = {"clock": CLOCK} if rule.shares_count else {}
    return trajectory_of(rule)(Written(params), gradients, **keywords, **clock)


def _cells(point: Any) -> list[Expr]:
    parts = [point.param, *(point.state[name] for name in sorted(point.state))]
    return [cell for part in parts for cell in np.ravel(part)]


def _follows_spec(rule: Rule, step: Step, values: Mapping[str, Any], shape: Shape) -> Claims:
    def specified(rule: Rule, steps: int) -> Any:
        return _specified(rule.family, tuple(rule.chosen.items()), shape, steps, **values)

    steps = _steps(rule)
    points = [Point(None), *specified(rule, steps)]
    inputs = zip(
        _inputs("p", shape, steps),
        _inputs("g", shape, steps),
        _inputs("lr", (), steps),
        strict=True,
    )
    # A wrong rule shows most plainly at the last step, so that comes first.
    for n, (p, g, rate) in reversed(list(enumerate(inputs))):
        # It starts from the spec's state, which the step before is shown to leave.
        state, after = dict(points[n].state), points[n + 1]
        t = CLOCK[n] if rule.shares_count else n + 1
        for name in set(rule.shared_state) & set(state):  # another parameter has kept it going
            state[name] = specified(rule.choose(count="own"), t - 1)[-1].state[name]
        o = options(rule.options_type, **{**values, "lr": rate})
        stepped = (run_on_tensors if shape else run)(step, o, p, g, state, t=t)
        found, expected = ({k: np.shape(x) for k, x in z.state.items()} for z in (stepped, after))
        if found != expected:
            yield refuted(f"the state is {found}, not {expected}")
        yield equal(_cells(stepped), _cells(after), GIVEN.get(rule.family, ()), is_long=True)


@contextmanager
def _any_iteration(shape: Shape) -> Iterator[None]:
    """Puts X -> w X + N in place of Muon's polynomial, in the rule and in the spec alike."""
    weight, offset = Symbol("w"), symarray("n", shape)

    def in_spec(x: Any, *_: Any) -> Any:
        return x * weight + (offset if x.shape == shape else offset.T)

    def in_rule(ar: Any, _: Any, x: Tensor) -> Tensor:
        return Tensor(ar, cellwise(Real, in_spec(cellwise(lambda cell: cell.expr, x.cells))))

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(spec.muon, "odd_polynomial", in_spec))
        stack.enter_context(mock.patch.object(muon, "newton_schulz", in_rule))
        yield


def _in_dialects(dialects: Sequence[Rule], step: Step) -> Claims:
    shapes = SHAPES.get(dialects[0].family, [()])
    for values, shape, rule in product(combinations(dialects[0], Symbol), shapes, dialects):
        needed = [rule.open_choices[name].needs for name in rule.requested]
        if needed and not any(name is None or values[name] for name in needed):
            continue  # with those options off, it is the rule's own dialect
        with _any_iteration(shape):
            outcome = all_of(_follows_spec(rule, step, values, shape))
        yield outcome


def _equals_spec(name: str, control: str, wrong: Callable[[Step], Step], more: str = "") -> Theorem:
    rule = RULES[name]
    statement = (
        f"Over the reals, the first {_steps(rule)} steps of `{name}` give the parameter and the "
        "state that its spec gives: for every combination of options, all their values, any "
        "gradients, and any parameter and rate at each step, wherever the steps are defined. "
    )
    claims = partial(_in_dialects, [rule], step=rule.step)
    arguments = {"step": wrong(rule.step)}
    return Theorem(
        f"{name}-equals-spec",
        (statement + more).strip(),
        "SymPy",
        (name,),
        claims,
        control,
        arguments,
    )


def _misreading(**changes: Callable[[Any], Any]) -> Callable[[Step], Step]:
    return partial(with_options, changes=lambda o: {name: f(o) for name, f in changes.items()})


nadam = _equals_spec("nadam", "steps are counted from 2", late)
radam = _equals_spec(
    "radam",
    "eps is doubled, which shows only after the switch",
    _misreading(eps=lambda o: o.eps + o.eps),
    "Step 6 lies on either side of the switch, depending on beta2.",
)
adamax = _equals_spec("adamax", "the state is forgotten", forgetful, "beta2 must not be negative.")
adadelta = _equals_spec("adadelta", "the averages are forgotten", forgetful)
lion = _equals_spec(
    "lion", "beta2 also weighs the sign's argument", _misreading(beta1=lambda o: o.beta2)
)
lamb = _equals_spec("lamb", "steps are counted from 2", late, "The tensor has two cells.")
adafactor_itself = _equals_spec(
    "adafactor",
    "eps2 is taken for eps1",
    _misreading(eps1=lambda o: o.eps2),
    "The tensor is a 2 by 3 matrix, or a vector of two cells.",
)
muon_itself = _equals_spec(
    "muon",
    "Nesterov is ignored",
    _misreading(nesterov=lambda o: False),
    "The matrix is 2 by 3 or 3 by 2, and ns_steps is 5. On both sides, the polynomial is replaced "
    "by any map X -> w X + N: the polynomial itself is the subject of muon-iteration-equals-spec.",
)


def _every_combination(rule: Rule) -> Iterator[Rule]:
    return (rule.choose(**chosen) for chosen in rule.dialects() if chosen != rule.chosen)


def _singly_and_named(rule: Rule) -> Iterator[Rule]:
    named = [each.chosen for each in BUILT_IN.values() if each.family == rule.family]
    return (
        each
        for each in _every_combination(rule)
        if len(each.requested) == 1 or each.chosen in named
    )


def _dialects_equal_spec(name: str, dialects: Callable[[Rule], Iterator[Rule]]) -> Theorem:
    rule = RULES[name]
    statement = f"The same holds for every combination of the choices of `{name}`."
    if dialects is _singly_and_named:
        statement = (
            f"The same holds for each value of each choice of `{name}`, with the other choices at "
            "their defaults, and for each of its named dialects."
        )
    claims = partial(_in_dialects, list(dialects(rule)), step=rule.step)
    wrong = {"step": with_options(rule.step, lambda o: {"chosen": rule.chosen})}
    control = "the choices are ignored"
    return Theorem(
        f"{name}-dialects-equal-spec", statement, "SymPy", (name,), claims, control, wrong, True
    )


lion_dialects = _dialects_equal_spec("lion", _every_combination)
adadelta_dialects = _dialects_equal_spec("adadelta", _every_combination)
adamax_dialects = _dialects_equal_spec("adamax", _every_combination)
nadam_dialects = _dialects_equal_spec("nadam", _every_combination)
radam_dialects = _dialects_equal_spec("radam", _singly_and_named)
lamb_dialects = _dialects_equal_spec("lamb", _every_combination)
adafactor_dialects = _dialects_equal_spec("adafactor", _singly_and_named)
muon_dialects = _dialects_equal_spec("muon", _singly_and_named)


@by_sympy("muon", control="b and c are swapped", order=(0, 2, 1))
def muon_iteration_equals_spec(order: tuple[int, ...] = (0, 1, 2)) -> Claims:
    """Over the reals, one iteration on any 2 by 2 or 2 by 3 matrix X gives the spec's polynomial
    a X + b X (X'X) + c X (X'X)^2, for all a, b and c. On the transpose of any 3 by 2 matrix, it
    gives the transpose of that polynomial."""
    coefficients = symbols("a b c")
    named = {f"ns_{letter}": coefficients[i] for letter, i in zip("abc", order, strict=True)}
    o = options(muon.MUON.options_type, **named)
    for rows, columns in ((2, 2), (2, 3), (3, 2)):
        x = symarray("x", (rows, columns))
        expected = spec.muon.odd_polynomial(x, coefficients)
        if rows > columns:
            x, expected = x.T, expected.T
        yield equal([*run_on_tensors(muon.newton_schulz, o, x).flat], [*expected.flat])


@by_enumeration("adafactor", control="the spec is given the axes in reverse", read=reversed)
def adafactor_axes_equal_spec(read: Callable[[Shape], Iterable[int]] = tuple) -> Claims:
    """Under each value of the choice `factors`, the rule factors the axes that its spec does: for
    every shape of up to four dimensions whose sides are 1, 16, 17, 127, 128 or 129."""
    shapes = [each for n in range(5) for each in product((1, 16, 17, 127, 128, 129), repeat=n)]
    for kind in adafactor.ADAFACTOR.open_choices["factors"].values:
        o = options(adafactor.ADAFACTOR.choose(factors=kind).options_type)
        for shape in shapes:
            try:
                found: object = adafactor.factored_axes(o, shape)
            except ValueError as error:  # the claim is that there is an answer, too
                found = error
            expected = spec.adafactor.table_axes(tuple(read(shape)), kind)
            yield PROVED if found == expected else refuted(f"{kind}, {shape}: {found}")
