"""What every rule does on IEEE floats, under its default profile, in float32 and float64."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import z3

from proofs import drivers
from proofs.drivers import RULES, Step, combinations
from proofs.provers.counts import LATER_STEP
from proofs.provers.floats import FORMATS, Claim, Inputs, for_all
from proofs.provers.laws import finite, same_number
from proofs.provers.solver import Term
from proofs.theorem import Claims, by_z3
from steplaw.numbers import tensors
from steplaw.numbers.profiles import CAFFE2, PLAIN
from steplaw.numbers.rounded import Float
from steplaw.rules import regression
from steplaw.rules.options import lift
from steplaw.rules.step import Stepped

Values = Mapping[str, Any]  # a name for an option that is on, or 0, or a flag
Relation = Callable[[Term, Term], Term]

_UNCAPPED = tuple(name for name in RULES if name != "adafactor")


@dataclass(frozen=True)
class _Run:
    """One step on one cell, with every input unknown. "p" is the parameter."""

    options: Any
    g: Term
    before: Mapping[str, Term]
    after: Mapping[str, Term]

    @property
    def rate(self) -> Term:
        return next(iter(vars(self.options).values())).value


def _on_a_matrix_of_one(step: Step, ar: Any, o: Any, p: Any, g: Any, state: Values, t: int) -> Any:
    whole = tensors.TensorArithmetic(ar)

    def matrices(cells: Values) -> dict[str, Any]:
        return {
            name: tensors.WholeTensor(whole, [[x]])
            for name, x in cells.items()
            if isinstance(x, Float)
        }

    inputs = matrices({"p": p, "g": g}).values()
    stepped = step(whole, replace(o, **matrices(vars(o))), *inputs, matrices(state), t)
    return Stepped(
        stepped.param.cells.item(), {n: x.cells.item() for n, x in stepped.state.items()}
    )


def _run(name: str, values: Values, x: Inputs) -> _Run:
    ar = x.arithmetic(CAFFE2 if name == "storm.caffe2" else PLAIN)
    options = partial(lift, values=values, scalar=lambda option: ar.scalar(x.option(option)))
    p, g, h, state = (ar.cell(x.cell(each)) for each in ("p", "g", "h", "state"))
    rule = RULES[name]
    o = options(rule.options_type)
    if name == "regression":
        share = drivers.regression_step(ar, o, regression.Share([p], [state]), [g], h)
        before, after = {"p": p}, {"p": share.weights[0]}
    else:
        names = *rule.state_of_kind("like_param"), *rule.small_state
        known = {each: ar.cell(x.cell(each)) for each in names}
        step = partial(_on_a_matrix_of_one, rule.step) if rule.ranks else rule.step
        second = [h] if rule.takes_two_gradients else []
        present = {n: known[n] for n in rule.small_state} if values["first"] else known
        stepped = step(ar, o, p, g, present, x.count(LATER_STEP), *second)
        before, after = {"p": p, **known}, {"p": stepped.param, **stepped.state}
    terms = ({key: x.term(value) for key, value in cells.items()} for cells in (before, after))
    return _Run(o, x.term(g), *terms)


def _for_each(names: tuple[str, ...], claim: Callable[..., Claim]) -> Claims:
    for fmt, name in product(FORMATS, names):
        # Elsewhere a first step is a later one from some state.
        firsts = (False, True) if name in ("sgd", "sgd.executorch", "storm") else (False,)
        for values, first in product(combinations(RULES[name], str), firsts):
            yield for_all(fmt, partial(claim, name, {**values, "first": first}))


def _holds_a_velocity(name: str, values: Values) -> bool:
    if name == "regression":
        return not values["adagrad"]
    return name == "sgd.keras" and bool(values["momentum"])


@by_z3(
    *_UNCAPPED,
    control="a zero rate is said to stop Keras's momentum too",
    names=("sgd.keras",),
    coasts=lambda *_: False,
)
def special_rates(
    names: tuple[str, ...] = _UNCAPPED, coasts: Callable[..., bool] = _holds_a_velocity
) -> Claims:
    """A NaN rate makes p NaN. An infinite rate makes it infinite or NaN. A rate of +0.0 or -0.0
    leaves it the same number or makes it NaN, except where the rate lies inside the momentum (Keras
    and `regression`). For every combination of options, from any state, in float32 and float64
    under the default profile. STORM's rate is k. A tensor has one cell. It is not claimed of
    Adafactor, which caps its rate."""

    def claim(name: str, values: Values, x: Inputs) -> Claim:
        run = _run(name, values, x)
        rate, p, after = x.option_term(run.rate), run.before["p"], run.after["p"]
        stays = z3.Or(same_number(after, p), z3.fpIsNaN(after), coasts(name, values))
        return Claim(
            z3.And(
                z3.Implies(z3.fpIsNaN(rate), z3.fpIsNaN(after)),
                z3.Implies(z3.fpIsInf(rate), z3.Not(finite(after))),
                z3.Implies(z3.fpIsZero(rate), stays),
            ),
            focus=x.unknowns[next(iter(vars(run.options)))],
        )

    return _for_each(names, claim)


@by_z3("storm", "storm.caffe2", control="it is said to rise at every step", relation=operator.gt)
def sum_of_squares_never_falls(relation: Relation = operator.ge) -> Claims:
    """In both STORMs, a sum of squares S >= 0 and a gradient g that is not NaN give S' >= S, in
    float32 and float64, overflow included. This is proved for a gradient of one cell, together
    with the step that extends it to any number: the rounded sum of two terms >= 0 is >= 0."""

    def one_cell(name: str, values: Values, x: Inputs) -> Claim:
        run = _run(name, values, x)
        given = [run.before["grad_sq_sum"] >= 0, z3.Not(z3.fpIsNaN(run.g))]
        return Claim(relation(run.after["grad_sq_sum"], run.before["grad_sq_sum"]), given)

    def longer_sum(x: Inputs) -> Claim:
        ar = x.arithmetic(PLAIN)
        terms = [ar.cell(x.cell("earlier")), ar.cell(x.cell("square"))]
        return Claim(x.term(ar.sum(terms)) >= 0, given=[x.term(term) >= 0 for term in terms])

    yield from _for_each(("storm", "storm.caffe2"), one_cell)
    yield from (for_all(fmt, longer_sum) for fmt in FORMATS)


@by_z3("adagrad", control="it is said to rise at every step", relation=operator.gt)
def adagrad_rounded_sum_never_falls(relation: Relation = operator.ge) -> Claims:
    """A sum s >= 0 gives s' >= s or NaN: for every combination of options, in float32 and float64
    under `plain`, overflow included."""

    def claim(name: str, values: Values, x: Inputs) -> Claim:
        run = _run(name, values, x)
        before, after = run.before["sum"], run.after["sum"]
        return Claim(z3.Or(relation(after, before), z3.fpIsNaN(after)), [before >= 0])

    return _for_each(("adagrad",), claim)


# Each rule's mean square of the gradients, with its decay rate.
_MEAN_SQUARES = {
    **dict.fromkeys(("adam", "adamw", "nadam", "radam", "lamb"), ("exp_avg_sq", "beta2")),
    "rmsprop": ("square_avg", "alpha"),
    "adadelta": ("square_avg", "rho"),
}


@by_z3(*_MEAN_SQUARES, control="the decay rate may reach 2", is_long=True, limit=2)
def rounded_mean_square_is_never_negative(limit: int = 1) -> Claims:
    """If beta2, alpha or rho lies in [0, 1], then a mean square of the gradients that is >= 0
    never becomes negative: for every combination of options, in float32 and float64 under
    `plain`."""

    def claim(name: str, values: Values, x: Inputs) -> Claim:
        state, option = _MEAN_SQUARES[name]
        run = _run(name, values, x)
        decay = x.option_term(getattr(run.options, option).value)
        given = [decay >= 0, decay <= limit, run.before[state] >= 0]
        return Claim(z3.Not(run.after[state] < 0), given, focus=decay)

    return _for_each(tuple(_MEAN_SQUARES), claim)
