"""A fifth set of twenty faulty subjects, one fault in each."""

import numpy as np

from tests.subjects.blind.base import SGD, Adagrad, Adam, AdamW, RMSprop


class SGDLookAheadWithoutDecay(SGD):
    """Nesterov's look-ahead adds the gradient without weight decay, though the buffer has it."""

    def penalize(self, p, g):
        self.raw = g
        return super().penalize(p, g)

    def look_ahead(self, b, g):
        return super().look_ahead(b, self.raw)


class SGDLatecomerRestartsAll(SGD):
    """If any tensor in a step has no buffer yet, all tensors in that step restart theirs."""

    def work(self, grads):
        items = super().work(grads)
        if self.momentum and any("b" not in slot for _, _, slot in items):
            for _, _, slot in items:
                slot.pop("b", None)
        return items


class SGDZeroMomentumDropsBuffer(SGD):
    """A step with momentum 0 writes None back as the buffer, so it restarts with momentum."""

    def step_one(self, param, grad, slot):
        super().step_one(param, grad, slot)
        if not self.momentum:
            slot.pop("b", None)


class SGDFullLastChunkSkipped(SGD):
    """The last chunk's length is the size modulo 1024, so a full last chunk never moves."""

    def write(self, param, value):
        if param.size and param.size % 1024 == 0:
            value = np.array(value)
            value.flat[-1024:] = param.flat[-1024:]
        super().write(param, value)


class AdamDecoupledDecay(Adam):
    """Weight decay shrinks the parameter, as in AdamW, instead of joining the gradient."""

    def penalize(self, p, g):
        return g

    def move(self, p, change):
        return p * (1 - self.lr * self.weight_decay) - change


class AdamStaleComplements(Adam):
    """The gradient's weights 1 - beta1 and 1 - beta2 keep their values when the betas change."""

    def setup(self):
        self.first_betas = self.betas

    def first_moment(self, m, g):
        if self.betas[0] == self.first_betas[0]:
            return super().first_moment(m, g)
        return self.betas[0] * m + (1 - self.first_betas[0]) * g

    def second_moment(self, v, g):
        return self.betas[1] * v + (1 - self.first_betas[1]) * g * g


class AdamMaximumNotStored(Adam):
    """AMSGrad's maximum is rebound to a local name and never stored, so it stays at 0."""

    def largest(self, s):
        return np.maximum(s["top"], s["v"])


class AdamSaveClosesGaps(Adam):
    """Save omits tensors that have not been stepped, and load hands out the rest by position."""

    def save(self):
        saved = super().save()
        saved["slots"] = [slot for slot in saved["slots"] if slot["t"]]
        return saved

    def load(self, saved):
        super().load(saved)
        loaded, self.slots = self.slots, [self.new_slot(param) for param in self.params]
        for index, slot in enumerate(loaded):
            if slot["m"].shape == self.params[index].shape:
                self.slots[index] = slot


class AdamWZeroDecayMeansDefault(AdamW):
    """The constructor takes weight_decay=0 for an option not given, and uses 0.01."""

    def setup(self):
        self.weight_decay = self.weight_decay or 0.01


class AdamWClipsGradient(AdamW):
    """Each gradient is clipped to norm 1, a default left over from BERT's optimizer."""

    def read_gradient(self, grad):
        g = super().read_gradient(grad)
        norm = float(np.sqrt(np.sum(np.square(g, dtype=np.float64))))
        return g / norm if norm > 1 else g


class AdamWZeroGradientSkipped(AdamW):
    """A gradient of all zeros is taken for a missing one, so momentum and decay stop."""

    def work(self, grads):
        return [item for item in super().work(grads) if np.any(self.read(item[1]))]


class AdamWHalfDecayFactor(AdamW):
    """The factor 1 - lr * weight_decay is rounded to float16, so a small decay is lost."""

    def shrink(self, p):
        return p * float(np.float16(1 - self.lr * self.weight_decay))


class AdagradSharedRateCount(Adagrad):
    """The count that decays the rate advances once per tensor stepped and is shared by all."""

    def count(self, slot):
        slot["t"] = max(other["t"] for other in self.slots) + 1


class AdagradEmptyTensorEndsStep(Adagrad):
    """The guard for an empty tensor returns instead of continuing, so later ones are skipped."""

    def step(self, grads):
        with np.errstate(all="ignore"):
            for param, grad, slot in self.work(grads):
                if param.size == 0:
                    return
                self.step_one(param, grad, slot)


class AdagradOptionsSavedAsText(Adagrad):
    """Save prints the options with six decimals, so a small eps comes back from load as 0."""

    def save(self):
        saved = super().save()
        for name, value in saved["options"].items():
            if isinstance(value, float):
                saved["options"][name] = float(f"{value:f}")
        return saved


class AdagradTailRateNotDecayed(Adagrad):
    """The scalar loop for the cells after the last full group of 4 uses lr without lr_decay."""

    def update(self, p, g, s):
        new = np.array(super().update(p, g, s))
        plain = np.array(p - self.lr * g / self.denominator(s["sum"]))
        start = p.size - p.size % 4
        new.flat[start:] = plain.flat[start:]
        return new


class RMSpropAveragedMomentum(RMSprop):
    """The buffer is a moving average, so each new direction is scaled by 1 - momentum."""

    def move(self, p, direction, s):
        return super().move(p, (1 - self.momentum) * direction, s)


class RMSpropMeanIgnoresDecay(RMSprop):
    """The mean used for centering averages the gradient before weight decay is added."""

    def penalize(self, p, g):
        self.raw = g
        return super().penalize(p, g)

    def mean(self, a, g):
        return super().mean(a, self.raw)


class RMSpropLoadSwapsSlots(RMSprop):
    """Load reads the mean and the momentum buffer in the wrong order when both are in use."""

    def load(self, saved):
        super().load(saved)
        if self.centered and self.momentum > 0:
            for slot in self.slots:
                slot["a"], slot["b"] = slot["b"], slot["a"]


class RMSpropTensorIndexWraps(RMSprop):
    """The launch table holds tensor indices in 8 bits, so tensor 256 steps tensor 0 again."""

    def work(self, grads):
        items = super().work(grads)
        return [items[index % 256] for index in range(len(items))]
