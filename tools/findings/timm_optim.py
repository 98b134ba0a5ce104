"""timm's optimizers, as they are, without timm's top level: that alone needs torchvision."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

if (_timm := find_spec("timm")) is None:
    raise ModuleNotFoundError("timm is not installed", name="timm")
__path__ = [str(Path(_timm.origin).with_name("optim"))]

_MODULES = {"AdamWLegacy": "adamw", "RAdamLegacy": "radam", "RMSpropTF": "rmsprop_tf"}


def __getattr__(name):
    if not name[0].isupper():
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, name.lower())}"), name)
