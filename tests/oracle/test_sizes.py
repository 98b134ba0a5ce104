"""Places in a list, whole tiles, and sizes beyond 32 bits."""

import tracemalloc

import numpy as np
import pytest

import steplaw
from steplaw import fast
from steplaw.cases import huge
from steplaw.running import huge as layout
from tests.subjects import misses

PLACES = {
    "first": lambda odd: odd[0] and not all(odd),
    "middle": lambda odd: any(odd) and not odd[0] and not odd[-1] and sum(odd) == 1,
    "last": lambda odd: odd[-1] and not all(odd),
    "first two": lambda odd: odd[:3] == [True, True, False],
    "last two": lambda odd: odd[-3:] == [False, True, True],
    "three in a row": lambda odd: odd[:4] == [True, True, True, False],
}
ODD = {"empty": lambda p, g: not p.size, "missing": lambda p, g: g is None}


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ODD)
def test_an_odd_tensor_that_cancels_the_step_is_found_at_any_place(kind, place):
    class Cancels(misses.SGD):
        def step(self, grads):
            if not PLACES[place](list(map(ODD[kind], self.params, grads))):
                super().step(grads)

    report = steplaw.check("sgd", Cancels, case=f"behaviour/{kind}-*", jobs=0)
    assert [each.id for each in report.failures] == [f"{kind}-wrong"]


@pytest.mark.slow
def test_a_kernel_that_declines_every_real_tensor_gets_no_verdict():
    with pytest.raises(steplaw.CheckError, match=r"no verdict.*whole tiles only.*--cells"):
        steplaw.check("sgd", misses.TilesThatNeverMove, strict=True, quick=True)


@pytest.mark.slow
def test_with_whole_tiles_it_gets_one():
    wrong = steplaw.check("sgd", misses.TilesThatNeverMove, cells=1024, quick=True)
    assert [each.id for each in wrong.failures] == ["no-update"]
    right = steplaw.check("sgd", misses.Tiles, cells=1024, search=10)
    assert right.conforms and not any("unsupported" in each for each in right.not_tested)


def test_sparse_rows_are_padded_too():
    assert steplaw.check("storm.caffe2", fast.Caffe2Storm, cells=6, case="behaviour/sparse-rows")


@pytest.mark.parametrize("cells", [0, 2**16 + 1])
def test_a_tile_beyond_the_limit_is_refused(cells):
    with pytest.raises(steplaw.CheckError, match="--cells takes"):
        steplaw.check("sgd", misses.SGD, cells=cells)


class Blockwise(misses.SGD):
    """Right, and it touches only the blocks that have a gradient."""

    def size_of(self, param):
        return param.size

    def step(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            for start in range(0, self.size_of(p), 1 << 16):
                block = slice(start, start + (1 << 16))
                if g.reshape(-1)[block].view(f"u{g.itemsize}").any():
                    p.reshape(-1)[block] -= p.dtype.type(self.lr) * g.reshape(-1)[block]


class SizeInInt32(Blockwise):
    def size_of(self, param):
        return int(np.int64(param.size).astype(np.int32))


HUGE = {"huge": True, "case": "behaviour/huge-tensor", "dtype": "float16"}


@pytest.mark.slow
def test_a_size_in_32_bits_is_found_and_the_oracle_holds_no_copy(monkeypatch):
    monkeypatch.setattr(layout, "free_memory", lambda: 1 << 40)  # these touch hardly a page
    tracemalloc.start()
    right = steplaw.check("sgd.tape", Blockwise, jobs=0, **HUGE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert right.conforms and peak < 50e6
    [finding] = steplaw.check("sgd.tape", SizeInInt32, **HUGE).failures
    assert finding.id == "huge-size-wrong" and f"shape ({huge.SIZE},)" in finding.inputs


def test_a_stray_write_among_the_zeros_of_a_huge_tensor_is_seen(monkeypatch):
    class Strays(Blockwise):
        def step(self, grads):
            super().step(grads)
            self.params[0].reshape(-1)[5000:5001] += 1

    monkeypatch.setattr(huge, "SIZE", 1 << 20)
    assert steplaw.check("sgd.tape", Blockwise, **HUGE)
    [finding] = steplaw.check("sgd.tape", Strays, **HUGE).failures
    assert "among the zeros" in finding.place


def test_huge_states_its_memory_and_refuses_without_it(monkeypatch):
    monkeypatch.setattr(layout, "free_memory", lambda: 1 << 30)
    with pytest.raises(
        steplaw.CheckError, match=r"needs 8\.0 GiB of memory, and 1\.0 GiB are free"
    ):
        steplaw.check("sgd.tape", misses.SGD, **HUGE)
