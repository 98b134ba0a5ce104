"""Each rule's two statements side by side, with the combinations of its options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import spec.adagrad
import spec.adam
import spec.regression
import spec.rmsprop
import spec.sgd
import spec.sgd_dialects
import spec.storm
import spec.storm_caffe2
from spec.principles import Point
from steplaw.interface.regression import ACCUMULATORS
from steplaw.rules import adagrad, adam, regression, rmsprop, sgd, sgd_dialects, storm, storm_caffe2
from steplaw.rules.common import lift
from tests.reference.running import Sparse, options_at

ANY = "any number between 0 and 1"
SCHEDULE = "such a number for each step"
OFF_OR_ON = (0, ANY)
FLAG = (False, True)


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
    numbers = iter(numbers)

    def fill(choice):
        if choice is SCHEDULE:
            return [next(numbers) for _ in range(steps)]
        if isinstance(choice, tuple):
            return tuple(map(fill, choice))
        return next(numbers) if choice is ANY else choice

    return {name: fill(choice) for name, choice in combination.items()}


def follow_cell(step, options_type, ar, carry, start, gradients, options):
    """`carry` turns a result into an input of the next step."""
    p, state = ar.scalar(start), {}
    for t, g in enumerate(gradients, 1):
        values = options_at(options, t - 1)
        values |= dict(zip(("beta1", "beta2"), values.get("betas", ()), strict=False))
        values.setdefault("nesterov", values.get("mode") == "nesterov")
        stepped = step(ar, lift(options_type, values, ar.scalar), p, ar.scalar(g), state, t)
        yield Point(stepped.param, stepped.state, stepped.grad)
        p, state = carry(stepped.param), {name: carry(x) for name, x in stepped.state.items()}


def follow_storm(ar, carry, start, gradients, options):
    o, total = lift(storm.Options, options, ar.scalar), ar.zero
    cells = [(ar.scalar(p), {}) for p in start]
    for pair in gradients:
        g, h = ([ar.scalar(x) for x in each] for each in pair)
        schedule = storm.schedule(ar, o, total, g)
        stepped = [storm.step(ar, schedule, p, g[i], h[i], s) for i, (p, s) in enumerate(cells)]
        state = {"estimate": [s.state["estimate"] for s in stepped]}
        yield Point([s.param for s in stepped], state | {"grad_sq_sum": schedule.grad_sq_sum})
        cells = [(carry(s.param), {"estimate": carry(s.state["estimate"])}) for s in stepped]
        total = carry(schedule.grad_sq_sum)


def follow_caffe2(ar, carry, start, gradients, options):
    o, total = lift(storm_caffe2.Options, options, ar.scalar), ar.scalar(options["grad_sq_init"])
    param, moment = [ar.scalar(p) for p in start], [ar.zero] * len(start)
    for gradient in gradients:
        rows, values = gradient if isinstance(gradient, Sparse) else (range(len(start)), gradient)
        schedule = storm_caffe2.schedule(ar, o, total, map(ar.scalar, values))
        for row, g in zip(rows, map(ar.scalar, values), strict=True):
            stepped = storm_caffe2.step(ar, schedule, param[row], g, {"moment": moment[row]})
            param[row], moment[row] = carry(stepped.param), carry(stepped.state["moment"])
        yield Point(list(param), {"moment": list(moment), "grad_sq_sum": schedule.grad_sq_sum})
        total = carry(schedule.grad_sq_sum)


def follow_regression(ar, carry, start, rows, options):
    """Three coordinates, dealt unevenly and out of order to three owners."""
    placement = [[2, 0], [], [1]]
    values = options | {"adagrad": options["accumulator"] == "adagrad"}
    o = lift(regression.Options, values, ar.scalar)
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


def cellwise(trajectory, step, options_type, rate="lr", **choices):
    return Family(
        trajectory, partial(follow_cell, step, options_type), {rate: (SCHEDULE,)} | choices
    )


MOMENTUM = {"momentum": OFF_OR_ON, "weight_decay": OFF_OR_ON, "nesterov": FLAG}
ADAPTIVE = {"eps": (ANY,), "weight_decay": OFF_OR_ON, "maximize": FLAG}
ADAM = ADAPTIVE | {"betas": ((ANY, ANY),), "amsgrad": FLAG}

CELLWISE = {
    "sgd": cellwise(
        spec.sgd.trajectory, sgd.step, sgd.Options, **MOMENTUM, dampening=OFF_OR_ON, maximize=FLAG
    ),
    "sgd.tape": cellwise(spec.sgd_dialects.tape, sgd.step, sgd.Options),
    "sgd.autodiff": cellwise(spec.sgd_dialects.autodiff, sgd_dialects.autodiff_step, sgd.Options),
    "sgd.executorch": cellwise(
        spec.sgd_dialects.executorch,
        sgd_dialects.executorch_step,
        sgd.Options,
        **MOMENTUM,
        dampening=OFF_OR_ON,
    ),
    "sgd.keras": cellwise(
        spec.sgd_dialects.keras,
        sgd_dialects.keras_step,
        sgd_dialects.KerasOptions,
        rate="learning_rate",
        **MOMENTUM,
    ),
    "sgd.onnx": cellwise(
        spec.sgd_dialects.onnx,
        sgd_dialects.onnx_step,
        sgd_dialects.OnnxOptions,
        alpha=OFF_OR_ON,
        beta=(1, ANY),
        norm_coefficient=OFF_OR_ON,
        mode=("standard", "nesterov"),
    ),
    "adam": cellwise(spec.adam.trajectory, adam.step, adam.Options, **ADAM),
    "adamw": cellwise(spec.adam.adamw_trajectory, adam.adamw_step, adam.Options, **ADAM),
    "adagrad": cellwise(
        spec.adagrad.trajectory,
        adagrad.step,
        adagrad.Options,
        **ADAPTIVE,
        lr_decay=OFF_OR_ON,
        initial_accumulator_value=OFF_OR_ON,
    ),
    "rmsprop": cellwise(
        spec.rmsprop.trajectory,
        rmsprop.step,
        rmsprop.Options,
        **ADAPTIVE,
        alpha=(ANY,),
        momentum=OFF_OR_ON,
        centered=FLAG,
    ),
}
FAMILIES = CELLWISE | {
    "storm": Family(
        spec.storm.trajectory, follow_storm, {"k": (ANY,), "w": (ANY,), "c": OFF_OR_ON}
    ),
    "storm.caffe2": Family(
        caffe2_spec,
        follow_caffe2,
        {"lr": (ANY,), "momentum": (ANY,), "beta": (ANY,), "grad_sq_init": OFF_OR_ON},
    ),
    "regression": Family(
        spec.regression.trajectory,
        follow_regression,
        {"lr": (ANY,), "momentum": OFF_OR_ON, "eps": (ANY,), "accumulator": ACCUMULATORS},
    ),
}


def history(rule, cell, rows, steps):
    """A start and its gradients. `rows` gives sparse indices, or None for a dense history."""

    def cells(count=2):
        return [cell() for _ in range(count)]

    if rule in CELLWISE:
        return cell(), cells(steps)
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
