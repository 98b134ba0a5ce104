"""Finds the object that "file.py:Class" or "package.module:Class" names."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any, TypeAlias

from steplaw.errors import CheckError, words_of

# A class or a function, its name as "file.py:NAME" or "package.module:NAME", or a command.
SubjectName: TypeAlias = str | Callable[..., object] | Sequence[str | os.PathLike[str]]

_NEVER_RELOADED = {"__main__", "steplaw", "numpy", "ml_dtypes", *sys.builtin_module_names}


def name_of(target: Any) -> str:
    if isinstance(target, str):
        return target
    if type(target) in (list, tuple):
        return " ".join(map(os.fspath, target))
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__name__}"


def is_file(source: str) -> bool:
    return source.endswith(".py") or os.sep in source


@contextmanager
def loaded(target: object) -> Iterator[object]:
    """The object itself, or the one that it names. A file is read afresh, with its siblings.

    Its code may change the working directory, on which the user's other paths depend.
    """
    with chdir("."), _loaded(target) as value:
        yield value


@contextmanager
def _loaded(target: object) -> Iterator[object]:
    if not isinstance(target, str):
        yield target
        return
    source, _, name = target.rpartition(":")
    if not source or not name:
        forms = "file.py:Class, package.module:Class or -- ./program"
        raise CheckError(f"{target!r} names no subject: write {forms}; a function will do too")
    if is_file(source) and not Path(source).is_file():
        raise CheckError(f"there is no file {source}")
    path = Path(source).resolve() if is_file(source) else None
    with _as_script_in(path.parent) if path else _first_on_path(Path.cwd()):
        try:
            with redirect_stdout(sys.stderr):
                module = _executed(path) if path else importlib.import_module(source)
        except (Exception, SystemExit) as error:
            frames = walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == str(path)]
            place = f", at line {lines[-1]}" if lines else ""
            raise CheckError(f"{source} fails to import{place}: {words_of(error)}") from error
        try:
            value = reduce(getattr, name.split("."), module)
        except AttributeError as error:
            raise CheckError(f"{source} has no {name}{_other_names(module, name)}") from error
        yield value


def _other_names(module: ModuleType, missing: str) -> str:
    public = [name for name in vars(module) if not name.startswith("_")]
    close = get_close_matches(missing, public, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _executed(path: Path) -> ModuleType:
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules.setdefault(path.stem, module)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _first_on_path(directory: Path) -> Iterator[None]:
    """Cached bytecode would hide an edit that keeps a file's size, within the same second."""
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_none
        with suppress(ValueError):
            sys.path.remove(str(directory))


@contextmanager
def _as_script_in(directory: Path) -> Iterator[None]:
    """Modules that have the name of a sibling are set aside meanwhile."""
    siblings = {each.name for each in pkgutil.iter_modules([str(directory)])} - _NEVER_RELOADED

    def taken_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in siblings]
        return {name: sys.modules.pop(name) for name in names}

    earlier = taken_out()
    try:
        with _first_on_path(directory):
            yield
    finally:
        taken_out()
        sys.modules.update(earlier)
