"""The reference optimizers: `rules`, run on the soft-float. They are slow, and easy to trust."""

from steplaw.optim.cellwise import SGD, Adagrad, Adam, AdamW, KerasSGD, OnnxMomentum, RMSprop
from steplaw.optim.storm import Caffe2Storm, Storm

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Caffe2Storm",
    "KerasSGD",
    "OnnxMomentum",
    "RMSprop",
    "Storm",
]
