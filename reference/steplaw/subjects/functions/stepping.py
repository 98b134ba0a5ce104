"""Makes an optimizer of a step function."""

from itertools import count
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array, dtype_of, format_of
from steplaw.numbers.formats import Format
from steplaw.rules.rule import Rule
from steplaw.rules.start import Start, starting_state
from steplaw.running.drive import Copying, Counted, TrespassError
from steplaw.running.memory import Placed, place_like
from steplaw.subjects import peers
from steplaw.subjects.devices.libraries import ArrayLibrary, float64_in_jax, on_host
from steplaw.subjects.devices.mirror import Mirror
from steplaw.subjects.functions.arguments import Arguments
from steplaw.subjects.functions.names import Role


class Stepper(Counted, Copying):
    def __init__(
        self,
        rule: Rule,
        function: Any,
        arguments: Arguments,
        library: ArrayLibrary,
        state_format: Format | None,
        params: list[Array],
        /,
        **keywords: object,
    ) -> None:
        peers.require_distinct(params, "a function's list")
        if rule.uses.joint_totals and len(params) > 1:
            raise NotImplementedError("a function sees one tensor, and the rule's norm spans all")
        self._rule, self._function, self._arguments = rule, function, arguments
        self._params, self._keywords, self._state_format = params, keywords, state_format
        self._mirror, self._seeds = Mirror(library), count(1)
        self._counts, self._clock = [0] * len(params), 0
        self._starts = self._starting_state()
        self._kept = [
            {name: self._new_array(name, param, starts) for name in arguments.kept}
            for param, starts in zip(params, self._starts, strict=True)
        ]
        self._views = [
            {n: each.view() if each else None for n, each in kept.items()} for kept in self._kept
        ]

    def step(
        self,
        grads: list[Array | None],
        previous: list[Array | None] | None = None,
        grad_scale: float = 1.0,
        found_inf: bool = False,
    ) -> None:
        counted = 0 if found_inf else 1
        trespass = []
        for index, grad in enumerate(grads):
            if grad is None:
                continue
            t = 1 + (self._clock if self._rule.shares_count else self._counts[index])
            tensors = {Role.PARAMETER: self._params[index], Role.GRADIENT: grad}
            if previous and (second := previous[index]) is not None:
                tensors[Role.PREVIOUS_GRADIENT] = second
            numbers = {
                Role.COUNT: t,
                Role.IS_FIRST: self._counts[index] == 0,
                Role.SIZE: grad.size,
                Role.SEED: next(self._seeds),
                Role.GRAD_SCALE: grad_scale,
                Role.FOUND_INF: found_inf,
            }
            with float64_in_jax(grad.dtype == np.float64):
                self._call(index, tensors, numbers)
            self._counts[index] += counted
            if any(each and each.has_spoiled_guards() for each in self._kept[index].values()):
                trespass.append(index)
        self._clock += counted
        if trespass:
            raise TrespassError(trespass)

    def reload(self) -> None:
        """A function's master copy is its caller's to keep."""
        masters = [name for name, role in self._arguments.roles.items() if role is Role.MASTER]
        for param, views in zip(self._params, self._views, strict=True):
            for name in masters:
                if (master := views[name]) is not None:
                    master[...] = param

    def all_but_count(self) -> list[bytes]:
        kept = (view for views in self._views for view in views.values() if view is not None)
        return [each.tobytes() for each in (*self._params, *kept)]

    def add_to_count(self, steps: int) -> None:
        self._counts = [each + steps for each in self._counts]
        self._clock += steps

    def configure(self, **options: Any) -> None:
        self._keywords |= options
        if [set(each) for each in self._starting_state()] != [set(each) for each in self._starts]:
            raise NotImplementedError("a function is not told that state starts or ends in mid-run")

    def state(self) -> list[dict[str, Array | None]]:
        """The count is steplaw's own, and is shown so that no report calls it hidden."""
        shown, is_shared = self._arguments.shown_state, self._rule.shares_count
        return [
            {name: views[name] for name in shown if name in starts and count}
            | dict.fromkeys(self._rule.counters, np.array(self._clock if is_shared else count))
            for views, starts, count in zip(self._views, self._starts, self._counts, strict=True)
        ]

    def _call(self, index: int, tensors: dict[Role, Array], numbers: dict[Role, Any]) -> None:
        lend, views = self._mirror.lend, self._views[index]
        by_role = numbers | {role: lend(tensor) for role, tensor in tensors.items()}
        values = {name: by_role.get(role) for name, role in self._arguments.roles.items()}
        values |= {name: None if view is None else lend(view) for name, view in views.items()}
        by_position, by_name = self._arguments.bound(values, self._keywords)
        result = self._function(*by_position, **by_name)
        self._mirror.collect()
        _store(result, {"the parameter": self._params[index], **views})

    def _starting_state(self) -> list[dict[str, Start]]:
        rule = self._rule
        values = rule.assumed | rule.values_of(self._keywords)
        if rule.refusal(values):  # whether to refuse is up to the function
            values = {option.name: option.dyadic[0] for option in rule.options}
        return [starting_state(rule, values, format_of(p.dtype), p.shape) for p in self._params]

    def _new_array(self, name: str, param: Array, starts: dict[str, Start]) -> Placed | None:
        role, state = self._arguments.roles.get(name), self._arguments.state.get(name)
        if role is Role.MASTER:
            return place_like(param, param, np.promote_types(param.dtype, np.float32))
        if role is Role.COMPENSATION:
            return place_like(param, 0, param.dtype)
        dtype = dtype_of(self._state_format) if self._state_format else param.dtype
        if state in self._rule.cell_state:
            return place_like(param, starts[state].value if state in starts else 0, dtype)
        if state not in starts:
            return None
        value, shape = starts[state]
        return place_like(np.empty(shape), value, np.promote_types(dtype, np.float32))


def _store(result: object, targets: dict[str, Array | None]) -> None:
    """A function that has returned no array has stepped in place."""
    if hasattr(result, "shape"):
        result, targets = [result], dict([next(iter(targets.items()))])
    if not isinstance(result, tuple | list):
        return
    if len(result) != len(targets):
        raise TypeError(f"it returns {len(result)} values, where {', '.join(targets)} are due")
    # Copied first, since one result may be the array that another is written to.
    copies = [None if each is None else np.array(on_host(each)) for each in result]
    for (name, target), values in zip(targets.items(), copies, strict=True):
        if target is not None and values is not None:
            if values.shape != target.shape:
                raise TypeError(
                    f"it returns {name} in the shape {values.shape}, not {target.shape}"
                )
            target[...] = values
