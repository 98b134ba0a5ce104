"""Regression for any number of coordinates, however they are dealt out to any number of owners.

The step is followed for any one place of any one owner. A partition holds each coordinate in just
one such place, so that is any one coordinate.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

from sympy import And, Equivalent, Expr, Function, S, Symbol, symbols

import spec.principles
import spec.regression
from proofs.drivers import Step, with_options
from proofs.induction import any_past, in_every_case
from proofs.outcome import Outcome
from proofs.provers.any_length import AnyList, any_index, as_symbols, mapped, total, unknowns
from proofs.provers.any_loops import on_any_length
from proofs.provers.blindness import require_blind
from proofs.provers.branches import Path
from proofs.provers.counts import Count
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import Real, options, run
from proofs.provers.trees import Tree, TreeArithmetic, same_operations
from proofs.theorem import Claims, by_both, by_sympy, by_trees
from spec.histories import Resumed
from spec.tensors import Cells, tensor
from steplaw.rules import regression

RULE = regression.REGRESSION
WIDTH, OWNERS = symbols("width owners", integer=True, positive=True)
i, y = any_index(WIDTH), Symbol("y")
w, a, x = map(Function, "wax")
_LOOPS = regression.step, regression.products, regression.prediction, regression.update


def _coordinates_of(owner: Expr) -> AnyList:
    """There may be none."""
    size = Function("size", integer=True, nonnegative=True)(owner)
    other = Function("held", integer=True, nonnegative=True)
    followed = any_index(OWNERS), any_index(size)
    return AnyList(size, lambda at: Count(i if (owner, at) == followed else other(owner, at)))


ANY_PLACEMENT = AnyList(OWNERS, _coordinates_of)
ONE_OWNER = AnyList(1, lambda _: AnyList(WIDTH, Count))


def _folded(operation: Callable[[Any, Any], Any], terms: AnyList) -> Any:
    """`reduce`, by induction: one pass, from any total so far."""
    term = terms.at(terms.index)
    if isinstance(term, Tree):
        return Tree("fold", operation(Tree("so far"), term), terms.length)
    added = operation(Real(Symbol("so far")), term).expr - Symbol("so far")
    owner = any_index(OWNERS)
    if added != term.expr or added.has(owner, any_index(ANY_PLACEMENT.at(owner).length)):
        raise TypeError(f"a pass adds {added}")
    return Real(total(AnyList(terms.length, lambda at: terms.at(at).expr)))


def _stepped(
    ar: Any, o: Any, step: Step, placement: AnyList, number: Callable[[Expr], Any]
) -> list[Any]:
    """The new weight and the new accumulator of coordinate i."""

    def share(owner: Expr) -> regression.Share[Any]:
        held = placement.at(owner)
        weights: Any = AnyList(held.length, lambda at: number(w(S(held.at(at)))))
        accumulators: Any = AnyList(held.length, lambda at: number(a(S(held.at(at)))))
        return regression.Share(weights, accumulators)

    shares, row = AnyList(placement.length, share), unknowns("x", WIDTH, number)
    with on_any_length(*_LOOPS, reduce=_folded):
        stepped = step(ar, o, shares, placement, row, number(y))
        new, held = stepped.at(placement.index), placement.at(placement.index)
        lengths = stepped.length, new.weights.length, new.accumulators.length
        if lengths != (placement.length, held.length, held.length):
            raise ValueError("an owner or a coordinate is lost")
        return [new.weights.at(held.index), new.accumulators.at(held.index)]


def _over_the_reals(o: Any, step: Step = regression.step) -> list[Expr]:
    return list(run(lambda ar, o: _stepped(ar, o, step, ANY_PLACEMENT, Real), o))


def _of_spec(function: Callable[..., Expr], weights: AnyList, *target: Expr) -> Expr:
    with on_any_length(spec.regression.prediction, spec.principles.vector):
        return function(weights, unknowns("x", WIDTH), *target)


def _slope() -> Expr:
    """Of the spec's loss in weight i, by the chain rule: only term i of the prediction has it."""
    weights, whole = unknowns("w", WIDTH), Symbol("prediction")
    predicted = _of_spec(spec.regression.prediction, weights)
    term = spec.regression.prediction([w(i)], [x(i)])
    if predicted != total(AnyList(WIDTH, lambda at: term.xreplace({i: at}))):
        raise TypeError("the prediction is no sum of one term for each coordinate")
    loss = _of_spec(spec.regression.loss, weights, y).xreplace({predicted: whole})
    if loss.free_symbols != {whole, y}:
        raise TypeError("the loss depends on more than the prediction and the target")
    return loss.diff(whole).xreplace({whole: predicted}) * term.diff(w(i))


