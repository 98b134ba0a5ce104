"""The reference SGDs of BendTorch, ExecuTorch and auto-diff."""

from steplaw.interface import dialects as interface
from steplaw.interface.optimizer import Options, Slot
from steplaw.interface.tensors import Array
from steplaw.optim.cells import Cellwise, packed
from steplaw.rules import sgd, sgd_dialects


class TapeSGD(interface.TapeSGD, Cellwise):
    """BendTorch's step, `p - lr * g`."""

    _options_type = sgd.Options
    _rule_step = sgd.step


class AutodiffSGD(interface.AutodiffSGD, Cellwise):
    """auto-diff's step, `p + lr * g`."""

    _options_type = sgd.Options
    _rule_step = sgd_dialects.autodiff_step


class ExecuTorchSGD(interface.ExecuTorchSGD, Cellwise):
    """ExecuTorch's step, which overwrites the caller's gradient.

    >>> weights, gradient = [1.0], [0.0]
    >>> ExecuTorchSGD([weights], lr=0.5, weight_decay=0.5).step([gradient])
    >>> weights, gradient
    ([0.75], [0.5])
    """

    _options_type = sgd.Options
    _rule_step = sgd_dialects.executorch_step

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        stepped = self._step_slot(slot, grad, options)
        if self.overwrites_gradient(options):
            grad[...] = packed([each.grad for each in stepped if each.grad is not None], grad)
