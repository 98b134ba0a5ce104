"""Runs a first step and a later one on symbols, along every path, and makes one formula of them."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from numbers import Real
from traceback import extract_tb
from typing import Any

from steplaw.errors import words_of
from steplaw.tracing import slots
from steplaw.tracing.formula import NEW_PARAM, RANKS, Formula, Variant, needed, started
from steplaw.tracing.machines import Machine
from steplaw.tracing.nodes import (
    GRAD,
    ONE,
    PARAM,
    SIZE,
    UNSET,
    ZERO,
    Node,
    count,
    leaf,
    rewritten,
    walk,
)
from steplaw.tracing.paths import (
    NeedsNumbersError,
    Outcome,
    Path,
    UnreadableError,
    all_of,
    as_now,
    every_path,
    merged,
    place_of,
)
from steplaw.tracing.slots import Slot, slots_of
from steplaw.tracing.stand_ins import code_of, standing_in, surroundings
from steplaw.tracing.subject import Subject
from steplaw.tracing.symbols import Scalar, Tensor, aligned, is_symbol, is_tensor, node_of

USUAL_RANK = 2


class _MoreStateError(Exception):
    """What was taken for a constant or for a count is state."""


def formula_of(subject: Subject, ranks: Iterable[int] = RANKS) -> Formula:
    """An option that cannot be a symbol is fixed at its default."""
    while True:
        try:
            return _Reader(subject).formula(tuple(ranks))
        except NeedsNumbersError as error:
            if (fewer := subject.with_numbers_for(error.args)).given == subject.given:
                raise UnreadableError(f"{error.args[0]} cannot be a symbol") from error
            subject = fewer


class _Reader:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._formula = subject, Formula(subject)
        self._code = code_of(subject.target)
        self._changing: set[Slot] = set()  # not in the first step, or not as a count does
        self._names: dict[Slot, str] = {}
        self._starts: dict[str, Node] = {}
        self._has_read_the_rank = False
        self._raised = -1, UnreadableError("it takes no step")

    def formula(self, ranks: tuple[int, ...]) -> Formula:
        kind, _ = self._subject.kind, self._subject.spelled  # which raises if it has no rate
        stand_ins = standing_in(self._code, kind.library) if kind.is_python else nullcontext()
        with stand_ins, warnings.catch_warnings(action="ignore"):
            by_rank = self._by_rank(ranks)
        if 0 in by_rank and by_rank[0] == _for_one_cell(by_rank.get(1, by_rank[USUAL_RANK])):
            by_rank[0] = by_rank.get(1, by_rank[USUAL_RANK])
        for rank, variant in sorted(by_rank.items()):
            variants = self._formula.variants
            at = next((n for n, x in enumerate(variants) if x[1:] == variant[1:]), None)
            if at is None:
                variants.append(variant._replace(ranks=(rank,)))
            else:
                variants[at] = variant._replace(ranks=(*variants[at].ranks, rank))
        if UNSET in self._formula.nodes():
            raise UnreadableError("it reads a tensor that it has made empty and not filled")
        self._classify_state()
        return self._formula

    def _by_rank(self, ranks: tuple[int, ...]) -> dict[int, Variant]:
        by_rank = {USUAL_RANK: (usual := self._variant(USUAL_RANK))}
        for rank in (each for each in ranks if each != USUAL_RANK):
            with suppress(UnreadableError):  # the formula then says for which ranks it holds
                by_rank[rank] = self._variant(rank) if self._has_read_the_rank else usual
        return by_rank

    def _variant(self, rank: int) -> Variant:
        self._starts = {}
        while True:
            try:
                later = needed(self._merged(partial(self._later, rank)))
                break
            except _MoreStateError:
                self._formula.counters.clear()
        later_drops = self._formula.drops_non_finite
        first = self._merged(partial(self._first, rank))
        starts = {name: self._now(self._starts.get(name, ZERO)) for name in later if name}
        first = {name: first.get(name, leaf("state", name)) for name in later}
        put_off = [starts.get(x.label, ZERO) for x in walk(first.values()) if x.op == "state"]
        self._formula.copies_parameter |= any(PARAM in each.inputs for each in put_off)
        first = started(first, starts)
        if first != started(later, starts) or _needs_shaped_state(later):
            return Variant((), later, first, {})
        self._formula.drops_non_finite = later_drops  # the rule multiplies by its zeros too
        return Variant((), later, None, starts)

    def _merged(self, run: Callable[[Path], Outcome]) -> Outcome:
        paths = every_path(partial(self._guarded, run))
        if (outcome := merged(paths)) is None:
            raise self._raised[1]
        self._formula.refused |= {all_of(decisions) for decisions, x in paths if x is None}
        return outcome

    def _guarded(self, run: Callable[[Path], Outcome], path: Path) -> Outcome | None:
        try:
            return {name: self._now(x) for name, x in run(path).items()}
        except (_MoreStateError, UnreadableError):
            if path.error:
                return None
            raise
        except Exception as error:
            place = place_of(
                (x.filename, x.lineno or 0) for x in extract_tb(error.__traceback__)[::-1]
            )
            raised = UnreadableError(f"{place}on symbols, it raises {words_of(error)}")
            if not all(test.reads_only("option") for test in path.decisions):
                path.error = path.error or raised
            # The path that got furthest has the error that is no refusal of an option.
            self._raised = max(self._raised, (len(path.decisions), raised), key=lambda x: x[0])
            return None
        finally:
            self._has_read_the_rank |= path.has_read_the_rank
            self._formula.tests |= set(map(as_now, path.tests))
            self._formula.kept_options |= path.kept_options
            self._formula.drops_non_finite |= path.drops_non_finite

    def _now(self, x: Node) -> Node:
        self._formula.kept_options |= {each.label for each in x.inputs if each.op == "given"}
        return as_now(x)

    def _built(self, rank: int, path: Path) -> Machine:
        path.rank = rank
        keywords = self._subject.keywords(lambda name: Scalar(leaf("given", name)))
        machine = self._subject.kind.build([self._tensor(PARAM, rank)], keywords)
        for slot, value in slots_of(roots := machine.roots()).items():
            if slot[0] == "group" and is_symbol(value) and value.node.op == "given":
                slots.put(roots, slot, _holding(value, leaf("option", value.node.label)))
        path.is_stepping = True
        return machine

    def _tensor(self, node: Node, rank: int) -> Tensor:
        return Tensor.of_rank(node, rank, self._subject.kind.library)

    def _step(self, machine: Machine, rank: int) -> dict[Slot, Any]:
        before = surroundings(self._code)
        machine.step([self._tensor(GRAD, rank)])
        if changed := [name for name, x in surroundings(self._code).items() if x != before[name]]:
            raise UnreadableError(f"{changed[0]} keeps state outside the optimizer")
        return _kept(machine)

    def _new_param(self, machine: Machine, rank: int) -> Node:
        return aligned(self._tensor(PARAM, rank), machine.params[0])[1][1]

    def _first(self, rank: int, path: Path) -> Outcome:
        after = _nodes(self._step(machine := self._built(rank, path), rank))
        state = {name: after[slot] for slot, name in self._names.items() if slot in after}
        return {**state, NEW_PARAM: self._new_param(machine, rank)}

    def _later(self, rank: int, path: Path) -> Outcome:
        machine, path.is_preparing = self._built(rank, path), True
        built = _nodes(_kept(machine))
        self._formula.copies_parameter |= any(PARAM in each.inputs for each in built.values())
        kept = self._step(machine, rank)
        path.is_preparing, path.drops_non_finite, path.first_step = False, False, 2
        state, counters = self._with_symbols(machine, built, kept)
        machine.params[0].storage_.node = PARAM
        before = _nodes(_kept(machine))
        others = _others(machine)
        after = _nodes(self._step(machine, rank))
        if odd := after.keys() ^ before.keys() | {x for x, _ in others ^ _others(machine)}:
            name = slots.name_of(min(odd, key=str))
            raise UnreadableError(f"its {name} is state, but not one number or tensor throughout")
        due = before | {slot: count(offset - 1) for slot, offset in counters.items()}
        if more := {x for x in after if after[x] is not due[x] and x not in state}:
            self._changing |= more
            raise _MoreStateError
        self._formula.counters |= counters
        new = {self._names[slot]: after[slot] for slot in state}
        return {**new, NEW_PARAM: self._new_param(machine, rank)}

    def _with_symbols(
        self, machine: Machine, built: Mapping[Slot, Node], kept: Mapping[Slot, Any]
    ) -> tuple[list[Slot], dict[Slot, int]]:
        """Puts a symbol wherever the first step has left something new, and says where."""
        state, counters = [], {}
        for slot, value in kept.items():
            node = node_of(value)
            is_known = slot in self._changing or not node.inputs.isdisjoint([PARAM, GRAD])
            is_flag = isinstance(value, bool)
            if (built.get(slot) is node or is_flag) and not is_known:
                continue
            is_one_number = not (is_tensor(value) and value.axes)
            if node.is_whole and node.op == "const" and is_one_number and not is_known:
                counters[slot] = int(node.label)
                symbol = count(int(node.label) - 2)
            elif node.reads_only("option", "given") and slot not in built and not is_known:
                continue
            else:
                state.append(slot)
                if built.get(slot, ZERO).op == "option":  # the code goes on to set it
                    self._formula.kept_options.add(built[slot].label)
                symbol = leaf("state", name := self._name(slot))
                born = value.storage_.at_birth if is_tensor(value) else ZERO
                self._starts[name] = built.get(slot, ZERO if born.inputs & {GRAD, UNSET} else born)
                if not is_tensor(value) or value.axes != machine.params[0].axes:
                    self._formula.small_slots.add(slot)
            slots.put(machine.roots(), slot, _holding(value, symbol))
        return state, counters

    def _name(self, slot: Slot) -> str:
        name = slots.name_of(slot) or "state"
        while slot not in self._names and name in self._names.values():
            name += "_"
        return self._names.setdefault(slot, name)

    def _classify_state(self) -> None:
        """One number that no tensor enters is shared by those that share its count."""
        formula = self._formula
        laters = [each.later for each in formula.variants]
        used = {name for later in laters for name in later if name}
        names = {slot: name for slot, name in self._names.items() if name in used}
        formula.small_slots &= names.keys()
        for slot, name in names.items():
            formula.kinds[name] = "reduced" if slot in formula.small_slots else "like_param"
        following = {name for slot, name in names.items() if slot[0] != "own"}
        formula.shares_state = any(formula.kinds[name] == "reduced" for name in following)
        for _ in list(following):
            following -= {
                name
                for later in laters
                for name, x in later.items()
                for each in x.inputs
                if each.op not in ("option", "count") and each.label not in following
            }
        formula.kinds |= {x: "follows_count" for x in following if formula.kinds[x] == "reduced"}


def _needs_shaped_state(later: Outcome) -> bool:
    """A rule's state starts as one number, which has no axes."""
    operands = (y for x in walk(later.values()) if x.op in ("sum", "matmul") for y in x.args)
    return any(each.inputs.isdisjoint([PARAM, GRAD]) for each in operands)


