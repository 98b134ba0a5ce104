"""Right AdamWs that compute and store in many ways. Each names the contract that it keeps."""

import copy
from types import SimpleNamespace

import numpy as np

F = np.float32


def bits_of(x):
    return np.array(x, F).view(np.uint32)


def from_bits(bits, x):
    """The upper half, which is a bfloat16. A NaN must not go through the integers."""
    return np.where(np.isnan(x), x, np.asarray(bits & np.uint32(0xFFFF0000)).view(F))


class AdamW:
    """Float32 arithmetic and moments, and one rounding to nearest."""

    keeps = "compute=float32 state=float32 update=nearest"

    def __init__(self, params, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01, seed=0):
        self.defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        self.groups, self.slots, self.seed = [], [], seed
        self.random = np.random.default_rng(seed)
        self.add_group(params)

    def add_group(self, params, **options):
        self.groups.append(self.defaults | options)
        self.slots += [(p, len(self.groups) - 1, {"step": 0}) for p in params]

    def configure(self, group=None, **options):
        for each in self.groups if group is None else [self.groups[group]]:
            each.update(options)

    def save(self):
        return copy.deepcopy([s for _, _, s in self.slots])

    def load(self, saved):
        self.slots = [(p, n, s) for (p, n, _), s in zip(self.slots, saved, strict=True)]

    def state(self):
        return [s for _, _, s in self.slots]

    def step(self, grads, grad_scale=None, found_inf=False):
        if found_inf:
            return
        for index, ((p, group, s), g) in enumerate(zip(self.slots, grads, strict=True)):
            if g is not None:
                self.index, self.group, o = index, group, SimpleNamespace(**self.groups[group])
                s["step"] += 1
                direction = self.direction(p, self.unscaled(g, grad_scale or 1), s, o)
                self.write(p, s, F(o.lr * o.weight_decay), F(o.lr) * direction)

    def unscaled(self, g, scale):
        return g.astype(F) / F(scale)

    def direction(self, p, g, s, o):
        (beta1, beta2), t = o.betas, s["step"]
        m = F(beta1) * s.get("exp_avg", F(0)) + F(1 - beta1) * g
        v = F(beta2) * s.get("exp_avg_sq", F(0)) + F(1 - beta2) * g * g
        s["exp_avg"], s["exp_avg_sq"] = self.kept(p, m, False), self.kept(p, v, True)
        m, v = self.used(s, m, v)
        return m / F(1 - beta1**t) / (np.sqrt(v / F(1 - beta2**t)) + F(o.eps))

    def kept(self, p, moment, is_square):
        return moment

    def used(self, s, m, v):
        return m, v

    def write(self, p, s, decay, move):
        p[...] = self.rounded(p.astype(F) * (1 - decay) - move, p)

    def rounded(self, x, p):
        return x


class NarrowState(AdamW):
    """As PyTorch's fused kernel: the moments are stored in the parameter's format."""

    keeps = "compute=float32 state=bfloat16 update=nearest"

    def kept(self, p, moment, is_square):
        return moment.astype(p.dtype).astype(F)


class RoundsByBits(AdamW):
    def rounded(self, x, p):
        bits = bits_of(x)
        return from_bits(bits + np.uint32(0x7FFF) + (bits >> 16 & 1), x)


class RoundsEachTerm(AdamW):
    """Only the moments are wide."""

    keeps = "state=float32 update=nearest"

    def write(self, p, s, decay, move):
        p *= p.dtype.type(1 - decay)
        p -= move.astype(p.dtype)


class Master(AdamW):
    keeps = "compute=float32 state=float32 update=master"

    def write(self, p, s, decay, move):
        p[...] = s["master"] = s.get("master", p.astype(F)) * (1 - decay) - move


class SplitMaster(AdamW):
    """The parameter is the upper half of a float32, whose lower half is kept apart."""

    keeps = Master.keeps

    def write(self, p, s, decay, move):
        master = np.asarray(bits_of(p) | s.get("low", np.uint32(0))).view(F)
        master = master - (decay * master + move)
        p[...], s["low"] = from_bits(bits_of(master), master), bits_of(master) & np.uint32(0xFFFF)


class Kahan(AdamW):
    """Every operation of the sum is in the parameter's format."""

    keeps = "update=compensated"

    def write(self, p, s, decay, move):
        before = p.copy()
        held = s.get("held", np.zeros_like(p)) - (decay * p.astype(F) + move).astype(p.dtype)
        p += held
        s["held"] = np.where(np.isfinite(p), held + (before - p), 0).astype(p.dtype)


class CarriesTheError(AdamW):
    """The sum is in float32, and what its rounding loses is carried in the parameter's format."""

    keeps = "compute=float32 state=float32 update=compensated"

    def write(self, p, s, decay, move):
        p[...] = x = p.astype(F) * (1 - decay) - move + s.get("lost", F(0))
        s["lost"] = np.nan_to_num(x - p.astype(F), posinf=0, neginf=0).astype(p.dtype).astype(F)


class AddsNoise(AdamW):
    keeps = "compute=float32 state=float32 update=stochastic"

    def noise(self, shape):
        return self.random.integers(0, 1 << 16, shape, np.uint32)

    def rounded(self, x, p):
        return from_bits(bits_of(x) + self.noise(p.shape), x)


class DrawsANeighbour(AdamW):
    """For any format, with a generator that is keyed by the step and the parameter."""

    keeps = AddsNoise.keeps

    def write(self, p, s, decay, move):
        x = np.asarray(p.astype(F) - (decay * p.astype(F) + move))
        near = x.astype(p.dtype)
        far = np.nextafter(near, np.where(x > near, np.inf, -np.inf).astype(p.dtype))
        chance = (x - near.astype(F)) / (far.astype(F) - near.astype(F))
        draws = np.random.default_rng([self.seed, s["step"], self.index]).random(p.shape)
        p[...] = np.where(draws < chance, far, near)


def dynamic_table(parts):
    edges = [np.linspace(0.1, 1, (parts << n) + 1, dtype=F) for n in range(7)]
    return np.concatenate([F(10.0 ** (n - 6)) * (e[1:] + e[:-1]) / 2 for n, e in enumerate(edges)])


class EightBit(AdamW):
    keeps = "state=bitsandbytes-8bit"
    block, fewest = 256, 4096
    signed = np.sort(np.concatenate([dynamic_table(1), -dynamic_table(1), F([0, 1])]))
    unsigned = np.sort(np.concatenate([dynamic_table(2), F([0, 1])]))

    def kept(self, p, moment, is_square):
        if p.size < self.fewest:
            return moment
        table = self.unsigned if is_square else self.signed
        blocks = np.pad(moment.reshape(-1), (0, -p.size % self.block)).reshape(-1, self.block)
        scales = self.scales(blocks)
        decoded = table[self.index_of(np.nan_to_num(blocks / scales), table)] * scales
        return decoded.reshape(-1)[: p.size].reshape(p.shape)

    def scales(self, blocks):
        return abs(blocks).max(axis=1, keepdims=True)

    def index_of(self, x, table):
        return np.searchsorted((table[1:] + table[:-1]) / 2, x)


class KeepsTheSign(EightBit):
    """As bitsandbytes' CUDA kernel, it does not let a negative moment become zero."""

    def index_of(self, x, table):
        above = np.clip(np.searchsorted(table, x), 1, table.size - 1)
        index = above - (x - table[above - 1] < table[above] - x)
        return index - ((x < 0) & (table[index] == 0))
