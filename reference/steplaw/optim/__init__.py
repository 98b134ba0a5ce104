"""The reference optimizers: `rules`, run on the soft-float. They are slow, and easy to trust.

>>> weights = [0.0]
>>> SGD([weights], lr=1, momentum=0.5, nesterov=True).step([[1.0]])
>>> weights
[-1.5]
"""

from typing import TYPE_CHECKING, Any

from steplaw.optim import regression
from steplaw.optim.reference import reference_class
from steplaw.rules import BUILT_IN

_CLASSES: dict[str, Any] = {
    rule.class_name: reference_class(rule) for rule in BUILT_IN.values() if rule.class_name
}
_CLASSES["Regression"] = regression.Regression  # it computes its own gradients

__all__ = sorted(_CLASSES)
globals().update(_CLASSES)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
