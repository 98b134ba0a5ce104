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
    refused: list[Node] = field(default_factory=list)  # conditions on options under which it raises
    kept_options: set[str] = field(default_factory=set)  # a step uses their first values
    shares_state: bool = False  # between parameters, other than a count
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
        tests = (x for x in self.nodes() if x.op == "ne" and x.args[1] is ZERO)
        return self.kept_options | {x.args[0].label for x in tests if x.args[0].op == "option"}

    @property
    def unread_features(self) -> list[str]:
        """One parameter, with a gradient at each step, shows little of what parameters share."""
        has_first_step = any(each.first for each in self.variants)
        shares_more = self.shares_state or (self.count_kind != "own" and has_first_step)
        misses_gradients = shares_more or self.count_kind != "own"
        return ["missing-gradients"] * misses_gradients + ["groups"] * bool(
            shares_more or self.kept_options
        )

    def nodes(self) -> Iterator[Node]:
        outcomes = (x for each in self.variants for x in (each.later, each.first, each.starts) if x)
        return walk(node for outcome in outcomes for node in outcome.values())

    def takes(self, options: Mapping[str, float]) -> bool:
        with suppress(ArithmeticError, ValueError, TypeError):
            return not any(value_of(each, options) for each in self.refused)
        return False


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
