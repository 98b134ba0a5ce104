"""How theorems call the shipped rules. Nothing here does arithmetic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, TypeAlias

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules import adagrad, adam, regression, rmsprop, sgd, sgd_dialects, storm, storm_caffe2
from steplaw.rules.common import State, Stepped

Step: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Cellwise:
    """A rule that treats every cell alone."""

    step: Step
    options_type: type[Any]
    state: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()  # fields of `options_type` that this rule does not offer

    @property
    def rate(self) -> str:
        return fields(self.options_type)[0].name

    def combinations(self, number: Callable[[str], Any]) -> Iterator[dict[str, Any]]:
        """Values for every combination of options that are on and off, from all on to all off."""
        choices = {
            field.name: (True, False)
            if field.type is bool
            else (number(field.name), *[0] * (field.default is None))
            for field in fields(self.options_type)
            if field.name not in self.lacks
        }
        return (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))


_BUFFER = ("momentum_buffer",)
_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
_ALL_BUT_LR = ("momentum", "dampening", "weight_decay", "nesterov", "maximize")

CELLWISE = {
    "sgd": Cellwise(sgd.step, sgd.Options, _BUFFER),
    "sgd.tape": Cellwise(sgd.step, sgd.Options, lacks=_ALL_BUT_LR),
    "sgd.executorch": Cellwise(sgd_dialects.executorch_step, sgd.Options, _BUFFER, ("maximize",)),
    "sgd.autodiff": Cellwise(sgd_dialects.autodiff_step, sgd.Options, lacks=_ALL_BUT_LR),
    "sgd.keras": Cellwise(sgd_dialects.keras_step, sgd_dialects.KerasOptions, ("velocity",)),
    "sgd.onnx": Cellwise(sgd_dialects.onnx_step, sgd_dialects.OnnxOptions, _BUFFER),
    "adam": Cellwise(adam.step, adam.Options, _MOMENTS),
    "adamw": Cellwise(adam.adamw_step, adam.Options, _MOMENTS),
    "adagrad": Cellwise(adagrad.step, adagrad.Options, ("sum",)),
    "rmsprop": Cellwise(rmsprop.step, rmsprop.Options, ("square_avg", "grad_avg", *_BUFFER)),
}
RULES = (*CELLWISE, "storm", "storm.caffe2", "regression")


@dataclass(frozen=True)
class Tensor:
    """The cells of a STORM parameter, each with its state, and their one sum of squares."""

    cells: Sequence[Stepped[Any]]
    grad_sq_sum: Any

    def numbers(self) -> list[Any]:
        state = [value for cell in self.cells for value in cell.state.values()]
        return [*(cell.param for cell in self.cells), *state, self.grad_sq_sum]


def storm_step(
    ar: Arithmetic[N], o: storm.Options[N], before: Tensor, g: Sequence[N], h: Sequence[N]
) -> Tensor:
    s = storm.schedule(ar, o, before.grad_sq_sum, g)
    cells = [storm.step(ar, s, c.param, g[i], h[i], c.state) for i, c in enumerate(before.cells)]
    return Tensor(cells, s.grad_sq_sum)


def caffe2_step(
    ar: Arithmetic[N], o: storm_caffe2.Options[N], before: Tensor, listed: Sequence[tuple[int, N]]
) -> Tensor:
    """Takes `(cell, gradient)` pairs. The dense operator lists every cell, in order."""
    s = storm_caffe2.schedule(ar, o, before.grad_sq_sum, [g for _, g in listed])
    cells = list(before.cells)
    for i, g in listed:
        cells[i] = storm_caffe2.step(ar, s, cells[i].param, g, cells[i].state)
    return Tensor(cells, s.grad_sq_sum)


def regression_step(
    ar: Arithmetic[N],
    o: regression.Options[N],
    whole: regression.Share[N],
    row: Sequence[N],
    target: N,
    placement: Sequence[Sequence[int]] | None = None,
    step: Step = regression.step,
) -> regression.Share[N]:
    """Deals the coordinates out to their owners (by default one), steps, and gathers them."""
    placement = placement or [range(len(row))]
    shares = [_picked(whole, held) for held in placement]
    stepped = step(ar, o, shares, placement, row, target)
    joined = regression.Share(
        [w for share in stepped for w in share.weights],
        [a for share in stepped for a in share.accumulators],
    )
    order = [i for held in placement for i in held]
    return _picked(joined, [order.index(i) for i in range(len(row))])


def _picked(share: regression.Share[N], indices: Sequence[int]) -> regression.Share[N]:
    return regression.Share(
        [share.weights[i] for i in indices], [share.accumulators[i] for i in indices]
    )


def forgetful(step: Step) -> Step:
    """A wrong rule, for controls: its state is cleared before every step."""

    def wrong(ar: Arithmetic[N], o: Any, p: N, g: N, state: State[N], t: int) -> Any:
        return step(ar, o, p, g, {}, t)

    return wrong


def late(step: Step) -> Step:
    """A wrong rule, for controls: it counts its steps from 2."""
    return lambda *arguments, t: step(*arguments, t=t + 1)


def with_options(step: Step, changes: Callable[[Any], Mapping[str, Any]]) -> Step:
    """A wrong rule, for controls: it misreads its options."""
    return lambda ar, o, *rest, **more: step(ar, replace(o, **changes(o)), *rest, **more)
