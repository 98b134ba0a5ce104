"""The optimizers of `steplaw.optim`, written again in vectorized NumPy, with the same bits."""

from steplaw.fast.adagrad import Adagrad
from steplaw.fast.adam import Adam, AdamW
from steplaw.fast.dialects import AutodiffSGD, ExecuTorchSGD, TapeSGD
from steplaw.fast.regression import Regression
from steplaw.fast.rmsprop import RMSprop
from steplaw.fast.sgd import SGD
from steplaw.fast.sgd_dialects import KerasSGD, OnnxMomentum
from steplaw.fast.storm import Storm
from steplaw.fast.storm_caffe2 import Caffe2Storm
from steplaw.fast.threads import set_threads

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
    "set_threads",
]
