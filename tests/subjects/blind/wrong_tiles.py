"""Twenty faults of tiles, sums and instances, model-written without a look at the cases."""

import weakref
from typing import ClassVar

import numpy as np

from tests.subjects.adaptive import AdamW
from tests.subjects.newer.base import Adafactor, Lamb, Muon, bf16, widened
from tests.subjects.storm import Storm


def _partials(x, chunk):
    """The sum of squares of each chunk of `x`."""
    squares = np.square(widened(x)).ravel()
    return np.pad(squares, (0, -squares.size % chunk)).reshape(-1, chunk).sum(1)


class _ThreeProducts(Muon):
    """The plain iteration, with a hook for each matrix product."""

    def iteration(self, x, a, b, c):
        gram = bf16(self.gram(x))
        factor = bf16(bf16(b * gram) + bf16(self.square(bf16(c * gram), gram)))
        return self.applied(a, factor, x)

    def gram(self, x):
        return x @ x.T

    def square(self, scaled, gram):
        return scaled @ gram

    def applied(self, a, factor, x):
        return bf16(bf16(a * x) + bf16(factor @ x))


class MuonMirrorsTilesUntransposed(_ThreeProducts):
    """Full 64 × 64 tiles of the Gram matrix are copied across the diagonal but not transposed."""

    def gram(self, x):
        gram = super().gram(x)
        tiles = [slice(at, at + 64) for at in range(0, len(gram) - 63, 64)]
        for count, rows in enumerate(tiles):
            for columns in tiles[:count]:
                gram[columns, rows] = gram[rows, columns]
        return gram


