"""timm's optimizers, as they are, without timm's top level: that alone needs torchvision."""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

if (_timm := find_spec("timm")) is None:
    raise ModuleNotFoundError("timm is not installed", name="timm")
__path__ = [str(Path(_timm.origin).with_name("optim"))]


@cache
def classes():
    """By their names, the modules that define them."""
    files = Path(__path__[0]).glob("[a-z]*.py")
    pattern = re.compile(r"^class (\w+)\((?:\w+\.)*Optimizer\)", re.MULTILINE)
    return {name: file.stem for file in files for name in pattern.findall(file.read_text("utf-8"))}


def __getattr__(name):
    if name not in classes():
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{classes()[name]}"), name)
