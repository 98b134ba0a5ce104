"""What a model shows of its optimizer: names, and parameters that only one of the two has."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from steplaw.auditing import shards
from steplaw.auditing.admission import Listed
from steplaw.auditing.between import Between
from steplaw.auditing.notes import Notes, Sighting
from steplaw.auditing.samples import Sample, samples_of
from steplaw.numbers import grid
from steplaw.numbers.formats import FORMATS
from steplaw.report.describe import as_text

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor

FEWEST_STILL_STEPS = 3  # a layer behind one that starts at zero gets its first gradient late


class Model(Protocol):
    def named_parameters(self) -> Iterable[tuple[str, object]]: ...


class Optimized:
    """The parameters of all the optimizers of one audit. It keeps none of them alive."""

    def __init__(self) -> None:
        from torch.utils.weak import WeakTensorKeyDictionary

        # A parameter that is in no optimizer so far has the sighting of that.
        self._sightings: dict[TorchTensor, Sighting | None] = WeakTensorKeyDictionary()

    def add(self, params: Iterable[TorchTensor]) -> None:
        for param in params:
            if sighting := self._sightings.get(param):
                sighting.is_withdrawn = True
            self._sightings[param] = None

    def knows(self, param: TorchTensor) -> bool:
        return param in self._sightings

    def miss(self, param: TorchTensor, sighting: Sighting) -> None:
        self._sightings[param] = sighting


class ModelWatch:
    def __init__(self, models: Sequence[Model], notes: Notes, optimized: Optimized) -> None:
        self._models, self._notes, self._optimized = models, notes, optimized
        self._named: dict[int, tuple[str, TorchTensor]] = {}
        self.names: dict[int, str] = {}  # of all that it has had, by identity
        self._absent_since: dict[int, int] = {}  # for those that it has never had
        self._still: dict[int, _Still | None] = {}  # None once it has moved

    def look(self, optimizers_own: Iterable[TorchTensor]) -> None:
        """At the start of each step."""
        named: dict[int, tuple[str, TorchTensor]] = {}
        for model in self._models:
            prefix = f"{type(model).__name__}." if len(self._models) > 1 else ""
            named |= {id(p): (prefix + name, p) for name, p in model.named_parameters()}
        self._named, kept = named, set(map(id, optimizers_own))
        earlier = {key: name for key, name in self.names.items() if key in kept}
        self.names = earlier | {key: name for key, (name, _) in named.items()}

    def compare(self, step: int, listed: Sequence[Listed], between: Between) -> None:
        strangers = [each for each in listed if id(each.param) not in self._named]
        own = {id(each.param) for each in listed}
        others = [pair for key, pair in self._named.items() if key not in own]
        trained = [(name, p) for name, p in others if p.requires_grad and p.grad is not None]
        unknown = [(name, p) for name, p in trained if not self._optimized.knows(p)]
        masters = [each.param for each in strangers if each.param.grad is not None]
        for name, param in _without_copies(unknown, masters):
            self._optimized.miss(param, self._notes.add("not-in-optimizer", as_text(name), step))
        for _, label, param, _ in strangers:
            if id(param) in self.names:
                self._notes.add("not-in-model", label, step)
            elif param.grad is not None:  # something other than the model uses it
                self._notes.withdraw("not-in-model", label, self._absent_since.get(id(param), 0))
                self._absent_since[id(param)] = 0
            elif param.requires_grad and self._absent_since.setdefault(id(param), step):
                self._notes.add("not-in-model", label, step)
        for each in listed:
            if id(each.param) in self._named and id(each.param) in between.weights:
                self._note_if_still(step, each, between)

    def _note_if_still(self, step: int, listed: Listed, between: Between) -> None:
        """A move that rounding has lost, or that a rate of 0 has, is told of elsewhere."""
        param, weights = listed.param, between.weights[id(listed.param)]
        if not param.requires_grad:
            return
        still = self._still.setdefault(id(param), _Still(step, weights))
        if still is None:
            return
        trail, grad = between.trail_of(param), shards.local(param.grad)
        if grad is not None and not still.has_had_a_gradient:
            values = grad._values() if grad.is_sparse else grad
            still.has_had_a_gradient = shards.is_split(param) or bool(values.any())
        is_undone = trail is not None and trail.has_moved
        if not weights.equals(still.weights) or (still.has_had_a_gradient and not is_undone):
            self._notes.withdraw("never-moves", listed.label, still.since)
            self._still[id(param)] = still if weights.equals(still.weights) else None
        elif step - still.since + 1 >= FEWEST_STILL_STEPS:
            self._notes.add("never-moves", listed.label, still.since)


class _Still:
    def __init__(self, since: int, weights: Sample) -> None:
        self.since, self.weights, self.has_had_a_gradient = since, weights, False


def _without_copies(
    named: list[tuple[str, TorchTensor]], masters: list[TorchTensor]
) -> Iterator[tuple[str, TorchTensor]]:
    """A copy has the rounded values of a master weight in another format or on another device."""
    samples = samples_of({id(p): p for p in (*masters, *(p for _, p in named))}) if named else {}
    for name, param in named:
        own = samples.get(id(param))
        alike = (
            samples[id(each)].cells
            for each in masters
            if id(each) in samples
            and each.shape == param.shape
            and (each.dtype, each.device) != (param.dtype, param.device)
        )
        fmt = own and FORMATS.get(own.dtype)
        if not (own and fmt and any((grid.rounded(x, fmt) == own.cells).all() for x in alike)):
            yield name, param


def models_of(params: Iterable[TorchTensor]) -> list[Model]:
    """The outermost live modules that own any of them, or else those that have gradients."""
    import torch

    wanted = set(map(id, params))
    # `isinstance` would wake every lazy proxy, and a module in mid-construction has no children.
    live = (x for x in gc.get_objects() if issubclass(type(x), torch.nn.Module))
    modules = [each for each in live if "_modules" in vars(each)]
    inner = {id(child) for module in modules for child in module.children()}
    outermost = [each for each in modules if id(each) not in inner]
    owners = [x for x in outermost if any(id(p) in wanted for p in x.parameters())]
    owners = owners or [x for x in outermost if any(p.grad is not None for p in x.parameters())]
    owners.sort(key=lambda module: -len(list(module.parameters())))
    found, covered = [], set[int]()
    for module in owners:
        if not (own := set(map(id, module.parameters()))) <= covered:
            found.append(module)
            covered |= own
    return found
