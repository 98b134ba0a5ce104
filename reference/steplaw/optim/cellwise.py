"""The reference optimizers that only pair an interface with a rule."""

from steplaw.interface import adaptive
from steplaw.interface import sgd as sgd_interface
from steplaw.interface.optimizer import Options
from steplaw.optim.cells import Cellwise
from steplaw.rules import adagrad, adam, rmsprop, sgd, sgd_dialects


class SGD(sgd_interface.SGD, Cellwise):
    """PyTorch's SGD.

    >>> weights = [0.0]
    >>> SGD([weights], lr=1, momentum=0.5, nesterov=True).step([[1.0]])
    >>> weights
    [-1.5]
    """

    _options_type = sgd.Options
    _rule_step = sgd.step


class KerasSGD(sgd_interface.KerasSGD, Cellwise):
    """Keras's SGD, whose velocity holds the learning rate."""

    _options_type = sgd_dialects.KerasOptions
    _rule_step = sgd_dialects.keras_step


class OnnxMomentum(sgd_interface.OnnxMomentum, Cellwise):
    """ONNX's Momentum operator, with T counted for each parameter."""

    _options_type = sgd_dialects.OnnxOptions
    _rule_step = sgd_dialects.onnx_step

    def _rule_options(self, options: Options) -> Options:
        return {**options, "nesterov": options["mode"] == "nesterov"}


class _AdamFamily(Cellwise):
    _options_type = adam.Options

    def _rule_options(self, options: Options) -> Options:
        beta1, beta2 = options["betas"]
        return {**options, "beta1": beta1, "beta2": beta2}


class Adam(adaptive.Adam, _AdamFamily):
    """PyTorch's Adam."""

    _rule_step = adam.step


class AdamW(adaptive.AdamW, _AdamFamily):
    """PyTorch's AdamW."""

    _rule_step = adam.adamw_step


class Adagrad(adaptive.Adagrad, Cellwise):
    """PyTorch's Adagrad."""

    _options_type = adagrad.Options
    _rule_step = adagrad.step


class RMSprop(adaptive.RMSprop, Cellwise):
    """PyTorch's RMSprop."""

    _options_type = rmsprop.Options
    _rule_step = rmsprop.step