def _for_one_cell(variant: Variant) -> Variant:
    def change(x: Node) -> Node | None:
        return x.args[0] if x.op == "total" else ONE if x is SIZE else None

    def changed(outcome: Outcome) -> Outcome:
        return {name: rewritten(x, change) for name, x in outcome.items()}

    first = variant.first and changed(variant.first)
    return Variant((), changed(variant.later), first, changed(variant.starts))


def _kept(machine: Machine) -> dict[Slot, Any]:
    """Without the parameter and its gradient."""
    found = slots_of(machine.roots()).items()
    param = machine.params[0]
    return {slot: x for slot, x in found if x is not param and _is_readable(x)}


def _others(machine: Machine) -> set[tuple[Slot, str]]:
    """What no formula holds, and so must stay as it is."""
    found, kept = slots_of(machine.roots()).items(), _kept(machine)
    return {(slot, "p" if is_symbol(x) else repr(x)) for slot, x in found if slot not in kept}


def _is_readable(value: object) -> bool:
    return is_symbol(value) or isinstance(value, Real) or getattr(value, "shape", None) == ()


def _nodes(kept: Mapping[Slot, Any]) -> dict[Slot, Node]:
    return {slot: node_of(value) for slot, value in kept.items()}


def _holding(like: Any, node: Node) -> Tensor | Scalar:
    return Tensor(node, like.axes, like.library) if is_tensor(like) else Scalar(node)
