"""A fourth set of twenty faulty subjects, one fault in each."""

import numpy as np

from tests.subjects.blind.base import SGD, Adagrad, Adam, AdamW, RMSprop, lerp


class BufferStartsAtZero(SGD):
    """The buffer starts at 0 instead of at the first gradient, so that gradient is dampened."""

    def new_slot(self, param):
        return super().new_slot(param) | {"b": np.zeros(param.shape, param.dtype)}


class LookAheadStored(SGD):
    """Nesterov's look-ahead is formed in place, so it replaces the stored buffer."""

    def update(self, p, g, s):
        new = super().update(p, g, s)
        if self.momentum and self.nesterov:
            s["b"] = self.look_ahead(s["b"], g)
        return new


class FirstBufferNotCloned(SGD):
    """The first buffer is the caller's gradient array, so refilling that array overwrites it."""

    def step_one(self, param, grad, slot):
        first = "b" not in slot
        super().step_one(param, grad, slot)
        # Maximize and weight decay both make a new array, which hides the missing clone.
        if first and self.momentum and not (self.maximize or self.weight_decay):
            slot["b"] = grad


class TailWithoutDecay(SGD):
    """The scalar loop for the cells after the last full group of 16 leaves out weight decay."""

    def penalize(self, p, g):
        in_vector = np.arange(p.size).reshape(p.shape) < p.size - p.size % 16
        return np.where(in_vector, super().penalize(p, g), g)


class MaximizeLostWithAmsgrad(Adam):
    """The AMSGrad branch is not passed maximize, so with both set the step goes downhill."""

    def gradient(self, p, g):
        return self.penalize(p, g) if self.amsgrad else super().gradient(p, g)


class CorrectionsOneStepAhead(Adam):
    """Both bias corrections add 1 to a count that has already been advanced."""

    def corrections(self, s):
        return super().corrections({"t": s["t"] + 1})


class MissingGradientAsZero(Adam):
    """A missing gradient is filled with zeros, so the parameter coasts on its first moment."""

    def work(self, grads):
        pairs = zip(self.params, grads, strict=False)
        return super().work([np.zeros_like(p) if g is None else g for p, g in pairs])


class MomentsSavedInBfloat16(Adam):
    """Save cuts the moments down to bfloat16's 8 bits, whatever the parameter's format."""

    def save(self):
        saved = super().save()
        for slot in saved["slots"]:
            for name in ("m", "v", "top"):
                bits = slot[name].astype(np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
                slot[name] = np.array(bits.view(np.float32), dtype=slot[name].dtype)
        return saved


class DecayCoupledAsWell(AdamW):
    """Adam's weight decay term stays in the gradient although the parameter also shrinks."""

    def penalize(self, p, g):
        return Adam.penalize(self, p, g)


class VectorsNotDecayed(AdamW):
    """Tensors with fewer than 2 dimensions are taken for biases and get no weight decay."""

    def shrink(self, p):
        return super().shrink(p) if p.ndim >= 2 else p


class CountAdvancedPerChunk(AdamW):
    """The count advances once per chunk of 4096 cells, so it runs fast in a larger tensor."""

    def count(self, slot):
        slot["t"] += max(1, -(-slot["m"].size // 4096))


class DecayByRelativeRate(AdamW):
    """Weight decay is scaled by lr over the first lr, the schedule's factor, instead of by lr."""

    def setup(self):
        self.first_lr = self.lr

    def shrink(self, p):
        factor = self.lr / self.first_lr if self.first_lr else 0.0
        return p * (1 - factor * self.weight_decay) if self.weight_decay else p


class InitialValueIgnored(Adagrad):
    """The accumulator starts at 0, whatever initial_accumulator_value says."""

    def new_slot(self, param):
        return {"t": 0, "sum": np.zeros(param.shape, param.dtype)}


class ConfigureResetsState(Adagrad):
    """Configure rebuilds the optimizer, so changing an option clears the sums and counts."""

    def configure(self, **options):
        super().configure(**options)
        self.slots = [self.new_slot(param) for param in self.params]


class GradientsShiftedAtGap(Adagrad):
    """Missing gradients are dropped before pairing, so later ones can reach an earlier tensor."""

    def work(self, grads):
        present = [grad for grad in grads if grad is not None]
        shifted = super().work(present)
        if all(param.shape == grad.shape for param, grad, _ in shifted):
            return shifted
        # Lists whose shapes do not match take the slow path, which pairs them correctly.
        return super().work(grads)


class SquareInHalf(Adagrad):
    """The gradient is squared in float16, whatever the parameter's format."""

    def accumulate(self, total, g):
        return total + np.square(np.asarray(g).astype(np.float16)).astype(total.dtype)


class MeanDecaysByMomentum(RMSprop):
    """The mean used for centering decays by momentum instead of alpha."""

    def mean(self, a, g):
        return lerp(a, g, 1 - self.momentum)


class VarianceClampedAtEps(RMSprop):
    """The guard against a negative centered variance clamps it at eps instead of 0."""

    def center(self, s, g):
        return np.maximum(super().center(s, g), self.eps)


class StateSharedByShape(RMSprop):
    """State is looked up by shape and format, so tensors that are alike share one set of it."""

    def setup(self):
        table = {}
        pairs = zip(self.params, self.slots, strict=True)
        self.slots = [table.setdefault((p.shape, p.dtype), slot) for p, slot in pairs]


class SaveSharesLiveState(RMSprop):
    """Save returns the live state without a copy, so later steps change the checkpoint."""

    def save(self):
        return super().save() | {"slots": self.slots}
