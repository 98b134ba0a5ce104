"""Runs a rule's step once on every path: to find mistakes in it, and to learn what it asks for."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, wraps
from itertools import product
from traceback import walk_tb

import numpy as np

from steplaw.errors import CheckError, words_of
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.arrays import Array
from steplaw.numbers.enclosure import Enclosure, EnclosureArithmetic
from steplaw.numbers.formats import FLOAT32
from steplaw.rules.options import Options, lift
from steplaw.rules.rule import Rule, State, Step, Stepped


class RuleError(CheckError):
    """A mistake in a rule. The message begins with its place."""


@dataclass(frozen=True)
class Needs:
    totals: bool
    shapes: bool  # it must be given whole tensors
    # What a quantizing code may store without a sign: never negative, and not the first state.
    unsigned_state: frozenset[str] = frozenset()

    @property
    def couples_cells(self) -> bool:
        return self.totals or self.shapes


class _Watching(EnclosureArithmetic):
    def __init__(self) -> None:
        super().__init__(FLOAT32)
        self.needs = Needs(totals=False, shapes=False)
        self.signed_state: set[str] = set()

    def total(self, x: Enclosure) -> Enclosure:
        before = self.needs
        total = super().total(x)
        self.needs = replace(before, totals=True)
        return total

    def shape(self, x: Enclosure) -> tuple[int, ...]:
        self.needs = replace(self.needs, shapes=True)
        return super().shape(x)

    def rearranged(self, x: Enclosure, change: Callable[[Array], Array]) -> Enclosure:
        self.needs = replace(self.needs, shapes=True)
        return super().rearranged(x, change)


class _Declared(Mapping[str, N]):
    def __init__(self, rule: Rule, state: State[N]) -> None:
        self._rule, self._state = rule, state

    def __getitem__(self, name: str) -> N:
        if name not in self._rule.state:
            raise TypeError(f"the state {name!r} is not declared in the rule's `state`")
        return self._state[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._state)

    def __len__(self) -> int:
        return len(self._state)


@cache
def needs_of(rule: Rule) -> Needs:
    """Raises `RuleError`. A rule with a name here is tested, so one path tells enough."""
    ar = _Watching()
    switches = [o.name for o in rule.options if o.off is not None]
    paths = [switches] if rule.class_name or rule.preset else [switches, [], *zip(switches)]
    dialects = [rule.chosen] if len(paths) == 1 else list(rule.dialects())
    for on, chosen, rank in product(paths, dialects, rule.ranks or (1, 2)):
        values = {
            o.name: o.dyadic[0] if o.name in on or o.off is None else o.off for o in rule.options
        }
        o = lift(rule.options_type, values, ar.scalar)
        _take_two_steps(rule, ar, replace(o, chosen={**o.chosen, **chosen}), (2, 3, 4, 5, 6)[:rank])
    later_state = frozenset(rule.state_of_kind("like_param")[1:])
    return replace(ar.needs, unsigned_state=later_state - ar.signed_state)


def guarded(rule: Rule) -> Step:
    """Its step, which raises `RuleError` for a mistake on whatever path a run reaches it."""

    @wraps(rule.step)
    def step(
        ar: Arithmetic[N], o: Options, p: N, g: N, state: State[N], t: int, *second: N
    ) -> Stepped[N]:
        try:
            stepped = rule.step(ar, o, p, g, _Declared(rule, state), t, *second)
        except Exception as error:
            raise RuleError(f"{_place_of(error, rule)}: {words_of(error)}") from error
        is_stepped = isinstance(stepped, Stepped) and isinstance(stepped.state, Mapping)
        if not is_stepped or not isinstance(stepped.param, type(p)):
            raise RuleError(f"{_place(rule, 'return')}: it must return Stepped(param, state)")
        if isinstance(p, Enclosure) and not _has_shape_of(p, stepped.param):
            raise RuleError(f"{_place(rule, 'return')}: the new parameter has another shape")
        for name, value in stepped.state.items():
            if problem := _problem(rule.state.get(name), value, p):
                place = _place(rule, f'"{name}"', f"'{name}'")
                raise RuleError(f"{place}: the state {name!r} {problem}")
        return replace(stepped, state=dict(stepped.state))

    return step


@np.errstate(all="ignore")
def _take_two_steps(rule: Rule, ar: _Watching, o: Options, shape: tuple[int, ...]) -> None:
    cells = ar.cells(np.resize([1.0, -1.0], shape))
    second = [cells] if rule.takes_two_gradients else []
    state: State[Enclosure] = {}
    for t in (1, 2):
        state = guarded(rule)(ar, o, cells, cells, state, t, *second).state
        ar.signed_state.update(name for name, each in state.items() if np.any(each.value < 0))


def _problem(kind: str | None, value: object, p: object) -> str | None:
    if kind in (None, "counter"):
        return 'is not declared as "like_param" or "reduced" in the rule\'s `state`'
    if not isinstance(value, type(p)):
        return "is no number of the arithmetic"
    if kind == "like_param" and isinstance(p, Enclosure) and not _has_shape_of(p, value):
        return 'does not have the parameter\'s shape, so declare it as "reduced"'
    return None


def _has_shape_of(p: Enclosure, x: object) -> bool:
    return isinstance(x, Enclosure) and np.shape(x.value) in (np.shape(p.value), ())


def _place_of(error: Exception, rule: Rule) -> str:
    """The last line of the rule's own file that was reached."""
    file = getattr(getattr(rule.step, "__code__", None), "co_filename", None)
    lines = [
        line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == file
    ]
    return f"{file}, line {lines[-1]}" if lines else _place(rule, "def ")


def _place(rule: Rule, *words: str) -> str:
    """The last line of the step that has one of these words."""
    try:
        lines, first = inspect.getsourcelines(rule.step)
    except (OSError, TypeError):
        return f"the step of {rule.name}"
    found = [n for n, line in enumerate(lines, first) if any(word in line for word in words)]
    return f"{inspect.getsourcefile(rule.step)}, line {found[-1] if found else first}"
