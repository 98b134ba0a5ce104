"""Runs an optimizer from `steplaw.optim` on what a trajectory in `spec` takes."""

from inspect import signature
from typing import NamedTuple

import numpy as np

from spec.principles import Point
from steplaw import optim
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FLOAT32
from steplaw.optim.reference import reference_class

OPTIMIZERS = {each.rule: each for each in (getattr(optim, name) for name in optim.__all__)}


class Sparse(NamedTuple):
    rows: list[int]
    values: list


def optimizer_of(rule, choices=None):
    own = OPTIMIZERS[rule]
    return reference_class(own.definition.choose(**choices)) if choices else own


def rate_name(rule):
    return OPTIMIZERS[rule].definition.rate.name


def option_defaults(rule):
    data = ("params", "inputs", "targets", "placement", "profile", "precision", "seed")
    parameters = signature(OPTIMIZERS[rule]).parameters
    return {name: each.default for name, each in parameters.items() if name not in data}


def options_at(options, step):
    """An option that is a list has one value for each step."""
    return {name: v[step] if isinstance(v, list) else v for name, v in options.items()}


def run(rule, start, gradients, options, fmt=FLOAT32, choices=None, **profile):
    """The parameter, its state and its gradient after each step, as float64 arrays."""

    def array(values):
        return np.array(values, np.float64).astype(dtype_of(fmt))

    param, points = array(start), []
    data = []
    if rule == "regression":  # its gradients come from rows, and each coordinate has an owner
        data = [*map(array, zip(*gradients, strict=True)), [[i] for i in range(param.size)]]
    params = list(param.reshape(-1, 1)) if data else [param]
    optimizer = optimizer_of(rule, choices)(params, *data, **options_at(options, 0), **profile)
    for step, gradient in enumerate(gradients):
        optimizer.configure(**options_at(options, step))
        left = None
        if data:
            optimizer.step()
        elif isinstance(gradient, Sparse):
            optimizer.step_sparse([(gradient.rows, array(gradient.values))])
        elif rule == "storm":
            optimizer.step(*([array(each)] for each in gradient))
        else:
            optimizer.step([left := None if gradient is None else array(gradient)])
        state = optimizer.state()[0]
        if data:
            state["accumulator"] = optimizer.save()["accumulators"]
        state = {name: value.astype(np.float64) for name, value in state.items()}
        points.append(Point(param.astype(np.float64), state, np.float64(left)))
    return points
