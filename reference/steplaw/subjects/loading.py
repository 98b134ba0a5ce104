"""Finds the object that "file.py:Class" or "package.module:Class" names."""

import importlib
import importlib.util
import os
import sys
from contextlib import redirect_stdout
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from steplaw.oracle.errors import CheckError


def name_of(target: Any) -> str:
    if isinstance(target, str):
        return target
    if type(target) in (list, tuple):
        return " ".join(map(os.fspath, target))
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__name__}"


def load(spec: str) -> Any:
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise CheckError(
            f"{spec!r} names no subject: write file.py:Class, package.module:Class or -- ./program"
        )
    is_file = source.endswith(".py") or os.sep in source
    if is_file and not Path(source).is_file():
        raise CheckError(f"there is no file {source}")
    try:
        with redirect_stdout(sys.stderr):
            module = _from_file(Path(source).resolve()) if is_file else _from_module(source)
    except (Exception, SystemExit) as error:
        raise CheckError(f"{source} fails to import: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise CheckError(f"{source} has no {name}") from error


@cache
def _from_file(path: Path) -> ModuleType:
    """As for a script, its neighbours can be imported. It shadows no module of the same name."""
    sys.path.append(str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _from_module(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return importlib.import_module(name)
