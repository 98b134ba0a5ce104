"""The context manager, and the hooks by which it sees each step."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import currentframe
from os import PathLike
from traceback import walk_stack
from typing import Any, Self

from steplaw.auditing import history
from steplaw.auditing.admission import members_of, precision_of
from steplaw.auditing.findings import Finding, WrongStepError
from steplaw.auditing.inspection import (
    Discrepancy,
    default_in_place_of_option,
    inspect_step,
    strides_of,
)
from steplaw.auditing.ledger import LARGE_LOSS, Ledger
from steplaw.auditing.reproducer import Reproducer
from steplaw.auditing.snapshot import Batch, after_step, before_step
from steplaw.auditing.verdict import resolution
from steplaw.catalog import rule_named
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.oracle.errors import CheckError
from steplaw.oracle.judging.evidence import rounded_up
from steplaw.oracle.report.report import resolution_in_words
from steplaw.oracle.rule import CheckedRule
from steplaw.rules.rule import Rule

FOLLOWED_EVERY = (
    8  # without a contract, lost updates are counted at first, and then at so many steps
)
MOST_LOSSES_SHOWN = 5


def audit(
    optimizer: Any,
    *,
    rule: str | Rule | None = None,
    choices: Mapping[str, str] | None = None,
    precision: Mapping[str, Any] | None = None,
    every: int = 1,
    raises: bool = True,
) -> "Audit":
    """Checks the first step inside the `with` block, and then one in `every`.

    Without a `rule`, the optimizer's class must be one of `torch.optim`, and names the rule.
    Training goes on after a wrong step. The end of the block raises `WrongStepError` for the
    first one, unless `raises` is off. What cannot be checked raises `CheckError`, a `ValueError`.
    """
    if choices and not rule:
        raise CheckError("choices are those of a rule, so give rule=... too")
    known = rule_named(rule, choices) if rule else None
    return Audit(optimizer, every, raises, known, precision_of(optimizer, precision))


class Audit:
    def __init__(
        self,
        optimizer: Any,
        every: int,
        raises: bool,
        rule: CheckedRule | None = None,
        precision: Precision = UNDECLARED,
    ) -> None:
        if not isinstance(every, int) or every < 1:
            raise CheckError(f"every must be a whole number, 1 or more, not {every!r}")
        list(members_of(optimizer, rule, precision))
        self._rule, self._precision, self._ledger = rule, precision, Ledger()
        self.steps = 0  # calls of `optimizer.step`
        self.checked = 0  # those judged, in which some parameter was to be updated
        self.wrong = 0
        self.unbounded = 0  # updates of a cell whose error has no finite bound
        self.resolution: float | None = None  # as in a check's report, from the first moves
        self.finding: Finding | None = None  # the first; it gets its reproducer at the exit
        self._optimizer, self._every, self._raises = optimizer, every, raises
        self._history = history.History()
        self._hooks: list[Any] = []
        self._batches: list[Batch] | None = None
        self._unshrunk: Reproducer | None = None

    def __enter__(self) -> Self:
        if self._hooks:
            raise CheckError("this audit is already running")
        self._hooks = [
            self._optimizer.register_step_pre_hook(_uncompiled(self._before)),
            self._optimizer.register_step_post_hook(_uncompiled(self._after)),
        ]
        # The user's own hooks may clip or average parameters. That is no part of the step.
        self._optimizer._optimizer_step_post_hooks.move_to_end(self._hooks[1].id, last=False)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        unshrunk, self._unshrunk, self._batches = self._unshrunk, None, None
        if self.finding and unshrunk and not isinstance(error, KeyboardInterrupt):
            self.finding = replace(self.finding, reproducer=unshrunk.shrunk())
        if not self.finding and (biased := self._ledger.bias()):
            self.finding = self._finding(biased)
        for line in self._losses():
            logging.getLogger("steplaw").warning("%s", line)
        if error is not None:
            if self.finding:
                error.add_note(f"Before this, the audit found that {self.finding}")
        elif self.finding:
            if self._raises:
                raise WrongStepError(self.finding)
        elif not self.checked:
            raise CheckError(
                f"no step was checked: optimizer.step was called {self.steps} times"
                + (", and no audited call had a gradient to apply" if self.steps else "")
            )
        elif self.resolution is None:
            raise CheckError(
                f"no verdict: in {self.checked} checked steps, no parameter had to move by more "
                "than its error bound, so an optimizer that does nothing would have passed too; "
                "audit steps with a larger rate, or parameters in a wider format"
                + "".join(f"\n{line}" for line in self._losses())
            )

    def __str__(self) -> str:
        summary = f"{self.checked} of {self.steps} steps checked, {self.wrong} wrong"
        if self.unbounded:
            summary += f"; {self.unbounded} updates of a cell had no finite bound"
        if self.resolution is not None:
            summary += f"; {resolution_in_words(self.resolution)}"
        return "\n".join([summary, *self._losses(), *([str(self.finding)] if self.finding else [])])

    @property
    def lost(self) -> dict[str, float]:
        """For each parameter, the share of its due movement that rounding has thrown away."""
        return self._ledger.lost

    def _losses(self) -> list[str]:
        """A wrong step loses movement too, but not by rounding."""
        large = [(share, label) for label, share in self.lost.items() if share >= LARGE_LOSS]
        if self.finding or not large:
            return []
        worst = sorted(large, key=lambda each: -each[0])[:MOST_LOSSES_SHOWN]
        lines = [
            f"rounding has lost {share:.0%} of the updates of {label}" for share, label in worst
        ]
        if more := len(large) - len(worst):
            lines.append(f"and at least {LARGE_LOSS:.0%} in {more} more parameters")
        return [*lines, "master weights, Kahan summation or stochastic rounding would keep them"]

    def measurements(self) -> list[history.Measurement]:
        """Error and bound, step by step. A long run is thinned, but keeps its first wrong cell."""
        return self._history.measurements()

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """A matplotlib figure of the measurements, saved if a path is given."""
        figure = history.plot(self.measurements(), self.finding.step if self.finding else None)
        if path is not None:
            figure.savefig(path)
        return figure

    def _before(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _is_inner_step(optimizer):
            return None
        self._batches = None
        self.steps += 1
        if (self.steps - 1) % self._every:
            return None
        hooks = optimizer._optimizer_step_pre_hooks
        last = next(reversed(hooks))
        if last == self._hooks[0].id:
            return self._watch(args, kwargs)
        users = hooks[last]

        def then_watch(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            """A hook that was added after the audit's may still change the gradients."""
            hooks[last] = users
            changed = users(optimizer, args, kwargs)
            return self._watch(*(changed or (args, kwargs))) or changed

        hooks[last] = _uncompiled(then_watch)
        return None

    def _watch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._batches = before_step(self._optimizer, self._rule, self._precision)
            return None
        if len(args) > 1:
            return (args[0], self._watched(closure), *args[2:]), kwargs
        return args, kwargs | {"closure": self._watched(closure)}

    def _watched(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """The gradients are final only after the user's closure."""

        def watched() -> Any:
            loss = closure()
            self._batches = _uncompiled(before_step)(self._optimizer, self._rule, self._precision)
            return loss

        return watched

    def _after(self, optimizer: Any, args: object, kwargs: object) -> None:
        if _is_inner_step(optimizer):
            return
        batches, self._batches = self._batches, None
        if batches is None:
            if (self.steps - 1) % self._every == 0:
                raise CheckError("cannot audit an optimizer that does not call its closure")
            return
        batches, extreme = after_step(optimizer, batches), history.Extreme()
        found = inspect_step(optimizer, batches, extreme)
        if self._precision or self.checked < FOLLOWED_EVERY or self.checked % FOLLOWED_EVERY == 0:
            moved = (batch for batch in batches if batch.transition.grad is not None)
            strayed = [each for batch in moved for each in self._ledger.add(self.steps, batch)]
            found = found or next(iter(strayed), None)
        stepped = [batch.transition for batch in batches if batch.transition.grad is not None]
        self._history.add(self.steps, extreme, stepped)
        self.checked += bool(stepped or found)
        self.wrong += found is not None
        self.unbounded += extreme.unbounded
        for transition in stepped:
            self.resolution = self.resolution or rounded_up(resolution(transition))
        if found and not self.finding:
            self.finding = self._finding(found)
            if not self._precision:  # a fresh optimizer could not be given what a contract hides
                self._unshrunk = Reproducer.of(optimizer, found, self._rule)
            logging.getLogger("steplaw").warning("%s", self.finding)

    def _finding(self, found: Discrepancy) -> Finding:
        member = found.member
        return Finding(
            rule=member.setting.rule.name,
            step=self.steps,
            parameter=member.index,
            label=member.label,
            quantity=found.quantity,
            cell=found.cell,
            expected=found.expected,
            bound=found.bound,
            got=found.got,
            wrong_cells=found.wrong_cells,
            cells=member.tensor.numel(),
            idle=found.transition.grad is None,
            strides=strides_of(self._optimizer, member),
            default_used=None
            if found.words
            else default_in_place_of_option(self._optimizer, found),
            words=found.words,
        )


def _is_inner_step(optimizer: Any) -> bool:
    """Whether a subclass is inside `super().step()`, which runs the hooks a second time.

    A count of open steps would be left wrong by one that raises. The stack cannot be.
    """
    wrapper = optimizer.profile_hook_step(print).__code__
    frames = [frame for frame, _ in walk_stack(currentframe()) if frame.f_code is wrapper]
    return len(frames) > 1 and sum(f.f_locals["self"] is optimizer for f in frames) > 1


def _uncompiled(function: Callable[..., Any]) -> Any:
    """`torch.compile` would otherwise trace the audit along with the step."""
    import torch

    return torch.compiler.disable(function)
