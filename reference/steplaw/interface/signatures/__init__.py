"""The constructors and options of the optimizers, typed. `optim` and `fast` each add a step.

A rule states its options in `steplaw.rules`, and a test holds these signatures to that.
"""

from steplaw.interface.signatures.adam import Adam, Adamax, AdamW, Lamb, Lion, NAdam, RAdam
from steplaw.interface.signatures.adaptive import Adadelta, Adafactor, Adagrad, Muon, RMSprop
from steplaw.interface.signatures.sgd import (
    SGD,
    AutodiffSGD,
    ExecuTorchSGD,
    KerasSGD,
    OnnxMomentum,
    TapeSGD,
)
from steplaw.interface.signatures.storm import Caffe2Storm, Storm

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
    "Storm",
    "TapeSGD",
]
