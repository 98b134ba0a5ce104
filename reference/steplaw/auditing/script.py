"""Runs a script as Python would, and audits each PyTorch optimizer that steps in it."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING
from weakref import WeakSet

from steplaw.auditing.models import models_of
from steplaw.auditing.session import Audit
from steplaw.auditing.watch import Watch
from steplaw.auditing.wrappers import parameters_of, unwrapped
from steplaw.errors import CheckError

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer

INTERRUPTED = 130  # the status with which a shell reports Ctrl-C


def run_audited(audit: Audit, target: str, arguments: Sequence[str], is_module: bool) -> int:
    """Gives the script's own status. Its exception is printed, as Python prints one."""
    finder, status = _Finder(audit), 0
    sys.argv = [target, *arguments]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    try:
        with finder.finding():
            if is_module:
                runpy.run_module(target, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(target, run_name="__main__")
    except SystemExit as exit:
        if not isinstance(exit.code, int | None):
            print(exit.code, file=sys.stderr)
        status = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        status = INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    audit.conclude(list(finder.watches), shrinks=status != INTERRUPTED)
    return status


class _Finder:
    """It holds no optimizer, so that a script can still free one with its model."""

    def __init__(self, audit: Audit) -> None:
        self._audit, self._cleanup = audit, ExitStack()
        self._seen: WeakSet[TorchOptimizer] = WeakSet()
        self.watches: WeakSet[Watch] = WeakSet()
        self._is_hooked = False

    @contextmanager
    def finding(self) -> Iterator[None]:
        """The script imports PyTorch itself, since it may first set what PyTorch then reads."""
        with self._cleanup:
            if "torch" in sys.modules:
                self._follow_construction()
            else:
                sys.meta_path.insert(
                    0, importer := _AfterImport("torch", self._follow_construction)
                )
                self._cleanup.callback(sys.meta_path.remove, importer)
            yield

    def _follow_construction(self) -> None:
        from torch.optim import Optimizer

        for name in ("__init__", "__setstate__"):  # the second makes a copy or opens a pickle
            self._cleanup.callback(setattr, Optimizer, name, original := getattr(Optimizer, name))
            setattr(Optimizer, name, self._then_noticing(original))

    def _then_noticing(self, method: Callable[..., None]) -> Callable[..., None]:
        @wraps(method)
        def noticing(optimizer: TorchOptimizer, *arguments: object, **keywords: object) -> None:
            is_new = "_optimizer_step_pre_hooks" not in vars(optimizer)
            method(optimizer, *arguments, **keywords)
            if is_new:
                self._notice(optimizer)

        return noticing

    def _notice(self, optimizer: TorchOptimizer) -> None:
        import torch
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        self._audit.memories.watch_loads(optimizer)
        if not self._is_hooked:
            hook = register_optimizer_step_pre_hook(torch.compiler.disable(self._before_step))
            self._cleanup.callback(hook.remove)
            self._is_hooked = True

    def _before_step(self, optimizer: TorchOptimizer, *_: object) -> None:
        """An optimizer's own hooks run after this one, so its first step is audited too."""
        if optimizer in self._seen:
            return
        self._seen.add(optimizer)
        with suppress(CheckError):  # its record will say why
            self._seen.add(unwrapped(optimizer))
        params = (param for param, _, _ in parameters_of(optimizer))
        if watch := self._audit.watch(optimizer, lambda: models_of(params)):
            watch.hooks.install()
            self.watches.add(watch)


class _AfterImport:
    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self._name:
            return None
        others = (each.find_spec(name, None) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                self._then()

            vars(spec.loader)["exec_module"] = exec_module
        return spec
