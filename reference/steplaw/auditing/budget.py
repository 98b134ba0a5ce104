"""Picks the cells to judge at each step, so that in time every cell has had its turn.

Between its two ends, a tensor is cut into equal stretches, and each gives one cell. So a run of
wrong cells that is two stretches long cannot be missed. Each stretch starts its round at a random
place, so no period in a fault can hide it either.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from steplaw.auditing.admission import Member
from steplaw.auditing.tensors import index_on
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array

END_CELLS = 64  # at each end; the widest vector loops leave a shorter tail
LARGE_CELLS, MOST_WHOLE_CELLS = 1 << 18, 1 << 23  # of a tensor that a rule needs whole
FOLLOWED_CELLS = 256  # of a whole parameter, from step to step


@dataclass(frozen=True, eq=False)
class Part:
    """The cells of one parameter that are judged in one step."""

    member: Member
    cells: Array | None = None  # ascending, in row-major order; None stands for all
    coverage: int = 0  # the cells that will then have had their turn, unless these are all

    @property
    def size(self) -> int:
        return self.member.size if self.cells is None else self.cells.size

    @cached_property
    def index(self) -> object:
        return None if self.cells is None else index_on(self.member.tensor, self.cells)

    @property
    def followed(self) -> Array:
        """The positions of some cells that are the same at every step."""
        if self.cells is not None:
            first = np.arange(END_CELLS)
            return np.concatenate([first, first + self.size - END_CELLS])
        count = min(self.size, FOLLOWED_CELLS)
        return np.arange(count) * self.size // count

    def cell_at(self, position: int) -> tuple[int, ...]:
        offset = position if self.cells is None else self.cells[position]
        return tuple(map(int, np.unravel_index(offset, self.member.tensor.shape)))


class Budget:
    def __init__(self, amount: float | None) -> None:
        """A whole number counts cells, and any other is a share of them. None takes all."""
        is_count = isinstance(amount, Integral) and not isinstance(amount, bool) and amount >= 1
        is_share = isinstance(amount, Real) and not isinstance(amount, bool) and 0 < amount <= 1
        if not (amount is None or is_count or is_share):
            raise CheckError(
                f"budget must be a whole number of cells, or a share in (0, 1], not {amount!r}"
            )
        self.amount, self._is_count = amount, is_count
        self._rounds: dict[int, _Round] = {}
        self._small, self._large = _Turns(), _Turns()
        self._saved = 0.0  # cells, towards the next large tensor

    def parts(
        self, members: Sequence[Member], is_skipped: bool, refuse: Callable[[CheckError], None]
    ) -> list[Part]:
        total = sum(member.size for member in members)
        cells = total if self.amount is None else self.amount * (1 if self._is_count else total)
        if cells >= total:
            return [Part(member) for member in members]
        coupled = [each for each in members if each.setting.rule.uses.couples_cells]
        others = [each for each in members if not each.setting.rule.uses.couples_cells]
        cells /= 2 if coupled and others else 1
        parts = self._samples(others, cells, is_skipped)
        if not is_skipped:
            parts += map(Part, self._whole_tensors(coupled, cells, refuse))
        return sorted(parts, key=lambda part: part.member.index)

    def _samples(self, members: list[Member], cells: float, is_skipped: bool) -> list[Part]:
        total = sum(member.size for member in members)
        if cells >= total:
            return [Part(member) for member in members]
        # Half is shared equally, so that a small tensor is not left with its ends alone.
        least = [min(member.size, cells / 2 / len(members)) for member in members]
        share = (cells - sum(least)) / (total - sum(least))
        return [
            self._part(member, int(own + share * (member.size - own)), is_skipped)
            for member, own in zip(members, least, strict=True)
        ]

    def _whole_tensors(
        self, members: list[Member], cells: float, refuse: Callable[[CheckError], None]
    ) -> list[Member]:
        """In turn. Each step has a small one with a gradient, and saves up for a large one."""
        for member in (each for each in members if each.size > max(MOST_WHOLE_CELLS, cells)):
            why = f"{member.setting.rule.name} needs it whole, which under a budget takes too long"
            refuse(CheckError(f"did not audit {member.label}: {why}"))
        small = [each for each in members if each.size <= max(LARGE_CELLS, cells)]
        large = [
            each for each in members if max(LARGE_CELLS, cells) < each.size <= MOST_WHOLE_CELLS
        ]
        cells /= 2 if small and large else 1
        is_first, self._saved = not (small or self._large.taken), self._saved + cells
        turn = self._large.take(large, self._saved, at_least_one=is_first)
        self._saved -= sum(member.size for member in turn)
        return [*self._small.take(small, cells, at_least_one=True), *turn]

    def _part(self, member: Member, cells: int, is_skipped: bool) -> Part:
        code = member.setting.precision.code
        unit = code.block if code and member.quantized_cells else 1  # a block has one scale
        units, end = -(-member.size // unit), -(-END_CELLS // unit) + (member.size % unit > 0)
        middle = units - 2 * end
        length = -(-middle // max(cells // unit, 1))
        if length <= 1:
            return Part(member)
        known = self._rounds.get(member.index)
        if known is None or (known.middle, known.length) != (middle, length):
            known = self._rounds[member.index] = _Round(middle, length, member.index)
        chosen, covered = known.turn(is_skipped or member.grad is None)
        picked = np.concatenate([np.arange(end), end + chosen, np.arange(units - end, units)])
        if unit > 1:
            picked = (picked[:, None] * unit + np.arange(unit)).reshape(-1)
            picked = picked[picked < member.size]
        return Part(member, picked, member.size - (middle - covered) * unit)


class _Turns:
    def __init__(self) -> None:
        self.taken = 0

    def take(self, members: list[Member], cells: float, at_least_one: bool) -> list[Member]:
        first, turn = self.taken % max(len(members), 1), list[Member]()
        for member in members[first:] + members[:first]:
            cells -= member.size
            if cells < 0 and not at_least_one:
                break
            turn.append(member)
            at_least_one &= member.grad is None
        self.taken += len(turn)
        return turn


class _Round:
    """Steps with and without a gradient go round apart, lest a cell only ever meet one kind."""

    def __init__(self, middle: int, length: int, seed: int) -> None:
        self.middle, self.length = middle, length
        self._starts = np.arange(0, middle, length)
        self._firsts = np.random.default_rng(seed).integers(length, size=self._starts.size)
        self._turns, self._covered = Counter[bool](), Counter[bool]()

    def turn(self, is_idle: bool) -> tuple[Array, int]:
        """The next cells, and how many have then been taken."""
        chosen = self._starts + (self._firsts + self._turns[is_idle]) % self.length
        chosen = chosen if chosen[-1] < self.middle else chosen[:-1]
        self._turns[is_idle] += 1
        self._covered[is_idle] = min(self._covered[is_idle] + chosen.size, self.middle)
        return chosen, max(self._covered.values())
