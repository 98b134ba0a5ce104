"""The hooks by which the audit sees each step, and nothing of what the user does around it."""

from __future__ import annotations

from collections.abc import Callable
from inspect import currentframe
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from steplaw.errors import CheckError

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer
    from torch.utils.hooks import RemovableHandle


class Hooks:
    """`start` begins a step, `capture` follows when the gradients are final, `finish` ends it."""

    def __init__(
        self,
        optimizer: TorchOptimizer,
        start: Callable[[], None],
        capture: Callable[[], None],
        finish: Callable[[], None],
    ) -> None:
        self._optimizer = optimizer
        self._start, self._capture, self._finish = start, capture, finish
        self._handles: list[RemovableHandle] = []

    def install(self) -> None:
        if self._handles:
            raise CheckError("this audit is already running")
        self._handles = [
            self._optimizer.register_step_pre_hook(_uncompiled(self._before)),
            self._optimizer.register_step_post_hook(_uncompiled(self._after)),
        ]
        # The user's own hooks may clip or average parameters. That is no part of the step.
        self._optimizer._optimizer_step_post_hooks.move_to_end(self._handles[1].id, last=False)

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _before(
        self, optimizer: TorchOptimizer, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        if _is_unwatched(optimizer):
            return None
        self._start()
        hooks = optimizer._optimizer_step_pre_hooks
        last = next(reversed(hooks))
        if last == self._handles[0].id:
            return self._watch(args, kwargs)
        users = hooks[last]

        def then_watch(
            optimizer: TorchOptimizer, args: tuple[object, ...], kwargs: dict[str, object]
        ) -> object:
            """A hook that was added after the audit's may still change the gradients."""
            hooks[last] = users
            changed = users(optimizer, args, kwargs)
            return self._watch(*(changed or (args, kwargs))) or changed

        hooks[last] = _uncompiled(then_watch)
        return None

    def _watch(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure):
            self._capture()
            return None
        if len(args) > 1:
            return (args[0], self._watched(closure), *args[2:]), kwargs
        return args, kwargs | {"closure": self._watched(closure)}

    def _watched(self, closure: Callable[..., object]) -> Callable[..., object]:
        """The gradients are final only after the user's closure."""
        capture = _uncompiled(self._capture)

        def watched(*args: object, **kwargs: object) -> object:
            loss = closure(*args, **kwargs)
            capture()
            return loss

        return watched

    def _after(self, optimizer: TorchOptimizer, args: object, kwargs: object) -> None:
        if not _is_unwatched(optimizer):
            self._finish()


def _is_unwatched(optimizer: TorchOptimizer) -> bool:
    """A step that is being captured into a CUDA graph does not run, and must not be read."""
    import torch

    is_captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    return bool(is_captured) or _is_inner_step(optimizer)


def _is_inner_step(optimizer: TorchOptimizer) -> bool:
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
