"""The memory that a subject works in during one case, and what it has done to it."""

from collections import deque
from dataclasses import dataclass, replace

from steplaw.cases.case import Case, Frame, LaidOut, Step
from steplaw.numbers.arrays import Array
from steplaw.running.memory import GRADIENT_GUARD, PARAMETER_GUARD, Placed, place

WATCHED_GRADIENTS = 16  # earlier ones, which a subject may have kept and may write later


@dataclass(frozen=True, eq=False)
class _Lent:
    parameter: int
    placed: Placed
    before: bytes

    @property
    def changed(self) -> bool:
        return self.placed.buffer.tobytes() != self.before


class Workspace:
    def __init__(self, case: Case) -> None:
        self._case = case
        self.params = [place(param, PARAMETER_GUARD) for param in case.params]
        if case.listed_twice:
            self.params = [self.params[0]] * len(self.params)
        self._guarded = [placed.copy() for placed in self.params]
        self._lent: list[_Lent] = []
        self._earlier: deque[_Lent] = deque(maxlen=WATCHED_GRADIENTS)
        self._storage: dict[tuple[object, ...], Placed] = {}

    def views(self) -> list[Array]:
        """A parameter that is listed twice is one object."""
        views = {placed: placed.view() for placed in self.params}
        return [views[placed] for placed in self.params]

    def move(self) -> None:
        """Copies the parameters to new memory, as a resumed process has them."""
        self.params = [placed.copy() for placed in self.params]

    def lend(self, step: Step) -> tuple[list[Placed | None], list[Placed | None]]:
        """Places the step's gradients, and those at the previous point."""
        grads: list[Placed | None] = [None] * len(step.grads)
        previous = list(grads)
        for index, grad in enumerate(step.grads):
            if grad is not None and grad.onto is not None:
                self.params[index].view()[...] = grad.onto
            if grad is not None and grad.previous is not None:
                previous[index] = self._lend(index, "previous", replace(grad, values=grad.previous))
            if grad is not None:
                grads[index] = self._lend(index, "present", grad)
        return grads, previous

    def lent_views(self, step: Step) -> tuple[list[Array | None], list[Array | None]]:
        present, previous = (
            [None if each is None else each.view() for each in role] for role in self.lend(step)
        )
        return present, previous

    def frame(self, state: list[dict[str, Array]]) -> Frame:
        """What can be seen now. It ends the loan of the gradients."""
        pairs = enumerate(zip(self.params, self._guarded, strict=True))
        frame = Frame(
            [placed.view().copy() for placed in self.params],
            state,
            {lent.parameter: lent.placed.view().copy() for lent in self._lent if lent.changed},
            [index for index, (now, before) in pairs if now.guards_differ(before)],
            [lent.parameter for lent in self._earlier if lent.changed],
        )
        if not self._case.reuses_gradients:
            self._earlier.extend(lent for lent in self._lent if not lent.changed)
        self._lent = []
        return frame

    def _lend(self, index: int, role: str, tensor: LaidOut) -> Placed:
        placed = place(tensor, GRADIENT_GUARD)
        if self._case.reuses_gradients:
            stored = self._storage.setdefault((index, role, placed.shape, tensor.layout), placed)
            stored.buffer[...] = placed.buffer
            placed = stored
        self._lent.append(_Lent(index, placed, placed.buffer.tobytes()))
        return placed
