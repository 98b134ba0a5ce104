"""Follows a few cells of each parameter from step to step, for what no single step shows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from steplaw.auditing.budget import Part
from steplaw.auditing.inspection import Discrepancy
from steplaw.auditing.snapshot import Batch
from steplaw.auditing.stillness import Stillness, would_move
from steplaw.auditing.transition import Transition, bounds_of, carried_before
from steplaw.bound.allowed import Allowed
from steplaw.bound.enclosure import Range
from steplaw.bound.ranges import flat, select
from steplaw.bound.step import PARAM
from steplaw.judging.randomness import unbiased
from steplaw.judging.roundings import Rounding
from steplaw.numbers.arrays import Array
from steplaw.numbers.grid import gap_at
from steplaw.numbers.precision import COMPENSATED, MASTER, STOCHASTIC

NOT_KEPT = "update-not-kept"
LARGE_LOSS = 0.25
MOST_ROUNDINGS = 2048  # steps of a parameter, of all parameters together, that are tested for bias


@dataclass
class _Account:
    label: str
    due: float = 0.0  # the sizes of all moves
    done: float = 0.0  # how far the cells went in those directions
    could_lose: float = 0.0  # at most a unit in the last place of each move
    may_hold: float = 0.0  # what a wider copy or a compensation may be holding back
    # The next step, what was shown, and what was carried.
    last: tuple[int, Array, Range] | None = None
    stillness: Stillness = field(default_factory=Stillness)

    @property
    def lost(self) -> float:
        return min(max(self.due - self.done - self.may_hold, 0), self.could_lose) / self.due


@dataclass
class Ledger:
    _accounts: dict[int, _Account] = field(default_factory=dict)
    _roundings: list[Rounding] = field(default_factory=list)
    _latest: dict[int, tuple[Part, Transition]] = field(default_factory=dict)

    @property
    def lost(self) -> dict[str, float]:
        accounts = (each for _, each in sorted(self._accounts.items()) if each.due)
        return {account.label: account.lost for account in accounts}

    @np.errstate(all="ignore")
    def add(self, step: int, batch: Batch) -> list[Discrepancy]:
        """Gives the parameters that stand still, or have left the trajectory of their contract."""
        cells = [span.start + part.followed for part, span in batch.spans()]
        t, ends = batch.transition.take(np.concatenate(cells)), np.cumsum(list(map(len, cells)))
        parts = [slice(end - len(each), end) for each, end in zip(cells, ends, strict=True)]
        before, after, contract = flat(t.before[PARAM]), flat(t.after[PARAM]), t.contract
        carried = Range(*map(np.array, np.broadcast_arrays(*carried_before(t))))
        members = [each.member for each in batch.parts]
        accounts = [self._accounts.setdefault(m.index, _Account(m.label)) for m in members]
        for account, part in zip(accounts, parts, strict=True):
            _resume(account, step, before[part], Range(*(x[part] for x in carried)))
        due = Range(*np.broadcast_arrays(*bounds_of(t, carried).param))
        move, visible = due.value - carried.value, contract.visible(due)
        is_finite, is_wrong = np.isfinite(move + after), Allowed.of(visible).refuses(after)
        following = contract.after_seeing(due, after, ~is_finite)
        losable = np.minimum(abs(move), gap_at(before, contract.fmt))
        must_move = would_move(t, move) & is_finite & np.isfinite(due.error)
        strayed: list[Discrepancy] = []
        for owner, account, part in zip(batch.parts, accounts, parts, strict=True):
            counted = is_finite[part]
            account.due += abs(move[part][counted]).sum()
            account.could_lose += losable[part][counted].sum()
            account.done += ((after - before) * np.sign(move))[part][counted].sum()
            if words := account.stillness.add(step, must_move[part], (after != before)[part]):
                found = Discrepancy.in_words(owner, t.take(part), "stands-still", words)
                strayed.append(replace(found, since=account.stillness.since))
            if t.may_hide_parameter:
                account.may_hold = gap_at(after[part][counted], contract.fmt).sum()
            if contract.update in (MASTER, COMPENSATED) and t.shape is None:
                account.last = step + 1, after[part], Range(*(x[part] for x in following))
                strayed += _strayed(
                    owner, t.take(part), Range(*(x[part] for x in visible)), is_wrong[part]
                )
            if contract.update == STOCHASTIC and len(self._roundings) < MOST_ROUNDINGS:
                own = Range(*(x[part] for x in due))
                self._roundings.append(
                    Rounding(
                        step,
                        owner.member.index,
                        contract,
                        before[part],
                        after[part],
                        own,
                        move[part],
                    )
                )
                self._latest[owner.member.index] = owner, t.take(part)
        return strayed

    def bias(self) -> Discrepancy | None:
        """One test of all the stochastic roundings that were kept."""
        if (symptom := unbiased(self._roundings).symptom) is None:
            return None
        owner, transition = self._latest[symptom.parameter or 0]
        return Discrepancy.in_words(owner, transition, NOT_KEPT, symptom.words)


def _resume(account: _Account, step: int, before: Array, carried: Range) -> None:
    """Narrows `carried` in place, unless a step was not seen or the user has changed the cell."""
    if account.last and account.last[0] == step and account.last[1].size == before.size:
        _, shown, known = account.last
        for target, values in zip(carried, select(shown == before, known, carried), strict=True):
            target[...] = values


def _strayed(owner: Part, t: Transition, known: Range, wrong: Array) -> Iterator[Discrepancy]:
    if wrong.any():
        at = int(wrong.argmax())
        cell = owner.cell_at(int(owner.followed[at]))
        value, error, got = (float(x[at]) for x in (known.value, known.error, t.after[PARAM]))
        words = f"its moves have added up to {value!r} within {error:.3g}, but it holds {got!r}"
        count = int(wrong.sum())
        yield Discrepancy(owner, t, PARAM, cell, value, error, got, count, words, id=NOT_KEPT)
