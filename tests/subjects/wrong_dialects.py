"""One dialect's arithmetic behind another's keywords, as when a port keeps the old step."""

from tests.subjects.sgd import SGD, Autodiff, ExecuTorch, Keras, Onnx, Tape


class KerasAsPyTorch(SGD):
    update = Keras.update
    learning_rate = property(lambda self: self.lr)

    def __init__(self, params, lr, momentum=0.0, weight_decay=0.0, nesterov=False):
        super().__init__(params, lr, momentum, weight_decay=weight_decay, nesterov=nesterov)


class OnnxAsPyTorch(SGD):
    update = Onnx.update
    alpha = property(lambda self: self.momentum)
    beta = property(lambda self: 1 - self.dampening)
    norm_coefficient = property(lambda self: self.weight_decay)
    mode = property(lambda self: "nesterov" if self.nesterov else "standard")

    def __init__(self, params, lr, momentum=0.0, dampening=0.0, weight_decay=0.0, nesterov=False):
        super().__init__(params, lr, momentum, dampening, weight_decay, nesterov)


class ExecuTorchAsPyTorch(ExecuTorch):
    rule = "sgd"


class AutodiffAsPyTorch(Autodiff):
    rule = "sgd"


class AutodiffAsTape(Autodiff):
    rule = "sgd.tape"


class TapeAsAutodiff(Tape):
    rule = "sgd.autodiff"


class PyTorchAsKeras(SGD):
    rule = "sgd.keras"
    lr = property(lambda self: self.learning_rate)

    def __init__(self, params, learning_rate, momentum=0.0, nesterov=False, weight_decay=None):
        super().__init__(params, None, momentum, weight_decay=weight_decay, nesterov=nesterov)
        self.learning_rate = learning_rate


class PyTorchAsOnnx(SGD):
    rule = "sgd.onnx"
    momentum = property(lambda self: self.alpha)
    dampening = property(lambda self: 1 - self.beta)
    weight_decay = property(lambda self: self.norm_coefficient)
    nesterov = property(lambda self: self.mode == "nesterov")

    def __init__(self, params, lr, alpha=0.0, beta=1.0, norm_coefficient=0.0, mode="standard"):
        super().__init__(params, lr)
        self.configure(alpha=alpha, beta=beta, norm_coefficient=norm_coefficient, mode=mode)
