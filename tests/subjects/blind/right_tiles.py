"""Ten right subjects with odd tiles and sums, model-written without a look at the cases."""

import functools
import threading

import numpy as np

from tests.subjects.adaptive import AdamW
from tests.subjects.newer.base import Adafactor, Lamb, Muon, bf16, widened
from tests.subjects.storm import Storm


def _chunks(x, size):
    """The cells of `x` in rows of `size`, the last one filled up with zeros."""
    cells = np.ravel(x)
    return np.pad(cells, (0, -cells.size % size)).reshape(-1, size)


def _tree(x):
    """The pairwise sum along the first axis, which folds the far half onto the near one."""
    x = np.array(x)
    while len(x) > 1:
        half = (len(x) + 1) // 2
        x[: len(x) - half] += x[half:]
        x = x[:half]
    return x.sum(0)


class MuonTiledSplitK(Muon):
    """Products in tiles of 96 rows, with float32 sums over splits of 256, last split first."""

    def product(self, left, right):
        out = np.zeros((len(left), right.shape[1]), np.float32)
        for k in reversed(range(0, len(right), 256)):
            for at in range(0, len(left), 96):
                out[at : at + 96] += left[at : at + 96, k : k + 256] @ right[k : k + 256]
        return bf16(out)

    def iteration(self, x, a, b, c):
        gram = self.product(x, x.T)
        factor = bf16(bf16(b * gram) + bf16(c * self.product(gram, gram)))
        return bf16(bf16(a * x) + self.product(factor, x))


class MuonMirroredTriangles(Muon):
    """Symmetric products are mirrored from lower tiles of 64, and each product rounds once."""

    def symmetric(self, x):
        out = np.zeros((len(x), len(x)), np.float32)
        for at in range(0, len(x), 64):
            out[at : at + 64, : at + 64] = x[at : at + 64] @ x[: at + 64].T
        return np.tril(out) + np.tril(out, -1).T

    def iteration(self, x, a, b, c):
        gram = bf16(self.symmetric(x))
        factor = bf16(b * gram + c * self.symmetric(gram))
        return bf16(a * x + factor @ x)


class MuonWithoutSquare(Muon):
    """The Gram matrix is applied twice and never squared, with each product in bfloat16."""

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        once = bf16(gram @ x)
        return bf16(a * x + b * once + c * bf16(gram @ once))


class MuonHornerWithSharedIdentity(Muon):
    """Horner's rule in float32, with read-only identity matrices that all instances share."""

    @staticmethod
    @functools.lru_cache(maxsize=4)
    def identity(side):
        eye = np.eye(side, dtype=np.float32)
        eye.flags.writeable = False
        return eye

    def normalized(self, direction):
        x = np.asarray(direction, np.float64)
        return (x / np.maximum(self.norm(x), self.eps)).astype(np.float32)

    def iteration(self, x, a, b, c):
        gram, eye = x @ x.T, self.identity(len(x))
        return ((c * gram + b * eye) @ gram + a * eye) @ x


class LambLanesThenTree(Lamb):
    """Each of 1,024 lanes adds its cells in order, and a tree adds the lanes."""

    def norm(self, x):
        return np.sqrt(_tree(_chunks(np.square(widened(x)), 1024).sum(0)))


class LambSharedScratch(Lamb):
    """Norms pass backward through a float64 buffer that the instances in a thread share."""

    shared = threading.local()

    def norm(self, x):
        if not hasattr(self.shared, "scratch"):
            self.shared.scratch = np.full(16384, np.nan)
        cells, total = np.ravel(widened(x)), np.float64(0)
        for at in reversed(range(0, cells.size, 16384)):
            chunk = cells[at : at + 16384]
            scratch = self.shared.scratch[: chunk.size]
            scratch[...] = chunk
            total += np.square(scratch, out=scratch).sum()
        return cells.dtype.type(np.sqrt(total))


class AdafactorWeightedTileMeans(Adafactor):
    """A mean adds the means of tiles of 48 by their shares; a norm adds chunks of 4,096."""

    def mean(self, x, axis):
        length = x.shape[axis]
        tiles = np.split(widened(x), range(48, length, 48), axis)
        return _tree([t.mean(axis, keepdims=True) * (t.shape[axis] / length) for t in tiles])

    def norm(self, x):
        return np.sqrt(_tree(_chunks(np.square(widened(x)), 4096).sum(1)))


class AdafactorReversedDoubleSums(Adafactor):
    """Means and norms are running sums in float64 from the last cell, rounded once."""

    def mean(self, x, axis):
        x = widened(x)
        sums = np.cumsum(np.flip(x, axis), axis, np.float64).take([-1], axis)
        return (sums / x.shape[axis]).astype(x.dtype)

    def norm(self, x):
        cells = np.ravel(widened(x))[::-1]
        return cells.dtype.type(np.sqrt(np.cumsum(np.square(cells, dtype=np.float64))[-1]))


class StormTreeOfChunks(Storm):
    """Squares add up in float32 or wider: chunks of 512, a tree, and tensors from the last."""

    def news(self, grads, previous_grads):
        sums = [_tree(_chunks(np.square(widened(grad)), 512).sum(1)) for grad in reversed(grads)]
        return self.n(_tree(sums))


class AdamWSharedCorrectionsAndCopy(AdamW):
    """Instances share cached corrections, and a parameter's copy is reused if no bit changed."""

    def __init__(self, params, *args, **options):
        super().__init__(params, *args, **options)
        self.copies = {}

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def correction(beta, t):
        return 1 - np.float64(beta) ** t

    def corrections(self, t, state):
        return [self.correction(float(beta), int(t)) for beta in self.betas]

    def visit(self, param, grad, state):
        written, copy = self.copies.get(self.index, (None, None))
        if written != param.tobytes():
            copy = self.read(param)
        self.write(param, self.update(copy, self.read(grad), state))
        self.copies[self.index] = param.tobytes(), self.read(param)
