"""A step that could tell symbols from numbers might be right on symbols alone.

So its code, and all that it calls, may use only what treats the two alike.
"""

import builtins
import dis
import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType

from steplaw.numbers.arithmetic import Arithmetic
from steplaw.rules.common import decay_kind

_BUILT_IN = "abs all any bool dict enumerate float int len list map max min next range reversed "
_BUILT_IN += "slice sorted sum tuple zip ValueError"
_LIBRARIES = ("math", "numpy", "operator", "_operator", "functools", "_functools", "itertools")
_OPERATIONS = {
    "PUSH_EXC_INFO": "catches an exception",
    "IMPORT_NAME": "imports",
    "MATCH_CLASS": "matches a class",
    "STORE_GLOBAL": "sets a global",
}
# What a symbol has and a number lacks, or the other way round, and NumPy's tests of type.
_TELLING = "expr ar fmt value cells real imag dtype isscalar asarray array ndim result_type"


def require_blind(step: Callable[..., object]) -> None:
    """Raises `TypeError` otherwise, which leaves the proof undecided."""
    waiting, seen = [step], set[object]()
    while waiting:
        function = waiting.pop()
        function = function.func if isinstance(function, partial) else inspect.unwrap(function)
        if function in seen or not isinstance(function, FunctionType):
            continue
        seen.add(function)
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        if function.__module__.startswith("proofs."):  # our own wrapper around a step
            named = map(function.__globals__.get, function.__code__.co_names)
            waiting += filter(callable, [*held, *named])
        elif function.__module__.startswith("steplaw.rules.") and not _takes_only_text(function):
            waiting += filter(callable, [*held, *_globals_used(function, function.__code__)])


def _takes_only_text(function: FunctionType) -> bool:
    arguments = inspect.signature(function).parameters.values()
    return {each.annotation for each in arguments} == {str}


@cache
def _globals_used(function: FunctionType, code: CodeType) -> list[object]:
    used: list[object] = []
    for before, now in pairwise(dis.get_instructions(code)):
        if problem := _problem(function, before, now):
            raise TypeError(f"{function.__qualname__} {problem}, and so could tell a symbol")
        if now.opname == "LOAD_GLOBAL":
            used.append(function.__globals__.get(now.argval))
        elif before.opname == "LOAD_GLOBAL" and isinstance(used[-1], ModuleType):
            used.append(getattr(used[-1], str(now.argval), None))
    return [*used, *(x for inner in _inner(code) for x in _globals_used(function, inner))]


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (each for each in code.co_consts if isinstance(each, CodeType))


def _problem(function: FunctionType, before: dis.Instruction, now: dis.Instruction) -> str | None:
    name = now.argval
    if now.opname == "IS_OP" and not (before.opname == "LOAD_CONST" and before.argval is None):
        return "compares identities"
    if now.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        is_of_arithmetic = before.argval == "ar" and not hasattr(Arithmetic, name)
        is_private = name.startswith("_") and name != "__getitem__"
        is_telling = is_private or (name in _TELLING.split() and before.argval != "cells")
        return f"reads .{name}" if is_of_arithmetic or is_telling else None
    if now.opname != "LOAD_GLOBAL":
        return _OPERATIONS.get(now.opname)
    value = function.__globals__.get(name, getattr(builtins, name, None))
    if name not in function.__globals__:
        if function is decay_kind:  # it asks the options for a flag that some rules lack
            return None
        return None if name in _BUILT_IN.split() else f"calls {name}"
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    is_known = not home or home.split(".")[0] in (*_LIBRARIES, "steplaw", "proofs")
    return None if is_known else f"uses {home}"
