"""What Keras and ONNX call SGD (spec/sgd-dialects.md)."""

from functools import partial

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class KerasSGD(signatures.KerasSGD, Batched):
    """Keras's SGD, whose velocity holds the learning rate."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_keras_step, options)
        self._sweep(step, slot, grad, velocity=zero_if(options["momentum"]))


def _keras_step(o: Options, k: Kernels, p: Array, g: Array, velocity: Array | None = None) -> None:
    descent, move = k.spare
    if o["weight_decay"]:
        k.multiply(p, o["weight_decay"], out=descent)
        k.subtract(p, k.multiply(descent, o["learning_rate"], out=descent), out=p)
    k.multiply(g, o["learning_rate"], out=descent)
    if velocity is None:
        k.subtract(p, descent, out=p)
        return
    k.subtract(k.multiply(o["momentum"], velocity, out=velocity), descent, out=velocity)
    if o["nesterov"]:
        k.subtract(k.multiply(o["momentum"], velocity, out=move), descent, out=move)
    k.add(p, move if o["nesterov"] else velocity, out=p)


class OnnxMomentum(signatures.OnnxMomentum, Batched):
    """ONNX's Momentum operator, with T counted for each parameter."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._sweep(partial(_onnx_step, options, slot.steps), slot, grad, momentum_buffer=0.0)


def _onnx_step(o: Options, t: int, k: Kernels, p: Array, g: Array, momentum_buffer: Array) -> None:
    g = k.multiply_add(o["norm_coefficient"], p, g, out=k.spare[0])
    direction = k.accumulate(o["alpha"], momentum_buffer, 1.0 if t == 1 else o["beta"], g)
    if o["mode"] == "nesterov":
        direction = k.multiply_add(o["alpha"], momentum_buffer, g, out=g)
    k.multiply_add(-o["lr"], direction, p, out=p)
