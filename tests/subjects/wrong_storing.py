"""AdamWs in bfloat16 that break their contract. `cause` is a part of what must be said of each."""

import numpy as np

from tests.subjects.storing import (
    AdamW,
    AddsNoise,
    CarriesTheError,
    EightBit,
    F,
    Master,
    NarrowState,
    bits_of,
    dynamic_table,
    from_bits,
)


class MasterOnlyInFloat16(Master):
    """apex#1728."""

    keeps, cause = "update=master", "rounds to nearest"

    def write(self, p, s, decay, move):
        (Master if p.dtype == np.float16 else AdamW).write(self, p, s, decay, move)


class DecayBypassesCompensation(CarriesTheError):
    """optimi 0.3.3."""

    keeps, cause = "update=compensated", "when weight_decay is on"

    def write(self, p, s, decay, move):
        p[...] = p.astype(F) * (1 - decay)
        super().write(p, s, F(0), move)


class Truncates(AdamW):
    keeps, cause = "", "truncates"

    def rounded(self, x, p):
        return from_bits(bits_of(x), x)


class IgnoresTheScaler(AdamW):
    """pytorch#186360."""

    keeps, cause = "", "both ignored"

    def step(self, grads, grad_scale=None, found_inf=False):
        super().step(grads)


class TableTooLong(EightBit):
    """bitsandbytes#659: a byte reaches only the small entries."""

    cause = "quantized state is not what bitsandbytes-8bit stores"
    unsigned = np.sort(np.concatenate([dynamic_table(4), F([0, 1])]))[:256]


class MasterLostOnLoad(Master):
    cause = "across save and load"

    def load(self, saved):
        super().load([{k: v for k, v in s.items() if k != "master"} for s in saved])


class MasterRemadeOnChange(Master):
    cause = "when an option changes"

    def configure(self, group=None, **options):
        super().configure(group, **options)
        for _, _, s in self.slots:
            s.pop("master", None)


class MastersRemadeForANewGroup(Master):
    keeps, cause = "update=master", "several groups"

    def add_group(self, params, **options):
        super().add_group(params, **options)
        for _, _, s in self.slots:
            s.pop("master", None)


class CompensationClearedInAGap(CarriesTheError):
    keeps, cause = "update=compensated", "without a gradient"

    def step(self, grads):
        super().step(grads)
        for (_, _, s), g in zip(self.slots, grads, strict=True):
            if g is None:
                s.pop("lost", None)


class MasterByTheFirstFormat(Master):
    keeps, mix, cause = "update=master", "float32", "rounds to nearest"

    def write(self, p, s, decay, move):
        (AdamW if self.slots[0][0].dtype == F else Master).write(self, p, s, decay, move)


class StepsFromRoundedMoments(NarrowState):
    cause = "errors are larger than"

    def used(self, s, m, v):
        return s["exp_avg"], s["exp_avg_sq"]


class NarrowsTheGradient(AdamW):
    keeps, cause = "compute=float32 grad=float32", "gradients are rounded to bfloat16"

    def unscaled(self, g, scale):
        return super().unscaled(g.astype(self.slots[0][0].dtype), scale)


class RoundsAwayFromZero(AdamW):
    keeps, cause = "", "drifts"

    def rounded(self, x, p):
        return from_bits(bits_of(x) + np.uint32(0xFFFF), x)


class SameBitsAtEveryStep(AddsNoise):
    cause = "share their random bits"

    def noise(self, shape):
        return np.random.default_rng(self.index).integers(0, 1 << 16, shape, np.uint32)


class SameBitsInEveryTensor(AddsNoise):
    keeps, cause = "update=stochastic", "share their random bits"

    def noise(self, shape):
        step = self.slots[self.index][2]["step"]
        return np.random.default_rng(step).integers(0, 1 << 16, shape, np.uint32)


class SameBitsInEveryGroup(AddsNoise):
    cause = "share their random bits"

    def noise(self, shape):
        place = [group for _, group, _ in self.slots[: self.index]].count(self.group)
        key = [self.slots[self.index][2]["step"], place]
        return np.random.default_rng(key).integers(0, 1 << 16, shape, np.uint32)


class OneDrawForATensor(AddsNoise):
    cause = "share their random bits"

    def noise(self, shape):
        return super().noise(())


class BitsRepeatAfter16Bits(AddsNoise):
    keeps, cause = "update=stochastic", "share their random bits"

    def noise(self, shape):
        return np.resize(super().noise(min(int(np.prod(shape)), 1 << 16)), shape)


class EightRandomBits(AddsNoise):
    keeps, cause = "update=stochastic", "biased"

    def noise(self, shape):
        return super().noise(shape) & np.uint32(0xFF00)


class TailRoundsToNearest(AddsNoise):
    cause = "biased"

    def noise(self, shape):
        noise = np.array(super().noise(shape))
        noise.reshape(-1)[noise.size // 4 * 4 :] = 0x8000
        return noise


class DecayRoundsToNearest(AddsNoise):
    keeps, cause = "update=stochastic", "when weight_decay is on"

    def write(self, p, s, decay, move):
        p[...] = p.astype(F) * (1 - decay)
        super().write(p, s, F(0), move)


class NoiseCarriesOutOfANan(AddsNoise):
    keeps, cause = "update=stochastic grad=float32", "finite where the rule gives inf or NaN"

    def rounded(self, x, p):
        return from_bits(bits_of(x) + self.noise(p.shape), F(0))


class SkippedStepCounts(AdamW):
    keeps, cause = "", "still counted"

    def step(self, grads, grad_scale=None, found_inf=False):
        for (_, _, s), g in zip(self.slots, grads, strict=True):
            s["step"] += found_inf and g is not None
        super().step(grads, grad_scale, found_inf)


class StateKeepsTheScale(AdamW):
    """The move of Adam hardly depends on the scale, so it divides only eps's share out."""

    keeps, cause = "", "scaled gradients"

    def step(self, grads, grad_scale=None, found_inf=False):
        groups = self.groups
        self.groups = [o | {"eps": o["eps"] * (grad_scale or 1)} for o in groups]
        super().step(grads, None, found_inf)
        self.groups = groups


class BlocksTooLarge(EightBit):
    block, cause = 2048, "blocks have 2048 cells"


class ThresholdOffByOne(EightBit):
    fewest, cause = 4097, "just 4096 cells"


class ScaleMissesTheLastCell(EightBit):
    cause = "quantized state is not what"

    def scales(self, blocks):
        return super().scales(blocks[:, :-1])


class StepsFromQuantizedMoments(EightBit):
    cause = "even before any has been stored"

    def used(self, s, m, v):
        return s["exp_avg"], s["exp_avg_sq"]
