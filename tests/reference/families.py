"""Each rule's two statements side by side, with the combinations of its options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, cycle, product
from math import prod
from operator import itemgetter

import numpy as np

import spec.adagrad
import spec.adam
import spec.regression
import spec.rmsprop
import spec.sgd
import spec.sgd_dialects
import spec.storm
import spec.storm_caffe2
from proofs import drivers
from spec.histories import Written
from spec.principles import Point
from steplaw.bound.enclosure import EnclosureArithmetic
from steplaw.numbers.tensors import TensorArithmetic, WholeTensor
from steplaw.numbers.totals import with_totals
from steplaw.rules import regression, storm, storm_caffe2
from steplaw.rules.options import lift
from steplaw.rules.step import Stepped
from tests.reference.running import Sparse, options_at

ANY = "any number between 0 and 1"
SCHEDULE = "such a number for each step"
NEGATED, INVERTED = "minus such a number", "one over such a number"
OUTSIDE_ZERO_TO_ONE = {"beta2_decay": NEGATED, "d": INVERTED, "ns_b": NEGATED}
# The rules whose runs are tested with the parameter written before each step.
BY_HISTORY = ("nadam", "radam", "adamax", "adadelta", "lion", "lamb", "adafactor", "muon")
TENSOR_SHAPES = {
    "lamb": [(), (3,), (2, 2)],
    "adafactor": [(), (3,), (2, 3), (2, 1, 2), (1, 2, 3, 2)],
    "muon": [(1, 2), (2, 2), (2, 3), (3, 2)],
}


@dataclass(frozen=True)
class Family:
    spec: Callable
    follow: Callable  # the code in `steplaw.rules`, on an arithmetic of the test's choice
    choices: Mapping[str, tuple]

    def combinations(self):
        values = product(*self.choices.values())
        return [dict(zip(self.choices, each, strict=True)) for each in values]


def filled(combination, numbers, steps):
    """Options, with the next of `numbers` wherever the combination leaves one open."""
    numbers = cycle(numbers)

    def fill(choice):
        if choice is SCHEDULE:
            return [next(numbers) for _ in range(steps)]
        if isinstance(choice, tuple):
            return tuple(map(fill, choice))
        if choice in (NEGATED, INVERTED):
            return -next(numbers) if choice is NEGATED else 1 / next(numbers)
        return next(numbers) if choice is ANY else choice

    return {name: fill(choice) for name, choice in combination.items()}


def follow_cell(rule, ar, carry, start, gradients, options):
    """`carry` turns a result into an input of the next step."""
    p, state = None, {}
    for t, g in enumerate(gradients, 1):
        p = _parameter(start, t, p, ar.scalar)
        o = lifted(rule, options_at(options, t - 1), ar)
        stepped = rule.step(ar, o, p, ar.scalar(g), state, t)
        yield Point(stepped.param, stepped.state, stepped.grad)
        p, state = carry(stepped.param), {name: carry(x) for name, x in stepped.state.items()}


def follow_whole(rule, ar, carry, start, gradients, options):
    """The error bound takes whole tensors itself. Any other arithmetic is one of single numbers."""
    if isinstance(ar, EnclosureArithmetic):
        read, cells = ar.cells, partial(_cells_of_enclosure, ar)
    else:
        ar, cells = TensorArithmetic(ar), lambda x: x.cells

        def read(values):
            return ar.each(ar.of_cells.scalar, WholeTensor(ar, values))

    p, state = None, {}
    for t, g in enumerate(gradients, 1):
        p = _parameter(start, t, p, read)
        stepped = rule.step(ar, lifted(rule, options_at(options, t - 1), ar), p, read(g), state, t)
        yield Point(cells(stepped.param), {name: cells(x) for name, x in stepped.state.items()})
        p, state = carry(stepped.param), {name: carry(x) for name, x in stepped.state.items()}


def _parameter(start, t, last, read):
    if isinstance(start, Written):
        return read(start.params[t - 1])
    return read(start) if t == 1 else last


def _cells_of_enclosure(ar, x):
    return [ar.rearranged(x, itemgetter(at)) for at in np.ndindex(ar.shape(x))]


def lifted(rule, keywords, ar):
    """The numbers may be of any type, so they are not checked."""
    spellings = rule.spelled_for(keywords)
    parts = (zip(s.options, s.decode(keywords[s.keyword]), strict=True) for s in spellings)
    return lift(rule.options_type, dict(chain(*parts)), ar.scalar)


@dataclass(frozen=True)
class StormTensor:
    """The cells of a STORM parameter, each with its state, and their one sum of squares."""

    cells: list
    grad_sq_sum: object


def _stepped(ar, step, o, before, listed):
    """`listed` has a cell's number and its gradients, for each cell in the order of its step."""
    cells, total = list(before.cells), before.grad_sq_sum

    def on_cell(inputs, ar):
        i, g, *h = inputs
        state = {**cells[i].state, "grad_sq_sum": before.grad_sq_sum}
        return step(ar, o, cells[i].param, g, state, 1, *h)

    knowing = with_totals(ar, [partial(on_cell, each) for each in listed])
    for each in listed:
        stepped = on_cell(each, knowing())
        state = dict(stepped.state)
        total = state.pop("grad_sq_sum")
        cells[each[0]] = Stepped(stepped.param, state)
    return StormTensor(cells, total)


def storm_step(ar, o, before, g, h):
    return _stepped(ar, storm.step, o, before, [(i, g[i], h[i]) for i in range(len(g))])


