"""Makes an optimizer of a step function."""

from collections.abc import Callable, Mapping
from itertools import count

import numpy as np

from steplaw.numbers.arrays import Array, dtype_of, format_of
from steplaw.numbers.formats import Format
from steplaw.rules import counts
from steplaw.rules.rule import Rule
from steplaw.rules.start import Start, starting_state
from steplaw.running.drive import Copying, Counted, TrespassError
from steplaw.running.memory import Placed, place_like
from steplaw.subjects import peers
from steplaw.subjects.devices.libraries import ArrayLibrary, float64_in_jax
from steplaw.subjects.devices.mirror import Mirror
from steplaw.subjects.functions.arguments import Arguments
from steplaw.subjects.functions.names import Role
from steplaw.subjects.functions.results import store_replaced, store_returned


class Parameter:
    """With what steplaw keeps for it."""

    def __init__(
        self, cells: Array, starts: dict[str, Start], kept: dict[str, Placed | None]
    ) -> None:
        self.cells, self.starts, self._kept = cells, starts, kept
        self.views = {name: each.view() if each else None for name, each in kept.items()}
        self.steps, self.has_stepped = 0, False

    def has_spoiled_guards(self) -> bool:
        return any(each and each.has_spoiled_guards() for each in self._kept.values())

    def number_for(self, role: Role) -> int | None:
        numbers = {Role.COUNT: self.steps + 1, Role.IS_FIRST: not self.has_stepped}
        return self.cells.size if role is Role.SIZE else numbers.get(role)


