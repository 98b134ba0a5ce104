"""Twenty more faulty subjects, one fault in each."""

import numpy as np

from tests.subjects.blind.base import SGD, Adagrad, Adam, AdamW, RMSprop


class DampeningWithoutMomentum(SGD):
    """Dampening scales the gradient even when momentum is 0."""

    def update(self, p, g, s):
        return super().update(p, g if self.momentum else (1 - self.dampening) * g, s)


class DecayBypassesBuffer(SGD):
    """Weight decay is added after momentum, so it never enters the buffer."""

    def penalize(self, p, g):
        return g

    def move(self, p, direction):
        return super().move(p, super().penalize(p, direction))


class FirstStepAgainAfterLoad(SGD):
    """The first-step flags are not saved, so the step after a load overwrites the buffer."""

    def setup(self):
        self.seen = set()

    def step_one(self, param, grad, slot):
        if id(param) not in self.seen:
            self.seen.add(id(param))
            slot.pop("b", None)
        super().step_one(param, grad, slot)


class StopsAtMissingGradient(SGD):
    """The loop breaks at the first missing gradient, so later parameters are skipped too."""

    def work(self, grads):
        end = next((i for i, grad in enumerate(grads) if grad is None), len(grads))
        return super().work(grads[:end])


class CorrectionOutsideRoot(Adam):
    """The root of v is divided by 1 - beta2^t instead of by the root of that."""

    def denominator(self, v, c2):
        return np.sqrt(v) / c2 + self.eps


class MaximumOfCorrected(Adam):
    """AMSGrad keeps the maximum of the bias-corrected v instead of the raw v."""

    def largest(self, s):
        c2 = self.corrections(s)[1]
        s["top"] = np.maximum(s["top"], s["v"] / c2)
        return s["top"] * c2


class RunningBetaPowers(Adam):
    """The powers beta^t are running products, which go wrong once the betas change."""

    def count(self, slot):
        super().count(slot)
        first, second = slot.get("powers", (1.0, 1.0))
        slot["powers"] = first * self.betas[0], second * self.betas[1]

    def keep(self, name, value, dtype):
        return value if name == "powers" else super().keep(name, value, dtype)

    def corrections(self, s):
        return 1 - s["powers"][0], 1 - s["powers"][1]


class StateByCompactedIndex(Adam):
    """State is indexed by position among the gradients present, so a gap shifts it along."""

    def work(self, grads):
        # One pool for each shape keeps the wrong state readable.
        pools = {}
        for param, slot in zip(self.params, self.slots, strict=False):
            pools.setdefault(param.shape, []).append(slot)
        return [(p, g, pools[p.shape].pop(0)) for p, g, _ in super().work(grads)]


class DecayByCorrectedRate(AdamW):
    """Weight decay uses the bias-corrected step size lr / (1 - beta1^t) instead of lr."""

    def update(self, p, g, s):
        self.step_size = self.lr / self.corrections(s)[0]
        return super().update(p, g, s)

    def shrink(self, p):
        return p * (1 - self.step_size * self.weight_decay)


class MaximumNotSaved(AdamW):
    """Save leaves out AMSGrad's running maximum, which starts from 0 again."""

    def save(self):
        saved = super().save()
        for slot in saved["slots"]:
            slot["top"] = np.zeros_like(slot["top"])
        return saved


class CountInBfloat16(AdamW):
    """The step count is kept with bfloat16's 8 bits, so it sticks at 256."""

    def count(self, slot):
        slot["t"] = min(slot["t"] + 1, 256)


class ZeroOptionIgnored(AdamW):
    """Configure tests each value for truth, so an option cannot be changed to 0."""

    def configure(self, **options):
        super().configure(**{name: value for name, value in options.items() if value})


class LastTensorOfLaunchLost(AdamW):
    """Tensors are batched 36 to a launch, and the one that fills a batch is never updated."""

    def work(self, grads):
        return [item for i, item in enumerate(super().work(grads), 1) if i % 36]


class EpsUnderRoot(Adagrad):
    """Eps is added under the root instead of after it."""

    def denominator(self, total):
        return np.sqrt(total + self.eps)


class ZeroGradientNotCounted(Adagrad):
    """A gradient of all zeros does not advance the count that decays the rate."""

    def step_one(self, param, grad, slot):
        super().step_one(param, grad, slot)
        if not self.gradient(self.read(param), self.read(grad)).any():
            slot["t"] -= 1


class GradientInMemoryOrder(Adagrad):
    """The gradient is read in memory order, so a transposed one reaches the wrong cells."""

    def read_gradient(self, grad):
        return self.read(grad.ravel(order="K")).reshape(grad.shape)


class ApproximateRoot(Adagrad):
    """The root comes from a 12-bit hardware estimate with no Newton step to refine it."""

    def denominator(self, total):
        fraction, exponent = np.frexp(np.sqrt(total))
        return np.ldexp(np.round(fraction * 4096) / 4096, exponent) + self.eps


class SquareAverageStartsAtOne(RMSprop):
    """The square average starts at 1, as in TensorFlow 1, instead of 0."""

    def new_slot(self, param):
        return super().new_slot(param) | {"v": np.ones(param.shape, param.dtype)}


class VarianceWrittenBack(RMSprop):
    """Centering subtracts in place, so the stored square average loses the mean's square."""

    def center(self, s, g):
        s["v"] = super().center(s, g)
        return s["v"]


class GradientOverwritten(RMSprop):
    """Weight decay is added in place to the caller's gradient array."""

    def step_one(self, param, grad, slot):
        before = self.read(param)
        super().step_one(param, grad, slot)
        if self.weight_decay and grad.flags.writeable:
            self.write(grad, self.penalize(before, self.read(grad)))
