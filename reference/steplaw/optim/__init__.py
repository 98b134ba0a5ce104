"""The reference optimizers: `rules`, run on the soft-float. They are slow, and easy to trust."""

from steplaw.optim.cellwise import SGD, Adagrad, Adam, AdamW, KerasSGD, OnnxMomentum, RMSprop
from steplaw.optim.dialects import AutodiffSGD, ExecuTorchSGD, TapeSGD
from steplaw.optim.regression import Regression
from steplaw.optim.storm import Caffe2Storm, Storm

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "AutodiffSGD",
    "Caffe2Storm",
    "ExecuTorchSGD",
    "KerasSGD",
    "OnnxMomentum",
    "RMSprop",
    "Regression",
    "Storm",
    "TapeSGD",
]