class Stepper(Counted, Copying):
    def __init__(
        self,
        rule: Rule,
        function: Callable[..., object],
        arguments: Arguments,
        library: ArrayLibrary,
        state_format: Format | None,
        params: list[Array],
        /,
        **keywords: object,
    ) -> None:
        peers.require_distinct(params, "a function's list")
        shares_nothing = arguments.takes_lists and not rule.small_state
        if rule.uses.joint_totals and len(params) > 1 and not shares_nothing:
            raise NotImplementedError(
                "a function's state is of one tensor, and the rule's spans all"
            )
        self._rule, self._function, self._arguments = rule, function, arguments
        self._keywords, self._state_format = keywords, state_format
        self._mirror, self._seeds = Mirror(library), count(1)
        self._params = []
        for param in params:
            starts = self._starting_state(param)
            kept = {name: self._new_array(name, param, starts) for name in arguments.kept}
            self._params.append(Parameter(param, starts, kept))

    def step(
        self,
        grads: list[Array | None],
        previous: list[Array | None] | None = None,
        grad_scale: float | None = None,
        found_inf: bool = False,
    ) -> None:
        given = {Role.GRADIENT: grads, Role.PREVIOUS_GRADIENT: previous or grads}
        for indices in self._calls([index for index, g in enumerate(grads) if g is not None]):
            with float64_in_jax(any(self._params[i].cells.dtype == np.float64 for i in indices)):
                self._call(indices, given, grad_scale, found_inf)
        for param, grad in zip(self._params, grads, strict=True):
            if not found_inf and counts.advances(self._rule.count, grad is not None):
                param.steps += 1
                param.has_stepped |= grad is not None
                for tensor in self._arrays_of(param, Role.STATE_STEPS):
                    tensor += grad is None  # otherwise the function has
        if trespass := [i for i, param in enumerate(self._params) if param.has_spoiled_guards()]:
            raise TrespassError(trespass)

    def reload(self) -> None:
        """A function's master copy is its caller's to keep."""
        for param in self._params:
            for master in self._arrays_of(param, Role.MASTER):
                master[...] = param.cells

    def all_but_count(self) -> list[bytes]:
        names = [
            n for n in self._arguments.kept if self._arguments.roles.get(n) != Role.STATE_STEPS
        ]
        arrays = (x for param in self._params for x in (param.cells, *map(param.views.get, names)))
        return [each.tobytes() for each in arrays if each is not None]

    def add_to_count(self, steps: int) -> None:
        for param in self._params:
            param.steps += steps
            for tensor in self._arrays_of(param, Role.STATE_STEPS):
                tensor += steps

    def configure(self, **options: object) -> None:
        self._keywords |= options
        if any(self._starting_state(x.cells).keys() != x.starts.keys() for x in self._params):
            raise NotImplementedError("a function is not told that state starts or ends in mid-run")

    def state(self) -> list[dict[str, Array | None]]:
        """A count that is steplaw's own is shown too, so that no report calls it hidden."""
        states = []
        for param in self._params:
            shown = self._arguments.shown_state.items() if param.has_stepped else ()
            [steps] = self._arrays_of(param, Role.STATE_STEPS) or [np.array(param.steps)]
            state = {name: param.views[own] for own, name in shown if name in param.starts}
            states.append(state | dict.fromkeys(self._rule.counters, steps))
        return states

    def _arrays_of(self, param: Parameter, role: Role) -> list[Array]:
        views = (x for name, x in param.views.items() if self._arguments.roles.get(name) is role)
        return [each for each in views if each is not None]

    def _calls(self, indices: list[int]) -> list[list[int]]:
        """A function on lists that takes one count for them all is called once for each count."""
        arguments = self._arguments
        if not arguments.takes_lists:
            return [[index] for index in indices]
        single = [role for name, role in arguments.roles.items() if not arguments.is_a_list(name)]
        calls: dict[object, list[int]] = {}
        for index in indices:
            calls.setdefault(tuple(map(self._params[index].number_for, single)), []).append(index)
        return list(calls.values())

    def _call(
        self,
        indices: list[int],
        given: Mapping[Role, list[Array | None]],
        grad_scale: float | None,
        found_inf: bool,
    ) -> None:
        arguments, params = self._arguments, [self._params[index] for index in indices]
        written: dict[str, list[Array | None]] = {
            arguments.name_of(Role.PARAMETER): [param.cells for param in params],
            **{name: [param.views[name] for param in params] for name in arguments.kept},
        }
        roles = arguments.roles.items()
        read = {name: [given[role][i] for i in indices] for name, role in roles if role in given}
        if arguments.takes_lists and Role.STATE_STEPS in arguments.roles.values():
            # By PyTorch's convention, state that these options do not use has an empty list.
            used = {name for param in params for name in param.starts}
            written |= {own: [] for own, name in arguments.state.items() if name not in used}
        lent = {
            name: [self._lent(name, *pair) for pair in zip(arrays, params, strict=False)]
            for name, arrays in (written | read).items()
        }
        handed = {name: list(each) for name, each in lent.items()}
        tensors = handed if arguments.takes_lists else {n: each for n, [each] in handed.items()}
        numbers = self._numbers(params, grad_scale, found_inf)
        by_position, by_name = arguments.bound({**numbers, **tensors})
        try:
            result = self._function(*by_position, **by_name)
        except AssertionError as error:  # as PyTorch's do, on each path but the fused one
            if (grad_scale or found_inf) and all(map(arguments.may_be_none, self._scalers())):
                raise NotImplementedError(f"its loss scaling is not on: {error}") from error
            raise
        finally:
            self._mirror.collect()
        store_replaced(lent, handed, written)
        counter = [name for name, role in roles if role is Role.STATE_STEPS]
        returned = {name: arrays for name, arrays in written.items() if name not in counter}
        store_returned(result, returned, arguments.takes_lists)

    def _lent(self, name: str, array: Array | None, param: Parameter) -> object:
        start = param.starts.get(self._arguments.state.get(name, ""))
        is_unborn = start and not (param.has_stepped or start.is_as_if_absent)
        if array is None or (is_unborn and self._arguments.may_be_none(name)):
            return None
        return self._mirror.lend(array)

    def _scalers(self) -> list[str]:
        roles = self._arguments.roles.items()
        return [name for name, role in roles if role in (Role.GRAD_SCALE, Role.FOUND_INF)]

    def _numbers(
        self, params: list[Parameter], grad_scale: float | None, found_inf: bool
    ) -> dict[str, object]:
        """The options, and the arguments that steplaw gives a number or a list of numbers."""
        arguments = self._arguments
        numbers = arguments.with_own_names(self._keywords)
        of_call = {Role.GRAD_SCALE: grad_scale or 1.0, Role.FOUND_INF: found_inf}
        for name, role in arguments.roles.items():
            if role in of_call:
                is_idle = not (grad_scale or found_inf) and arguments.may_be_none(name)
                numbers[name] = None if is_idle else of_call[role]
            elif role is Role.SEED:
                numbers[name] = next(self._seeds)
            elif params[0].number_for(role) is not None:
                listed = [param.number_for(role) for param in params]
                numbers[name] = listed if arguments.is_a_list(name) else listed[0]
        is_wide = any(param.cells.dtype == np.float64 for param in params)
        dtype = np.dtype("f8" if is_wide else "f4")

        def as_tensor(value: object) -> object:
            if isinstance(value, tuple | list):
                return type(value)(map(as_tensor, value))
            if not isinstance(value, int | float):
                return value
            return self._mirror.lend(place_like(np.empty(()), value, dtype).view())

        return numbers | {x: as_tensor(numbers[x]) for x in arguments.zero_d if x in numbers}

    def _starting_state(self, param: Array) -> dict[str, Start]:
        rule = self._rule
        values = rule.assumed | rule.values_of(self._keywords)
        if rule.refusal(values):  # whether to refuse is up to the function
            values = {option.name: option.dyadic[0] for option in rule.options}
        return starting_state(rule, values, format_of(param.dtype), param.shape)

    def _new_array(self, name: str, param: Array, starts: dict[str, Start]) -> Placed | None:
        role, state = self._arguments.roles.get(name), self._arguments.state.get(name)
        if role is Role.MASTER:
            return place_like(param, param, np.promote_types(param.dtype, np.float32))
        if role is Role.COMPENSATION:
            return place_like(param, 0, param.dtype)
        if role is Role.STATE_STEPS:
            return place_like(np.empty(()), 0, np.dtype(np.float32))
        dtype = dtype_of(self._state_format) if self._state_format else param.dtype
        if state in self._rule.cell_state:
            return place_like(param, starts[state].value if state in starts else 0, dtype)
        if state not in starts:
            return None
        start = starts[state]
        return place_like(np.empty(start.shape), start.value, np.promote_types(dtype, np.float32))
