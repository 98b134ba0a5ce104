"""Every rule equals its spec.

The spec computes each point from the whole history, so it can be run only for a known number of
steps. `closed_forms` carries the state on to every later step.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from typing import Any

from sympy import Expr, S, Symbol, symbols

import spec.adagrad
import spec.adam
import spec.regression
import spec.rmsprop
import spec.sgd
import spec.sgd_dialects
import spec.storm
import spec.storm_caffe2
from proofs import drivers
from proofs.drivers import (
    BY_HISTORY,
    CELLWISE,
    Step,
    Tensor,
    combinations,
    forgetful,
    late,
    trajectory_of,
    with_options,
)
from proofs.outcome import refuted
from proofs.provers.identities import equal
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, Theorem, by_sympy
from spec.principles import Point
from steplaw.rules import regression, storm, storm_caffe2
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule, Stepped

STEPS = 3
START = Symbol("p")
GRADIENTS = symbols(f"g1:{STEPS + 1}")
RATES = symbols(f"lr1:{STEPS + 1}")
BETA2 = Symbol("beta2")


CLOCK = (1, 3, 4)  # the optimizer's steps, of which the parameter has missed the second


@cache
def _specified(rule: Rule, **values: Any) -> Any:
    keywords = spell(rule.upstream_spellings, values) | {rule.rate.name: RATES}
    clock = {"clock": CLOCK} if rule.shares_count else {}
    return trajectory_of(rule)(START, GRADIENTS, **keywords, **clock)


def _parts(point: Point[Expr] | Stepped[Any], g: Expr) -> list[Expr]:
    left = g if point.grad is None else point.grad
    return [point.param, left, *(point.state[name] for name in sorted(point.state))]


def _follows_spec(rule: Rule, step: Step, values: dict[str, Any]) -> Claims:
    points = _specified(rule, **values)
    found: list[Expr] = []
    expected: list[Expr] = []
    # Each step starts from the spec's last point, which the same claim shows to be the rule's.
    counts = CLOCK if rule.shares_count else range(1, STEPS + 1)
    for before, after, g, rate, t in zip(
        [Point(START), *points], points, GRADIENTS, RATES, counts, strict=False
    ):
        o = options(rule.options_type, **values | {rule.rate.name: rate})
        stepped = run(step, o, before.param, g, before.state, t=t)
        if stepped.state.keys() != after.state.keys():
            yield refuted(f"the state is {sorted(stepped.state)}, not {sorted(after.state)}")
        found += _parts(stepped, g)
        expected += _parts(after, g)
    yield equal(found, expected, given=[BETA2 >= 0, BETA2 < 1] if "beta2" in values else [])


def _in_its_own_dialect(rule: Rule, step: Step) -> Claims:
    for values in combinations(rule, Symbol):
        yield from _follows_spec(rule, step, values)


def _in_every_dialect(rule: Rule, step: Step) -> Claims:
    """A choice that needs an option is varied only where that option is on."""
    for values in combinations(rule, Symbol):
        for chosen in rule.dialects(on=[name for name, value in values.items() if value]):
            yield from _follows_spec(rule.choose(**chosen), step, values)


def _equals_spec(name: str, control: str, wrong: Step) -> Theorem:
    statement = (
        f"Over the reals, the first {STEPS} steps of `{name}` give the parameter, the state and "
        "the gradient left behind that its spec gives: for every combination of options, all "
        "their values, any start, any gradients and a new rate at each step, wherever the steps "
        "are defined."
    )
    statement += " beta2 must lie in [0, 1)." if name in ("adam", "adamw") else ""
    claims = partial(_in_its_own_dialect, CELLWISE[name], step=CELLWISE[name].step)
    return Theorem(
        f"{name}-equals-spec", statement, "SymPy", (name,), claims, control, {"step": wrong}
    )


def _dialects_equal_spec(rule: Rule) -> Theorem:
    statement = f"The same holds for every combination of the choices of `{rule.name}`."
    claims = partial(_in_every_dialect, rule, step=rule.step)
    wrong = with_options(rule.step, lambda o: {"chosen": rule.chosen})
    name, control = f"{rule.name}-dialects-equal-spec", "the choices are ignored"
    return Theorem(name, statement, "SymPy", (rule.name,), claims, control, {"step": wrong}, True)


def _step(name: str) -> Step:
    return CELLWISE[name].step


_undampened = with_options(_step("sgd"), lambda o: {"dampening": None})
_subtracting = with_options(_step("sgd.autodiff"), lambda o: {"lr": -o.lr})
_coupled = with_options(_step("adam"), lambda o: {"chosen": CELLWISE["adam"].chosen})

sgd = _equals_spec("sgd", "dampening is ignored", _undampened)
tape = _equals_spec("sgd.tape", "auto-diff's step, which adds", _step("sgd.autodiff"))
executorch = _equals_spec("sgd.executorch", "PyTorch's step, which spares g", _step("sgd"))
autodiff = _equals_spec("sgd.autodiff", "PyTorch's step, which subtracts", _subtracting)
keras = _equals_spec("sgd.keras", "the velocity is forgotten", forgetful(_step("sgd.keras")))
onnx = _equals_spec("sgd.onnx", "beta also weighs the first gradient", late(_step("sgd.onnx")))
adam = _equals_spec("adam", "steps are counted from 2", late(_step("adam")))
adamw = _equals_spec("adamw", "Adam's step, whose decay enters the moments", _coupled)
adagrad = _equals_spec("adagrad", "the rate decays a step early", late(_step("adagrad")))
rmsprop = _equals_spec("rmsprop", "the averages are forgotten", forgetful(_step("rmsprop")))
globals().update(
    (f"{name}_dialects", _dialects_equal_spec(rule))
    for name, rule in CELLWISE.items()
    if rule.choices and rule.family == name and name not in BY_HISTORY
)


def _vectors(letter: str, width: int = 2) -> list[Sequence[Expr]]:
    return [symbols(f"{letter}{t}_:{width}") for t in range(1, STEPS + 1)]


def _tensor_numbers(point: Point[Any], state: str) -> list[Expr]:
    return [*point.param, *point.state[state], point.state["grad_sq_sum"]]


@by_sympy(
    "storm",
    control="the second gradient is ignored",
    step=lambda ar, o, before, g, h: drivers.storm_step(ar, o, before, g, g),
)
def storm_equals_spec(step: Step = drivers.storm_step) -> Claims:
    """Over the reals, the first 3 steps of `storm` on two cells give the parameters, estimates and
    sum of squares that its spec gives, for all options, starts and gradients."""
    values = {name: Symbol(name) for name in "kwc"}
    start, gradients = symbols("p:2"), list(zip(_vectors("g"), _vectors("h"), strict=True))
    tensor = Tensor([Stepped(p, {}) for p in start], S.Zero)
    points = spec.storm.trajectory(start, gradients, **values)
    for (g, h), point in zip(gradients, points, strict=True):
        tensor = run(step, options(storm.STORM.options_type, **values), tensor, g, h)
        yield equal(tensor.numbers(), _tensor_numbers(point, "estimate"))


@by_sympy(
    "storm.caffe2",
    control="a repeated row is applied only once",
    step=lambda ar, o, before, listed: drivers.caffe2_step(ar, o, before, [*dict(listed).items()]),
)
def caffe2_equals_spec(step: Step = drivers.caffe2_step) -> Claims:
    """Over the reals, `storm.caffe2` on two cells gives the parameters, moments and sum of squares
    that its spec gives, for all options, starts and gradients: in 3 dense steps, and in 3 sparse
    steps with rows out of order, repeated and left out."""
    values = {name: Symbol(name) for name in ("lr", "momentum", "beta", "grad_sq_init")}
    start, gradients = symbols("p:2"), _vectors("g")
    dense = [list(enumerate(g)) for g in gradients]
    rows = [(1, 0), (1, 1), (0,)]
    sparse = [list(zip(*each, strict=False)) for each in zip(rows, gradients, strict=True)]
    for listings, points in (
        (sparse, spec.storm_caffe2.sparse_trajectory(start, sparse, **values)),
        (dense, spec.storm_caffe2.trajectory(start, gradients, **values)),
    ):
        tensor = Tensor([Stepped(p, {}) for p in start], values["grad_sq_init"])
        for listed, point in zip(listings, points, strict=True):
            tensor = run(
                step, options(storm_caffe2.CAFFE2_STORM.options_type, **values), tensor, listed
            )
            yield equal(tensor.numbers(), _tensor_numbers(point, "moment"))


@by_sympy(
    "regression",
    control="eps is left out",
    step=with_options(drivers.regression_step, lambda o: {"eps": o.eps - o.eps}),
)
def regression_equals_spec(step: Step = drivers.regression_step) -> Claims:
    """Over the reals, the first 3 updates of `regression` on one or two coordinates give the
    weights and accumulators that its spec gives by differentiating the loss: under both
    accumulator rules, for all options, starts and rows."""
    values = {name: Symbol(name) for name in ("lr", "momentum", "eps")}
    for width, accumulator in product((1, 2), ("momentum", "adagrad")):
        start = symbols(f"w:{width}")
        rows = list(zip(_vectors("x", width), symbols(f"y1:{STEPS + 1}"), strict=True))
        o = options(regression.REGRESSION.options_type, **values, adagrad=accumulator == "adagrad")
        whole = regression.Share(start, [S.Zero] * width)
        points = spec.regression.trajectory(start, rows, **values, accumulator=accumulator)
        for row, point in zip(rows, points, strict=True):
            whole = run(step, o, whole, *row)
            expected = [*point.param, *point.state["accumulator"]]
            yield equal([*whole.weights, *whole.accumulators], expected)