class MuonSplitKOverwrites(_ThreeProducts):
    """From a side of 2,048, the Gram sum has four splits, and the second overwrites the first."""

    def gram(self, x):
        return super().gram(x[:, x.shape[1] // 4 :] if x.shape[1] >= 2048 else x)


class MuonSquareLosesKTail(_ThreeProducts):
    """Above a side of 128, the sum in the Gram matrix's square stops at a multiple of 32."""

    def square(self, scaled, gram):
        end = len(gram) // 32 * 32 if len(gram) > 128 else len(gram)
        return scaled[:, :end] @ gram[:end]


class MuonTallEdgeTileStale(Muon):
    """In a tall matrix, a short tile after full ones of 256 rows misses the last iteration."""

    def orthogonalized(self, x):
        rows, columns = x.shape
        edge = rows // 256 * 256
        if rows <= columns or not edge:
            return super().orthogonalized(x)
        self.before = x.T
        result = super().orthogonalized(x)
        result[edge:] = self.before.T[edge:]
        return result

    def iteration(self, x, a, b, c):
        self.before = x
        return super().iteration(x, a, b, c)


class MuonWideProductInPlace(_ThreeProducts):
    """A wide matrix is iterated in place, so later tiles of 128 rows read rows already written."""

    def orthogonalized(self, x):
        self.wide = x.shape[0] < x.shape[1]
        return super().orthogonalized(x)

    def applied(self, a, factor, x):
        if not self.wide:
            return super().applied(a, factor, x)
        x = x.copy()
        for at in range(0, len(x), 128):
            rows = slice(at, at + 128)
            x[rows] = bf16(bf16(a * x[rows]) + bf16(factor[rows] @ x))
        return x


class MuonGridCappedWithoutLoop(_ThreeProducts):
    """The last product launches at most 108 tiles of 64 × 64, and the other tiles stay zero."""

    def applied(self, a, factor, x):
        down, across = (np.arange(side) // 64 for side in x.shape)
        tile = down[:, None] * (across[-1] + 1) + across
        return bf16(bf16(a * x) + bf16(np.where(tile < 108, factor @ x, 0)))


class MuonNormReadsOneWarp(Muon):
    """The norm's second stage is one warp, so it adds only 32 partial sums of 8,192 cells."""

    def norm(self, x):
        return np.sqrt(_partials(x, 8192)[:32].sum())


class LambAddsChunkNorms(Lamb):
    """Each chunk of 65,536 cells takes its own root, and the norm is the sum of the roots."""

    def norm(self, x):
        return np.sqrt(_partials(x, 65536)).sum()


class LambTreeDropsOddPartial(Lamb):
    """The tree over partial sums of 4,096 cells halves an odd count downward and loses one."""

    def norm(self, x):
        sums = _partials(x, 4096)
        while len(sums) > 1:
            half = len(sums) // 2
            sums = sums[:half] + sums[half : 2 * half]
        return np.sqrt(sums.sum())


class LambTailKeepsStaleCells(Lamb):
    """In the direction's norm, a short last chunk of 1,024 is filled up from the chunk before."""

    def norms(self, param, grad, adam, direction):
        cells = np.ravel(direction)
        tail = cells.size % 1024
        if tail and cells.size > 1024:
            cells = np.concatenate([cells, cells[-1024:-tail]])
        return self.norm(param), self.norm(cells)


class LambSecondLaunchClearsNorm(Lamb):
    """A launch takes 320 chunks of 1,024 cells and clears the sums, so only the last one counts."""

    def norm(self, x):
        return np.sqrt(_partials(x, 320 * 1024)[-1:].sum())


class LambPartialsOfLongerTensorRemain(Lamb):
    """A tensor of several 2,048-cell chunks also adds the partial sums that a longer one left."""

    def step(self, grads):
        self.left = np.zeros(0, np.float32)
        super().step(grads)

    def norms(self, param, grad, adam, direction):
        if param.size <= 2048:
            return super().norms(param, grad, adam, direction)
        sums = _partials(param, 2048)
        self.left = np.concatenate([sums, self.left[len(sums) :]])
        return np.sqrt(self.left.sum()), self.norm(direction)


class AdafactorMeanOfTileMeans(Adafactor):
    """The mean of the row state averages tiles of 128 rows, and a short tile weighs as much."""

    def row_mean(self, row):
        tiles = np.split(row, range(128, row.shape[-2], 128), -2)
        return np.mean([self.mean(tile, -2) for tile in tiles], 0)


class AdafactorColumnSumsMissCornerTile(Adafactor):
    """With 64 × 64 tiles, the column sums miss the corner tile where both edges are ragged."""

    def variance(self, squares, state, beta2):
        self.squares = squares
        return super().variance(squares, state, beta2)

    def mean(self, x, axis):
        if x is self.squares and axis == -2 and min(x.shape[-2:]) > 64:
            x = x.copy()
            x[..., x.shape[-2] // 64 * 64 :, x.shape[-1] // 64 * 64 :] = 0
        return super().mean(x, axis)


class AdafactorClipDividesByPaddedSize(Adafactor):
    """Above 16,384 cells, the update's rms divides by the size rounded up to whole chunks."""

    def clipped(self, direction):
        if direction.size <= 16384:
            return super().clipped(direction)
        rms = np.sqrt(_partials(direction, 16384).mean() / 16384)
        return direction / np.maximum(rms / self.d, 1)


class StormChunkOffsetMissing(Storm):
    """The sum of squares omits the offset of its 32,768-cell chunks, so each reads the first."""

    def news(self, grads, previous_grads):
        read = [np.resize(np.ravel(grad)[:32768], grad.size) for grad in grads]
        return super().news(read, previous_grads)


class AdamWBetasInSharedConstants(AdamW):
    """The betas are uploaded to one place for all instances, so those set last are used."""

    uploader = None

    def __init__(self, params, *args, **options):
        super().__init__(params, *args, **options)
        self.configure()

    def configure(self, **options):
        super().configure(**options)
        AdamWBetasInSharedConstants.uploader = weakref.ref(self)

    def step(self, grads):
        own = self.betas
        self.betas = (type(self).uploader() or self).betas
        try:
            super().step(grads)
        finally:
            self.betas = own


class MuonMomentumPooledByShape(Muon):
    """Momentum buffers are pooled by position, shape and format, so live instances share them."""

    pool: ClassVar = weakref.WeakValueDictionary()

    def fresh(self, param):
        position = next(at for at, each in enumerate(self.params) if each is param)
        key = position, param.shape, param.dtype
        buffer = self.pool.setdefault(key, np.zeros(param.shape, param.dtype))
        buffer[...] = 0
        return {"momentum_buffer": buffer}


class LambNormCachedAtWrite(Lamb):
    """The parameter's norm is kept from the last write, so a caller's change to it is missed."""

    def __init__(self, params, *args, **options):
        super().__init__(params, *args, **options)
        self.written = {}

    def update(self, param, grad, state):
        super().update(param, grad, state)
        self.written[id(param)] = self.norm(param)

    def norms(self, param, grad, adam, direction):
        param_norm, direction_norm = super().norms(param, grad, adam, direction)
        return self.written.get(id(param), param_norm), direction_norm


class AdamWRefreshesCopyByFirstTile(AdamW):
    """The device's copy of a parameter is refreshed only if the first 256 cells have changed."""

    def __init__(self, params, *args, **options):
        super().__init__(params, *args, **options)
        self.copies = {}

    def visit(self, param, grad, state):
        copy = self.copies.get(self.index, param)
        if copy.flat[:256].tobytes() != param.flat[:256].tobytes():
            copy = param
        self.write(param, self.update(self.read(copy), self.read(grad), state))
        self.copies[self.index] = param.copy()
