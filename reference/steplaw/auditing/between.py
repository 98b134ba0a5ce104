"""What happens to an optimizer between its steps, seen in a few cells of each tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary, ref

import numpy as np

from steplaw.auditing.admission import Listed
from steplaw.auditing.notes import Notes
from steplaw.auditing.samples import Sample, samples_of
from steplaw.auditing.wrappers import parameters_of
from steplaw.numbers import grid
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32
from steplaw.report.describe import as_text
from steplaw.subjects.state_names import COUNTER, USUAL_NAMES

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer
    from torch.utils.hooks import RemovableHandle

StateSamples: TypeAlias = dict[object, Sample]  # of one parameter, by the optimizer's keys

# A schedule may begin or end with a rate of 0, but does not stay there.
SHORTEST_SPELL_IN_THE_END, SHORTEST_SPELL_IN_PASSING = 2, 100  # steps


class Trail(NamedTuple):
    """What a step has left of one parameter."""

    weights: Sample
    state: StateSamples
    has_moved: bool  # during the audit


@dataclass
class Memories:
    """What the optimizers of one audit share. It keeps no tensor alive."""

    trails: list[tuple[type, dict[int, Trail]]] = field(default_factory=list)
    loaded: WeakKeyDictionary[TorchOptimizer, dict[int, StateSamples]] = field(
        default_factory=WeakKeyDictionary
    )

    def watch_loads(self, optimizer: TorchOptimizer) -> RemovableHandle:
        return optimizer.register_load_state_dict_pre_hook(self._remember_load)

    def _remember_load(self, optimizer: TorchOptimizer, state_dict: Mapping[str, Any]) -> None:
        """What is malformed is left to PyTorch to refuse."""
        with suppress(Exception):
            keys = [key for group in state_dict["param_groups"] for key in group["params"]]
            pairs = zip(parameters_of(optimizer), keys, strict=True)
            states = {id(param): state_dict["state"].get(key, {}) for (param, _, _), key in pairs}
            self.loaded[optimizer] = _state_samples(states, with_checksums=False)

    def trails_by_weights(self, cls: type) -> dict[bytes, Trail]:
        """A new optimizer that goes on from such weights should have their state too."""
        trails = (x for kind, of_one in self.trails if kind is cls for x in of_one.values())
        telling = (x for x in trails if x.has_moved and np.ptp(x.weights.cells))
        return {each.weights.cells.tobytes(): each for each in telling}


class Between:
    def __init__(
        self, optimizer: TorchOptimizer, notes: Notes, memories: Memories, is_whole: bool
    ) -> None:
        """With `is_whole`, a change in any cell of the state is seen."""
        self._optimizer, self._notes = optimizer, notes
        self._memories, self._is_whole = memories, is_whole
        self._trails: dict[int, Trail] = {}
        memories.trails.append((type(optimizer), self._trails))
        self.weights: dict[int, Sample] = {}  # at the start of the last step
        self._gradients: dict[int, tuple[ref[TorchTensor], Sample]] = {}  # after the last step
        # By a note's id and a group's identity: since when it has held, and on which parameters.
        self._spells: dict[tuple[str, int], tuple[int, set[str]]] = {}
        self._is_in_a_step = self._has_had_gradients = False

    def trail_of(self, param: TorchTensor) -> Trail | None:
        return self._trails.get(id(param))

    def before_step(self, step: int, listed: Sequence[Listed], is_skipped: bool) -> None:
        self.weights = samples_of({id(x.param): x.param for x in listed})
        if not self._is_in_a_step:  # as after one that has raised, or when a closure runs again
            for label, id_, key in self._changes(listed):
                self._notes.add(id_, label, step, as_text(str(key)) if key else "")
        self._is_in_a_step = True
        self._note_non_finite("non-finite-weight", step, listed, self.weights)
        if not is_skipped:
            gradients = samples_of({id(x.param): x.param.grad for x in listed})
            self._note_non_finite("non-finite-gradient", step, listed, gradients)
            self._note_repeat(step, listed, gradients)
            self._note_rates(step, listed)
            self._note_gradients_stopped(step, listed)

    def after_step(self, step: int, listed: Sequence[Listed], is_skipped: bool) -> None:
        weights, states = samples_of({id(x.param): x.param for x in listed}), self._states(listed)
        trails = {}
        for key, sample in weights.items():
            had_moved = key in self._trails and self._trails[key].has_moved
            has_moved = had_moved or not sample.equals(self.weights.get(key, sample))
            trails[key] = Trail(sample, states[key], has_moved)
        self._trails.clear()
        self._trails.update(trails)
        self._note_non_finite("non-finite-weight", step, listed, weights)
        grads = {} if is_skipped else {id(x.param): x.param.grad for x in listed}
        self._gradients = {key: (ref(grads[key]), x) for key, x in samples_of(grads).items()}
        self._is_in_a_step = False

    def _states(self, listed: Sequence[Listed]) -> dict[int, StateSamples]:
        stored = self._optimizer.state
        return _state_samples(
            {id(x.param): stored.get(x.param, {}) for x in listed}, self._is_whole
        )

    def _changes(self, listed: Sequence[Listed]) -> Iterator[tuple[str, str, object]]:
        """For each parameter whose state has changed: its label, how, and under what key."""
        states, loaded = self._states(listed), self._memories.loaded.pop(self._optimizer, {})
        has_new = not self.weights.keys() <= self._trails.keys()
        earlier = self._memories.trails_by_weights(type(self._optimizer)) if has_new else {}
        trails = {
            key: trail
            for key, weights in self.weights.items()
            if (trail := self._trails.get(key) or earlier.get(weights.cells.tobytes()))
        }
        # With the weights, an earlier state may be loaded. Without them it is another run's.
        is_rolled_back = any(not x.weights.equals(self.weights[key]) for key, x in trails.items())
        for _, label, param, _ in listed:
            due = trails[id(param)].state if id(param) in trails else {}
            is_blank = not any(x.cells.any() for key, x in due.items() if not _is_count(key))
            if loaded.get(id(param)) and (is_rolled_back or is_blank):
                due = loaded[id(param)]
            if change := _change(due, states[id(param)]):
                yield label, *change

    def _note_non_finite(
        self, id_: str, step: int, listed: Sequence[Listed], samples: Mapping[int, Sample]
    ) -> None:
        if not samples or np.isfinite(np.concatenate([x.cells for x in samples.values()])).all():
            return
        for _, label, param, _ in listed:
            if id(param) in samples and not np.isfinite(samples[id(param)].cells).all():
                self._notes.add(id_, label, step)

    def _note_repeat(self, step: int, listed: Sequence[Listed], now: Mapping[int, Sample]) -> None:
        """A backward pass makes new tensors, or at least other values."""
        last, stepped = self._gradients, [each for each in listed if id(each.param) in now]
        if now.keys() != last.keys() or not all(now[key].equals(last[key][1]) for key in now):
            return
        are_same_tensors = all(last[id(x.param)][0]() is x.param.grad for x in stepped)
        if are_same_tensors and any(sample.cells.any() for sample in now.values()):
            for each in stepped:
                self._notes.add("step-repeated", each.label, step)

    def _note_rates(self, step: int, listed: Sequence[Listed]) -> None:
        for group in self._optimizer.param_groups:
            rate = group.get("lr", group.get("learning_rate"))
            is_zero = rate is not None and not callable(rate) and float(rate) == 0
            stepped = [x for x in listed if x.group is group and x.param.grad is not None]
            self._note_spell(("rate-stays-zero", id(group)), is_zero, step, stepped)

    def _note_gradients_stopped(self, step: int, listed: Sequence[Listed]) -> None:
        has_gradients = any(each.param.grad is not None for each in listed)
        self._has_had_gradients |= has_gradients
        has_stopped = self._has_had_gradients and not has_gradients
        trainable = [each for each in listed if each.param.requires_grad]
        self._note_spell(("gradients-stopped", 0), has_stopped, step, trainable)

    def _note_spell(
        self, key: tuple[str, int], holds: bool, step: int, listed: Sequence[Listed]
    ) -> None:
        """A note on what lasts. It is withdrawn if the run soon gets over it."""
        if not holds and key not in self._spells:
            return
        id_, (since, labels) = key[0], self._spells.setdefault(key, (step, set()))
        if holds and step - since + 1 >= SHORTEST_SPELL_IN_THE_END:
            for each in listed:
                self._notes.add(id_, each.label, since)
                labels.add(each.label)
        elif not holds:
            del self._spells[key]
            for label in labels if step - since < SHORTEST_SPELL_IN_PASSING else ():
                self._notes.withdraw(id_, label, since)


def _state_samples(
    states: Mapping[int, Mapping[object, object]], with_checksums: bool
) -> dict[int, StateSamples]:
    values = {(owner, key): x for owner, state in states.items() for key, x in state.items()}
    by_owner: dict[int, StateSamples] = {owner: {} for owner in states}
    for (owner, key), sample in samples_of(values, with_checksums).items():
        by_owner[owner][key] = sample
    return by_owner


def _is_count(key: object) -> bool:
    return key in USUAL_NAMES[COUNTER]


def _change(due: StateSamples, now: StateSamples) -> tuple[str, object] | None:
    """The note's id and the key of the first piece of state that differs. Counts come last."""
    if due and not now:
        return "state-cleared", None
    changed = [key for key, was in due.items() if key not in now or not was.equals(now[key])]
    if not changed:
        return None
    key = min(changed, key=_is_count)
    if _is_count(key):
        return "count-changed", None
    if key not in now:
        return "state-cleared", key
    was, cells = due[key].cells, now[key].cells
    if was.any() and not cells.any():
        return "state-zeroed", key
    with np.errstate(all="ignore"):
        narrowed = (grid.rounded(was, fmt) for fmt in (FLOAT32, FLOAT16, BFLOAT16))
        is_narrowed = any(np.array_equal(x, cells) for x in narrowed)
    return "state-narrowed" if is_narrowed and (was != cells).any() else "state-changed", key
