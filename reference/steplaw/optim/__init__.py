"""The reference optimizers: `rules`, run on the soft-float. They are slow, and easy to trust.

>>> weights = [0.0]
>>> SGD([weights], lr=1, momentum=0.5, nesterov=True).step([[1.0]])
>>> weights
[-1.5]
"""

from steplaw.interface import signatures
from steplaw.optim.reference import AllTogether, OneByOne, Reference, RowByRow
from steplaw.optim.regression import Regression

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
]


class SGD(signatures.SGD, OneByOne):
    """PyTorch's SGD, with momentum, dampening, Nesterov and weight decay."""


class TapeSGD(signatures.TapeSGD, OneByOne):
    """BendTorch's step over a tape: p - lr * g."""


class AutodiffSGD(signatures.AutodiffSGD, OneByOne):
    """auto-diff's step, which adds: p + lr * g."""


class ExecuTorchSGD(signatures.ExecuTorchSGD, Reference):
    """ExecuTorch's SGD, which refuses nothing and overwrites the gradient."""


class KerasSGD(signatures.KerasSGD, OneByOne):
    """Keras's SGD: lr inside the velocity, and decoupled weight decay."""


class OnnxMomentum(signatures.OnnxMomentum, OneByOne):
    """ONNX's Momentum operator."""


class Storm(signatures.Storm, AllTogether):
    """STORM as published, with two gradients a step."""


class Caffe2Storm(signatures.Caffe2Storm, RowByRow):
    """Caffe2's Storm and SparseStorm operators."""


class Adam(signatures.Adam, OneByOne):
    """PyTorch's Adam, with AMSGrad."""


class AdamW(signatures.AdamW, OneByOne):
    """PyTorch's AdamW: Adam with decoupled weight decay."""


class NAdam(signatures.NAdam, OneByOne):
    """PyTorch's NAdam: Adam with Nesterov's look-ahead."""


class RAdam(signatures.RAdam, OneByOne):
    """PyTorch's RAdam, which adapts only once the second moment can be trusted."""


class Adamax(signatures.Adamax, OneByOne):
    """PyTorch's Adamax: Adam with a fading maximum in place of the root."""


class Lamb(signatures.Lamb, OneByOne):
    """LAMB: Adam's step, scaled to the length of each tensor."""


class Lion(signatures.Lion, OneByOne):
    """Lion, which moves by the sign of a momentum."""


class Adagrad(signatures.Adagrad, OneByOne):
    """PyTorch's Adagrad, with a decaying rate."""


class RMSprop(signatures.RMSprop, OneByOne):
    """PyTorch's RMSprop, centered or not, with momentum."""


class Adadelta(signatures.Adadelta, OneByOne):
    """PyTorch's Adadelta, whose step size follows its own past steps."""


class Adafactor(signatures.Adafactor, OneByOne):
    """PyTorch's Adafactor, which keeps only the row and column means of the squares."""


class Muon(signatures.Muon, OneByOne):
    """PyTorch's Muon, which moves a matrix along its orthogonalized momentum."""
