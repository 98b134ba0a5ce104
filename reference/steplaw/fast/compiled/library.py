"""The compiled functions of this process, and the choice of when to compile one."""

import ctypes
import logging
import os
from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import Literal, TypeAlias

Function: TypeAlias = Callable[..., None]
Mode: TypeAlias = Literal["auto", "always", "never"]

# Work is counted in cells.
SMALLEST_WORK = 1 << 15  # NumPy is done with less before a step has been traced
WORK_OF_COMPILING = 1 << 23  # NumPy steps about this much while a loop is compiled

_functions: dict[Hashable, Function | None] = {}
_work_so_far: Counter[Hashable] = Counter()
_lock = Lock()

if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that is half way
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _is_installed() -> bool:
    return find_spec("llvmlite") is not None


def chosen_mode() -> Mode:
    match os.environ.get("STEPLAW_JIT") or "auto":
        case "auto":
            return "auto" if _is_installed() else "never"
        case "always" if _is_installed():
            return "always"
        case "always":
            raise ValueError("STEPLAW_JIT=always needs the extra steplaw[jit], which is llvmlite")
        case "never":
            return "never"
        case other:
            raise ValueError(f"STEPLAW_JIT must be auto, always or never, not {other!r}")


def may_pay(mode: Mode, work: int) -> bool:
    return mode == "always" or (mode == "auto" and work >= SMALLEST_WORK)


def function(
    mode: Mode, work: int, write: Callable[..., str], *arguments: Hashable
) -> Function | None:
    """What `write(*arguments)` compiles to. None leaves the work to NumPy.

    A loop is compiled once its work so far would have paid for that.
    """
    key = (write, arguments)
    if key not in _functions:
        _work_so_far[key] += work
        if mode == "auto" and _work_so_far[key] < WORK_OF_COMPILING:
            return None
        with _lock:
            if key not in _functions:
                _functions[key] = _load(write(*arguments))
    return _functions[key]


def _load(assembly: str) -> Function | None:
    try:
        from steplaw.fast.compiled import machine

        address = machine.address_of(assembly)
    except Exception as error:  # whatever llvmlite raises, NumPy gives the same bits
        _say_once(f"{type(error).__name__}: {error}")
        return None
    # Each parameter is an address or a count, so one word. ctypes releases the GIL for the call.
    parameters = assembly.partition("@run(")[2].partition(")")[0].split(",")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(parameters))(address)


@cache
def _say_once(reason: str) -> None:
    """Through the log, since a warning may be set to raise, and this is the middle of a step."""
    logging.getLogger("steplaw").warning("steplaw cannot compile, and uses NumPy: %s", reason)
