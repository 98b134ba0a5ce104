"""The optimizers of `steplaw.optim`, written again in vectorized NumPy, with the same bits."""

from steplaw.fast.adadelta import Adadelta
from steplaw.fast.adafactor import Adafactor
from steplaw.fast.adagrad import Adagrad
from steplaw.fast.adam import Adam, AdamW
from steplaw.fast.adamax import Adamax
from steplaw.fast.dialects import AutodiffSGD, ExecuTorchSGD, TapeSGD
from steplaw.fast.lamb import Lamb
from steplaw.fast.lion import Lion
from steplaw.fast.muon import Muon
from steplaw.fast.nadam import NAdam
from steplaw.fast.radam import RAdam
from steplaw.fast.regression import Regression
from steplaw.fast.rmsprop import RMSprop
from steplaw.fast.sgd import SGD
from steplaw.fast.sgd_dialects import KerasSGD, OnnxMomentum
from steplaw.fast.storm import Storm
from steplaw.fast.storm_caffe2 import Caffe2Storm
from steplaw.fast.threads import set_threads

__all__ = [
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "AutodiffSGD",
    "Caffe2Storm",
    "ExecuTorchSGD",
    "KerasSGD",
    "Lamb",
    "Lion",
    "Muon",
    "NAdam",
    "OnnxMomentum",
    "RAdam",
    "RMSprop",
    "Regression",
    "Storm",
    "TapeSGD",
    "set_threads",
]
