"""JAX writes its own trace of a function. This runs that trace on symbols."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from steplaw.tracing.machines import Keywords, Machine
from steplaw.tracing.nodes import SIZE, Node, const, leaf
from steplaw.tracing.operations import extreme, where
from steplaw.tracing.paths import PATH, NeedsNumbersError, place_of, refuse
from steplaw.tracing.symbols import (
    NUMPY,
    OPERATIONS,
    UNIT,
    Axis,
    Scalar,
    Tensor,
    apply,
    axis_of,
    cells_of,
    has_symbols,
    is_symbol,
    is_tensor,
    node_of,
)
from steplaw.tracing.whole_tensors import permuted, summed

# JAX needs numbers for the sides. These primes can be told from any other constant in its trace.
_SIDES = {-5: 11, -4: 13, -3: 17, -2: 19, -1: 23}
_NAMES = {"and": "logical_and", "or": "logical_or", "not": "invert", "is_finite": "isfinite"}
_SAME = ("copy", "copy_p", "stop_gradient", "real", "conj", "pvary")


def call(function: Callable[..., Any], /, **given: Any) -> Any:
    """On arrays, or on symbols. An option that JAX cannot trace must be given as a number."""
    import jax

    if not has_symbols(given):
        return function(**given)
    leaves, structure = jax.tree.flatten(given, is_leaf=is_symbol)
    symbols = [n for n, each in enumerate(leaves) if is_symbol(each)]

    def on_tracers(*tracers: Any, only: Sequence[int] = symbols) -> Any:
        filled = [0.5 if is_symbol(each) else each for each in leaves]
        for n, tracer in zip(only, tracers, strict=True):
            filled[n] = tracer
        return function(**jax.tree.unflatten(structure, filled))

    def traced(only: Sequence[int]) -> Any:
        make_jaxpr = jax.make_jaxpr(lambda *x: on_tracers(*x, only=only), return_shape=True)
        return make_jaxpr(*(_example(leaves[n]) for n in only))

    try:
        closed, shapes = traced(symbols)
    except Exception:
        options = [n for n in symbols if leaves[n].node.op in ("option", "given")]
        others = [n for n in symbols if n not in options]
        traced(others)  # if this fails too, the options are not to blame
        names = [leaves[n].node.label for n in options if _fails(traced, [*others, n])]
        if not names or "lr" in names:
            raise
        PATH.get().error = NeedsNumbersError(*names)
        refuse("JAX cannot trace an option")
    tensors = [x.axes for x in leaves if is_tensor(x)]
    PATH.get().has_read_the_rank = True  # which happens where no symbol can see it
    results = _run(closed, [leaves[n] for n in symbols], max(map(len, tensors), default=0))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _fails(traced: Callable[[Sequence[int]], object], only: Sequence[int]) -> bool:
    try:
        traced(only)
    except Exception:
        return True
    return False


def _length(axis: Axis) -> int:
    return math.prod(_SIDES[n] for n in axis.places)


def _example(x: Any) -> Any:
    if is_tensor(x):
        is_count = x.node.is_whole and x.library.dtype != NUMPY.dtype
        return np.zeros(tuple(map(_length, x.axes)), np.int32 if is_count else np.float32)
    return 1 if x.node.is_whole else 0.5


def _run(closed: Any, inputs: Sequence[Any], rank: int) -> list[Any]:
    jaxpr, of_the_call = getattr(closed, "jaxpr", closed), PATH.get().place
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    constants = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))

    def read(variable: Any) -> Any:
        if hasattr(variable, "val"):
            return _constant(variable.val, rank)
        return values[variable] if variable in values else _constant(constants[variable], rank)

    for equation in jaxpr.eqns:
        frames = getattr(equation.source_info.traceback, "frames", ())
        PATH.get().place = place_of((x.file_name, x.line_num) for x in frames) or of_the_call
        name, how, operands = equation.primitive.name, equation.params, map(read, equation.invars)
        if inner := how.get("call_jaxpr", how.get("jaxpr") if name in ("jit", "pjit") else None):
            results = _run(inner, list(operands), rank)
        elif name == "cond":
            test, *rest = operands
            sides = (_run(each, rest, rank) for each in how["branches"])
            results = [where(test, y, x) for x, y in zip(*sides, strict=True)]
        else:
            results = [_primitive(name, how, list(operands))]
        values.update(zip(equation.outvars, results, strict=True))
    PATH.get().place = of_the_call
    return [_typed(read(each), each.aval.dtype) for each in jaxpr.outvars]


def _typed(x: Any, dtype: Any) -> Tensor:
    return Tensor(node_of(x), getattr(x, "axes", ()), NUMPY._replace(dtype=np.dtype(dtype)))


def _constant(value: Any, rank: int) -> Scalar:
    if np.ndim(value):
        refuse("it computes with an array of constants, such as a key for random numbers")
    sizes: dict[float, Node] = {_SIDES[n]: leaf("side", n) for n in range(-rank, 0)}
    if rank:
        sizes[math.prod(sizes)] = SIZE
    number = (
        float(str(np.float32(value))) if np.asarray(value).dtype == np.float32 else float(value)
    )
    return Scalar(sizes.get(number) or const(number))


def _primitive(name: str, how: Keywords, operands: list[Any]) -> Any:
    x = _typed(operands[0], np.float32) if operands else None
    every_axis = tuple(range(len(x.axes))) if x is not None else ()
    match name:
        case _ if x is None or "random" in name or "threefry" in name:
            refuse(f"the operation {name} is not modelled")
        case _ if name in _SAME:
            return x
        case "convert_element_type":
            return apply("astype", x, how["new_dtype"])
        case "max" | "min":
            return extreme(name, *operands)
        case "clamp":
            return apply("clamp", operands[1], x, operands[2])
        case "select_n" if len(operands) == 3:
            return where(x, operands[2], operands[1])
        case "integer_pow":
            return apply("pow", x, how["y"])
        case "reduce_sum":
            return summed(x, how["axes"]) if how["axes"] else x
        case "reduce_and" | "reduce_or" if len(how["axes"]) == len(x.axes):
            return apply("all" if name == "reduce_and" else "any", x)
        case "transpose":
            return permuted(x, how["permutation"])
        case "broadcast_in_dim":
            own = dict(zip(how["broadcast_dimensions"], x.axes, strict=True))
            axes = [own.get(n, UNIT) for n in range(len(how["shape"]))]
            pairs = zip(axes, how["shape"], strict=True)
            return x.view_with([a if a.places else _axis_of(length) for a, length in pairs])
        case "reshape" if how["dimensions"] is None:
            axes = [_axis_of(length) for length in how["new_sizes"]]
            return apply(
                "reshape", x, [-1 if len(a.places) > 1 else Scalar(a.length) for a in axes]
            )
        case "dot_general" if how["dimension_numbers"] == ((every_axis, every_axis), ((), ())):
            return apply("vdot", *operands)
        case "dot_general" if how["dimension_numbers"] == (((len(x.axes) - 1,), (0,)), ((), ())):
            return apply("matmul", *operands)
        case _ if _NAMES.get(name, name) in OPERATIONS:
            return apply(_NAMES.get(name, name), *operands)
    refuse(f"the operation {name} is not modelled")


def _axis_of(length: int) -> Axis:
    sides = [Axis(leaf("side", n), (n,)) for n, side in _SIDES.items() if length % side == 0]
    return axis_of(cells_of(sides) if math.prod(map(_length, sides)) == length else const(length))


@cache
def _unoptimized() -> dict[str, Any]:
    """Keywords for `jit`, under which XLA compiles thrice as fast, if this version has them."""
    import jax

    options = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda x: -x, compiler_options=options)(1.0)
    except (RuntimeError, TypeError):
        return {}
    return {"compiler_options": options}


class OfOptax(Machine):
    """The state's leaves are kept by their names."""

    def __init__(self, factory: Callable[..., Any], params: list[Any], keywords: Keywords) -> None:
        import jax

        self._factory, self.params, self._keywords = factory, params, dict(keywords)
        self._compiled: dict[object, Callable[..., Any]] = {}
        state = self._call(self._init, params=params)
        leaves, self._structure = jax.tree_util.tree_flatten_with_path(state, is_leaf=is_symbol)
        self._state: dict[str, Any] = {}
        for path, value in leaves:
            words = [str(getattr(key, "name", getattr(key, "key", ""))) for key in path]
            name = next(filter(None, reversed(words)), "state")
            name += "'" * getattr(path[-1], "idx", 0) * (len(params) > 1)  # of a later parameter
            while name in self._state:
                name += "_"
            self._state[name] = value

    def step(self, grads: list[Any]) -> None:
        leaves = list(self._state.values())
        self.params, leaves = self._call(self._update, params=self.params, grads=grads, old=leaves)
        self._state.update(zip(list(self._state), leaves, strict=True))

    def _init(self, params: list[Any], keywords: Keywords) -> Any:
        return self._factory(**keywords).init(params)

    def _update(self, params: list[Any], grads: list[Any], old: Any, keywords: Keywords) -> Any:
        import jax

        state = jax.tree.unflatten(self._structure, old)
        updates, state = self._factory(**keywords).update(grads, state, params)
        return [p + u for p, u in zip(params, updates, strict=True)], jax.tree.leaves(state)

    def _call(self, method: Callable[..., Any], **given: Any) -> Any:
        """Without `jit`, XLA compiles each operation for each shape, which takes seconds."""
        import jax

        if has_symbols(given):
            return call(method, **given, keywords=self._keywords)
        if (key := (method, repr(self._keywords))) not in self._compiled:
            with_options = partial(method, keywords=dict(self._keywords))
            self._compiled[key] = jax.jit(with_options, **_unoptimized())
        return self._compiled[key](**given)

    def roots(self, index: int = 0) -> dict[str, Any]:
        return {"shared": self._state, "group": self._keywords}