def caffe2_step(ar, o, before, listed):
    """Takes `(cell, gradient)` pairs. The dense operator lists every cell, in order."""
    return _stepped(ar, storm_caffe2.step, o, before, listed)


def follow_tensor(rule, ar, carry, start, gradients, options):
    o, [name] = lifted(rule, options, ar), rule.state_of_kind("like_param")
    cells = [Stepped(ar.scalar(p), {}) for p in start]
    tensor = StormTensor(cells, ar.scalar(options.get("grad_sq_init", 0)))
    for given in gradients:
        if rule.takes_two_gradients:
            tensor = storm_step(ar, o, tensor, *(list(map(ar.scalar, x)) for x in given))
        else:
            rows, values = given if isinstance(given, Sparse) else (range(len(start)), given)
            listed = list(zip(rows, map(ar.scalar, values), strict=True))
            tensor = caffe2_step(ar, o, tensor, listed)
        state = {name: [cell.state.get(name, ar.zero) for cell in tensor.cells]}
        yield Point([c.param for c in tensor.cells], state | {"grad_sq_sum": tensor.grad_sq_sum})
        cells = [
            Stepped(carry(c.param), {n: carry(x) for n, x in c.state.items()}) for c in tensor.cells
        ]
        tensor = StormTensor(cells, carry(tensor.grad_sq_sum))


def follow_regression(rule, ar, carry, start, rows, options):
    """Three coordinates, dealt unevenly and out of order to three owners."""
    placement = [[2, 0], [], [1]]
    o = lifted(rule, options, ar)
    weights, accumulators = [ar.scalar(w) for w in start], [ar.zero] * len(start)
    for inputs, target in rows:
        shares = [
            regression.Share([weights[i] for i in held], [accumulators[i] for i in held])
            for held in placement
        ]
        row = [ar.scalar(x) for x in inputs]
        stepped = regression.step(ar, o, shares, placement, row, ar.scalar(target))
        for held, share in zip(placement, stepped, strict=True):
            for i, w, a in zip(held, share.weights, share.accumulators, strict=True):
                weights[i], accumulators[i] = w, a
        yield Point(weights, {"accumulator": accumulators})
        weights, accumulators = list(map(carry, weights)), list(map(carry, accumulators))


def caffe2_spec(start, gradients, **options):
    if not isinstance(gradients[0], Sparse):
        return spec.storm_caffe2.trajectory(start, gradients, **options)
    pairs = [list(zip(*gradient, strict=True)) for gradient in gradients]
    return spec.storm_caffe2.sparse_trajectory(start, pairs, **options)


def family_of(rule):
    follow = follow_cell if rule.name in drivers.CELLWISE else follow_tensor
    follow = follow_whole if rule.family in TENSOR_SHAPES else follow
    follow = follow_regression if rule is regression.REGRESSION else follow

    def values_of(option):
        if option.is_flag:
            return False, True
        if option.is_count:
            return option.dyadic
        if option is rule.rate and follow in (follow_cell, follow_whole):
            return (SCHEDULE,)
        if option.name in OUTSIDE_ZERO_TO_ONE:
            return (OUTSIDE_ZERO_TO_ONE[option.name],)
        return (ANY,) if option.off is None else (int(option.off), ANY)

    choices = {
        s.keyword: [
            s.encode(*each) for each in product(*(values_of(rule.option(n)) for n in s.options))
        ]
        for s in rule.upstream_spellings
    }
    trajectory = (
        caffe2_spec
        if rule.takes_sparse
        else drivers.trajectory_of(rule, rule.chosen if rule.choices else {})
    )
    return Family(trajectory, partial(follow, rule), choices)


FAMILIES = {name: family_of(rule) for name, rule in drivers.RULES.items()}
CELLWISE = {name: FAMILIES[name] for name in drivers.CELLWISE}


def dialects(rule):
    """Every combination of its choices."""
    return list(drivers.RULES[rule].dialects())


def in_dialect(rule, choices):
    return family_of(drivers.RULES[rule].choose(**choices)) if choices else FAMILIES[rule]


def history(rule, cell, rows, steps, shape=(2, 3)):
    """A start and its gradients. `rows` gives sparse indices, or None for a dense history."""

    def cells(count=2):
        return [cell() for _ in range(count)]

    if rule in CELLWISE:
        return cell(), cells(steps)
    if rule in TENSOR_SHAPES:
        start, *gradients = np.reshape(cells((steps + 1) * prod(shape)), (-1, *shape)).tolist()
        return start, gradients
    if rule == "storm":
        return cells(), [(cells(), cells()) for _ in range(steps)]
    if rule == "regression":
        return cells(3), [(cells(3), cell()) for _ in range(steps)]
    if rows is None:
        return cells(), [cells() for _ in range(steps)]
    return cells(3), [Sparse(rows[step:], cells(len(rows[step:]))) for step in range(steps)]


def quantities(point, like=None):
    """Every number in a point, by name: all of them, or those that the point `like` has."""
    like = like or point
    named = {"param": point.param} | {name: point.state[name] for name in like.state}
    if like.grad is not None:
        named["grad"] = point.grad
    return {
        (name, cell): x
        for name, value in named.items()
        for cell, x in enumerate(value if isinstance(value, list | tuple) else _cells(value))
    }


def _cells(value):
    return value.reshape(-1).tolist() if hasattr(value, "reshape") else [value]