@by_sympy(
    "regression",
    control="eps is left out",
    step=with_options(regression.step, lambda o: {"eps": o.eps - o.eps}),
)
def regression_equals_spec(step: Step = regression.step) -> Claims:
    """Over the reals, every update of `regression` gives the weights and accumulators that its spec
    gives from the derivative of its loss. For any number of coordinates, in any partition among any
    number of owners, and under either accumulator rule. By induction over the shipped loops and
    over the updates: for any start and rows, and any options, which may change at each update."""
    require_blind(step)
    values = {name: Symbol(name) for name in ("lr", "momentum", "eps")}

    def one_update(path: Path) -> Outcome:
        kind = path.pick(["momentum", "adagrad"])
        past = any_past(RULE, path, Cells((1,)), {"accumulator": kind}, Symbol)
        before = {a(i): spec.regression.state(past)["accumulator"]}
        o = options(RULE.options_type, **values, adagrad=kind == "adagrad")
        found = [each.xreplace(before) for each in _over_the_reals(o, step)]
        with mock.patch.object(spec.regression, "gradient", return_value=(_slope(),)):
            (point,) = spec.regression.trajectory(
                Resumed(past, tensor([w(i)])), [([x(i)], y)], **values, accumulator=kind
            )
        return equal(as_symbols(found), as_symbols([*point.param, *point.state["accumulator"]]))

    yield in_every_case(one_update)


def _rounding_what_is_sent(ar: Any, *rest: Any) -> Any:
    products: Any = regression.products
    with mock.patch.object(regression, "products", lambda *x: mapped(products(*x), ar.narrow)):
        return regression.step(ar, *rest)


@by_trees("regression", control="owners round what they send", step=_rounding_what_is_sent)
def placement_changes_no_bit(step: Step = regression.step) -> Claims:
    """From any state, the partitioned step does the very operations of the unpartitioned one, so
    they agree over the reals and in every bit. For both accumulator rules, any number of
    coordinates and any partition: in any order, with uneven and empty shares."""
    for adagrad in (False, True):
        o = RULE.options_type(Tree("lr"), Tree("momentum"), adagrad, Tree("eps"))
        alone = _stepped(TreeArithmetic(), o, regression.step, ONE_OWNER, Tree)
        yield same_operations(_stepped(TreeArithmetic(), o, step, ANY_PLACEMENT, Tree), alone)


@by_both("regression", control="the limit is said to be 1", limit=1)
def regression_descent_condition(limit: int = 2) -> Claims:
    """With no momentum, an update multiplies its row's loss by (1 - lr * |x|^2)^2. So a loss that
    is not zero falls exactly when 0 < lr * |x|^2 < 2. For any number of coordinates."""
    lr, loss, reach = Symbol("lr"), Symbol("loss", positive=True), Symbol("lr*|x|^2")
    loss_after = (1 - reach) ** 2 * loss
    weight, _ = _over_the_reals(options(RULE.options_type, lr=lr, momentum=0, eps=0))
    after = AnyList(WIDTH, lambda at: weight.xreplace({i: at}))
    meanings = {
        loss: _of_spec(spec.regression.loss, unknowns("w", WIDTH), y),
        reach: lr * total(AnyList(WIDTH, lambda at: x(at) ** 2)),
    }
    found, expected = _of_spec(spec.regression.loss, after, y), loss_after.xreplace(meanings)
    yield equal(as_symbols([found]), as_symbols([expected]))
    yield holds(Equivalent(loss_after < loss, And(reach > 0, reach < limit)))
