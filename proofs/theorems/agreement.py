"""Every rule equals its spec, after any number of steps (proofs/induction.py)."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any
from unittest import mock

from sympy import S, Symbol, symarray, symbols

import spec.adafactor
import spec.muon
import spec.regression
from proofs import drivers
from proofs.drivers import RULES, Step, forgetful, late, with_options
from proofs.induction import Induction, any_past, in_every_case, same_point
from proofs.outcome import PROVED, Outcome, all_of, refuted
from proofs.provers.branches import Path
from proofs.provers.cells import AnyMap
from proofs.provers.counts import ANY_STEP, LATER_STEP, Count
from proofs.provers.identities import equal
from proofs.provers.symbols import Real, options, run, run_on_tensors
from proofs.theorem import Claims, Theorem, by_enumeration, by_sympy
from spec.histories import History, Resumed
from spec.principles import Point, exact
from spec.tensors import Cells, tensor
from steplaw.rules import adafactor, muon, regression

Proof = Callable[..., Claims]  # takes an `Induction` and a step

SIDES = tuple(map(Count, symbols("side:3", integer=True, positive=True)))


def _theorems(
    name: str, control: str, wrong: Step, more: str = "", proof: Proof = Induction.claims, **on: Any
) -> Iterator[Theorem]:
    """For the rule as it stands, and under all its choices."""
    rule = RULES[name]
    statement = (
        f"Over the reals, every step of `{name}` gives the parameter and the state that its spec "
        "gives, wherever both are defined. By induction: for any start and gradients, and any "
        f"options, which may change at each step. {more}"
    ).strip()
    claims = partial(proof, Induction(rule, **on), step=rule.step)
    yield Theorem(
        f"{name}-equals-spec", statement, "SymPy", (name,), claims, control, {"step": wrong}
    )
    if rule.choices.keys() - {"count"} and rule.family == name:  # a step is handed its count
        yield Theorem(
            f"{name}-dialects-equal-spec",
            f"The same holds for every combination of the choices of `{name}`.",
            "SymPy",
            (name,),
            partial(proof, Induction(rule, in_every_dialect=True, **on), step=rule.step),
            "the choices are ignored",
            {"step": with_options(rule.step, lambda o: {"chosen": rule.chosen})},
            is_long=True,
        )


def _step(name: str) -> Step:
    return RULES[name].step


def _misreading(name: str, **changes: Callable[[Any], Any]) -> Step:
    return with_options(_step(name), lambda o: {option: f(o) for option, f in changes.items()})


def _without_second_gradient(ar: Any, o: Any, p: Any, g: Any, state: Any, t: int, h: Any) -> Any:
    return _step("storm")(ar, o, p, g, state, t, g)


@contextmanager
def _factoring(axes: tuple[int, int] | None) -> Iterator[None]:
    with (
        mock.patch.object(adafactor, "factored_axes", lambda *_: axes),
        mock.patch.object(spec.adafactor, "table_axes", lambda *_: axes),
    ):
        yield


def _whichever_axes(induction: Induction, step: Step) -> Claims:
    """The axes depend on the lengths of the sides, which are not known here."""
    for rank in (2, 3, 1, 0):
        for axes in (*combinations(range(rank), 2), None):
            with _factoring(axes):
                outcome = all_of(replace(induction, shapes=[SIDES[:rank]]).claims(step))
            yield outcome


def _whichever_iteration(induction: Induction, step: Step) -> Claims:
    def of_rule(ar: Any, x: Real, *coefficients: Real) -> Real:
        return Real(AnyMap(x.expr, *(each.expr for each in coefficients)), x.axes)

    with (
        mock.patch.object(muon, "newton_schulz", of_rule),
        mock.patch.object(spec.muon, "odd_polynomial", lambda x, row: AnyMap(x, *map(exact, row))),
    ):
        outcome = all_of(induction.claims(step))
    yield outcome


_ANY_SIZE = "The tensor has any number of cells."
_SHORT, _LONG = SIDES[0], SIDES[0] + SIDES[1]
_MATRICES = [(_LONG, _SHORT), (_SHORT, _LONG), (_SHORT, _SHORT)]
_TABLE = "[(8,-22,16),(4,-2.75,0.5),(2,-1.5,0.375)]"
THEOREMS = [
    *_theorems("sgd", "dampening is ignored", _misreading("sgd", dampening=lambda o: None)),
    *_theorems("sgd.tape", "auto-diff's step, which adds", _step("sgd.autodiff")),
    *_theorems(
        "sgd.executorch",
        "PyTorch's step, which spares g",
        _step("sgd"),
        "It also leaves the gradient as the spec does.",
    ),
    *_theorems(
        "sgd.autodiff",
        "PyTorch's step, which subtracts",
        _misreading("sgd.autodiff", lr=lambda o: -o.lr),
    ),
    *_theorems("sgd.keras", "the velocity is forgotten", forgetful(_step("sgd.keras"))),
    *_theorems("sgd.onnx", "beta also weighs the first gradient", late(_step("sgd.onnx"))),
    *_theorems("adam", "steps are counted from 2", late(_step("adam"))),
    *_theorems(
        "adamw",
        "Adam's step, whose decay enters the moments",
        _misreading("adam", chosen=lambda o: RULES["adam"].chosen),
    ),
    *_theorems("adagrad", "the rate decays a step early", late(_step("adagrad"))),
    *_theorems("rmsprop", "the averages are forgotten", forgetful(_step("rmsprop"))),
    *_theorems(
        "nadam",
        "steps are counted from 2",
        late(_step("nadam")),
        "Where the count is shared, mu_product is taken to follow it through missed steps.",
    ),
    *_theorems(
        "radam",
        "eps is doubled, which shows only after the switch",
        _misreading("radam", eps=lambda o: o.eps + o.eps),
    ),
    *_theorems(
        "adamax",
        "the state is forgotten",
        forgetful(_step("adamax")),
        "beta2 must not be negative.",
    ),
    *_theorems("adadelta", "the averages are forgotten", forgetful(_step("adadelta"))),
    *_theorems(
        "lion",
        "beta2 also weighs the sign's argument",
        _misreading("lion", beta1=lambda o: o.beta2),
    ),
    *_theorems(
        "lamb", "steps are counted from 2", late(_step("lamb")), _ANY_SIZE, shapes=[SIDES[:1]]
    ),
    *_theorems(
        "storm",
        "the second gradient is ignored",
        _without_second_gradient,
        _ANY_SIZE,
        shapes=[SIDES[:1]],
    ),
    *_theorems(
        "storm.caffe2",
        "beta is taken for the momentum",
        _misreading("storm.caffe2", momentum=lambda o: o.beta),
        f"The step is dense. {_ANY_SIZE}",
        shapes=[SIDES[:1]],
        is_long=False,
    ),
    *_theorems(
        "adafactor",
        "eps2 is taken for eps1",
        _misreading("adafactor", eps1=lambda o: o.eps2),
        "The tensor has up to three dimensions of any lengths. Both sides factor the same two "
        "axes, whichever they are, or none: which is the subject of adafactor-axes-equal-spec.",
        _whichever_axes,
    ),
    *_theorems(
        "muon",
        "Nesterov is ignored",
        _misreading("muon", nesterov=lambda o: False),
        "The matrix has any shape, and ns_steps is 5. On both sides, an iteration is any one map "
        "of the matrix and the coefficients that commutes with transposing: the polynomial is "
        "the subject of muon-iteration-equals-spec.",
        _whichever_iteration,
        shapes=_MATRICES,
    ),
]


@by_sympy("muon", control="b and c are swapped", order=(0, 2, 1))
def muon_iteration_equals_spec(order: tuple[int, ...] = (0, 1, 2)) -> Claims:
    """Over the reals, one iteration on any 2 by 2 or 2 by 3 matrix X gives the spec's polynomial
    a X + b X (X'X) + c X (X'X)^2, for all a, b and c. On the transpose of any 3 by 2 matrix, it
    gives the transpose of that polynomial."""
    coefficients = symbols("a b c")
    given = [coefficients[i] for i in order]
    for rows, columns in ((2, 2), (2, 3), (3, 2)):
        x = symarray("x", (rows, columns))
        expected = spec.muon.odd_polynomial(x, coefficients)
        if rows > columns:
            x, expected = x.T, expected.T
        yield equal([*run_on_tensors(muon.newton_schulz, x, *given).flat], [*expected.flat])


@by_sympy("muon", control="the first row is used each time", read=str([(8, -22, 16)] * 3))
def muon_table_equals_spec(read: str = _TABLE) -> Claims:
    """The statement of muon-equals-spec holds too with a table of three different rows as
    `coefficients`: each iteration has the coefficients of its own row."""
    chosen = muon.MUON.chosen | {"coefficients": _TABLE}
    rule = replace(muon.MUON, choices={name: [value] for name, value in chosen.items()})
    step = with_options(muon.step, lambda o: {"chosen": chosen | {"coefficients": read}})
    return _whichever_iteration(Induction(rule, in_every_dialect=True, shapes=_MATRICES), step)


@by_sympy("muon", control="a stack is flattened", read=lambda tensors: "flattened")
def muon_tensors_equal_spec(read: Callable[[str], str] = lambda tensors: tensors) -> Claims:
    """Over the reals, under `tensors=flattened` and `tensors=stacked`, any step of one iteration
    gives the spec's parameter, for any cells of a 2×1×2 or a 2×2×1×1 tensor. That is with
    `eps=added`, without momentum or decay, and for any rate, eps and coefficients."""
    lr, eps, a, b, c = symbols("lr eps a b c", positive=True)
    shared = {"lr": lr, "eps": eps, "momentum": 0, "weight_decay": 0, "ns_steps": 1}
    for tensors, shape in product(("stacked", "flattened"), ((2, 1, 2), (2, 2, 1, 1))):
        rule = muon.MUON.choose(tensors=read(tensors), eps="added")
        o = options(rule.options_type, **shared, ns_a=a, ns_b=b, ns_c=c)
        p, g = (symarray(name, shape) for name in "pg")
        choices = {"tensors": tensors, "eps": "added"}
        start = Resumed(History(ANY_STEP, Cells(shape), choices), p)
        [expected] = spec.muon.trajectory(
            start, [g], **shared, nesterov=False, ns_coefficients=(a, b, c), choices=choices
        )
        yield equal(
            [*run_on_tensors(muon.step, o, p, g, {}, t=LATER_STEP).param.flat],
            [*expected.param.flat],
        )


@by_enumeration("adafactor", control="the spec is given the axes in reverse", read=reversed)
def adafactor_axes_equal_spec(read: Callable[[Any], Iterable[int]] = tuple) -> Claims:
    """Under each value of the choice `factors`, the rule factors the axes that its spec does: for
    every shape of up to four dimensions whose sides are 1, 16, 17, 127, 128 or 129."""
    shapes = [each for n in range(5) for each in product((1, 16, 17, 127, 128, 129), repeat=n)]
    for kind in adafactor.ADAFACTOR.open_choices["factors"].values:
        o = options(adafactor.ADAFACTOR.choose(factors=kind).options_type)
        for shape in shapes:
            found = adafactor.factored_axes(o, shape)
            expected = spec.adafactor.table_axes(tuple(read(shape)), o.chosen)
            yield PROVED if found == expected else refuted(f"{kind}, {shape}: {found}")


@by_sympy(
    "regression",
    control="eps is left out",
    step=with_options(drivers.regression_step, lambda o: {"eps": o.eps - o.eps}),
)
def small_regression_equals_spec(step: Step = drivers.regression_step) -> Claims:
    """The statement of regression-equals-spec holds too where each loop is run pass by pass, and
    the spec itself differentiates the loss: for one owner of up to three coordinates."""
    rule, values = regression.REGRESSION, {x: Symbol(x) for x in ("lr", "momentum", "eps")}

    def one_update(path: Path) -> Outcome:
        width, kind = path.pick([2, 1, 3]), path.pick(["momentum", "adagrad"])
        vector = partial(symarray, shape=width)
        past = any_past(rule, path, Cells((width,)), {"accumulator": kind}, vector)
        weights, row = vector("w"), (list(vector("x")), Symbol("y"))
        accumulators = tensor([0] * width) + spec.regression.state(past)["accumulator"]
        o = options(rule.options_type, **values, adagrad=kind == "adagrad")
        whole = run(step, o, regression.Share(list(weights), list(accumulators)), *row)
        start = Resumed(past, weights)
        (expected,) = spec.regression.trajectory(start, [row], **values, accumulator=kind)
        return same_point(Point(whole.weights, {"accumulator": whole.accumulators}), expected)

    yield in_every_case(one_update)
    # The oracle steps a coordinate on its own, with no state at first, and with a count.
    o, (w, g) = options(rule.options_type, **values), symbols("w g")
    alone = partial(run, rule.step, o, w, g, t=ANY_STEP)
    yield same_point(alone({}), alone({"accumulator": S.Zero}))
    yield equal([run(regression.prediction, [])], [spec.regression.prediction([], [])])
