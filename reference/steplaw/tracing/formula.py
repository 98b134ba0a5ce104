"""The formula of an optimizer's step, as it has been read."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from steplaw.tracing.nodes import ZERO, Node, at_step, rewritten, value_of, walk
from steplaw.tracing.paths import Outcome
from steplaw.tracing.slots import Slot
from steplaw.tracing.subject import Subject

NEW_PARAM = ""  # the name of the parameter in an outcome, which no state can have
RANKS = tuple(range(6))


class Variant(NamedTuple):
    """For parameters with some numbers of dimensions."""

    ranks: tuple[int, ...]
    later: Outcome
    first: Outcome | None  # if it is not `later` from the state's starting values
    starts: Mapping[str, Node]

    @property
    def first_step(self) -> Outcome:
        return self.first or started(self.later, self.starts)


@dataclass
class Formula:
    subject: Subject
    variants: list[Variant] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)  # of the state
    counters: dict[Slot, int] = field(default_factory=dict)  # what each holds after one step
    refused: set[Node] = field(default_factory=set)  # conditions on options under which it raises
    tests: set[Node] = field(default_factory=set)  # of a step, even those without an effect
    kept_options: set[str] = field(default_factory=set)  # a step uses their first values
    shares_state: bool = False  # between parameters, other than a count
    small_slots: set[Slot] = field(default_factory=set)  # of the state that is not like p
    drops_non_finite: bool = False  # the code may treat inf and NaN otherwise than the formula
    copies_parameter: bool = False  # when it is built
    has_joint_totals: bool = False  # its sums are over all parameters

    @property
    def ranks(self) -> list[int]:
        return sorted(rank for each in self.variants for rank in each.ranks)

    @property
    def count_kind(self) -> str:
        return next((str(slot[0]) for slot in self.counters), "own")

    @property
    def constant_options(self) -> set[str]:
        """It was not read with one of these changing: a step keeps it, or it switches a term."""
        return self.kept_options | {test.args[0].label for test in self.switches}

    @property
    def switches(self) -> list[Node]:
        return list(filter(is_a_switch, self.nodes()))

    @property
    def unread_features(self) -> list[str]:
        """One parameter, with a gradient at each step, shows little of what parameters share."""
        has_first_step = any(each.first for each in self.variants)
        shares_more = self.shares_state or (self.count_kind != "own" and has_first_step)
        is_unread = {
            "missing-gradients": shares_more or self.count_kind != "own",
            "groups": shares_more or self.kept_options,
            "non-finite": self.drops_non_finite or any(map(_may_part_on_nan, self.nodes())),
        }
        return [feature for feature in is_unread if is_unread[feature]]

    def nodes(self) -> Iterator[Node]:
        outcomes = (x for each in self.variants for x in (each.later, each.first, each.starts) if x)
        return walk(node for outcome in outcomes for node in outcome.values())

    def takes(self, options: Mapping[str, float]) -> bool:
        with suppress(ArithmeticError, ValueError, TypeError):
            return not any(value_of(each, options) for each in self.refused)
        return False


def is_a_switch(x: Node) -> bool:
    """A test of an option against 0."""
    return x.op == "ne" and x.args[0].op == "option" and x.args[1] is ZERO


def _may_part_on_nan(x: Node) -> bool:
    """A test on a NaN takes a rule to the second side, and the code perhaps to the first."""
    if x.op != "where" or not x.args[0].data:
        return False
    sources = ("p", "g", "state", "total", "sum", "matmul")
    first, second = ({y for y in walk([side]) if y.op in sources} for side in x.args[1:])
    return not second <= first


def started(later: Outcome, starts: Mapping[str, Node]) -> Outcome:
    def start(x: Node) -> Node | None:
        return starts.get(x.label, ZERO) if x.op == "state" else None

    return {name: at_step(rewritten(x, start), 1) for name, x in later.items()}


def needed(later: Outcome, also: Collection[Node] = ()) -> Outcome:
    """Without the state that never reaches the parameter."""
    names, waiting = {NEW_PARAM}, [later[NEW_PARAM], *also]
    while waiting:
        read = {x.label for x in waiting.pop().inputs if x.op == "state"} - names
        names |= read
        waiting += [later[name] for name in read if name in later]
    return {name: x for name, x in later.items() if name in names}
