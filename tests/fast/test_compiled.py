"""The compiled path beside the NumPy path, on more cells than the reference could follow."""

import os
from itertools import product
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steplaw import fast
from steplaw.fast.blocks import Sweeper
from steplaw.fast.compiled import library, passes
from steplaw.fast.compiled.passes import Pass
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FORMATS
from steplaw.numbers.profiles import EXECUTORCH_WHEEL, OPTAX_JIT, PLAIN, TORCH_FMA
from tests.fast.runs import (
    GUARD,
    LAYOUTS,
    STEPS_BEFORE,
    Source,
    count_from,
    laid_out,
    options_of,
    snapshot,
    sources,
    tiny_blocks,
)
from tests.fast.test_agreement import NAMES
from tests.upstreams.test_fast_dialects import OPTIONS

pytestmark = [pytest.mark.live, pytest.mark.parametrize("jit", ["always"], indirect=True)]
every_format = pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)


def assert_same_on_both_paths(run):
    with mock.patch.dict(os.environ, STEPLAW_JIT="never"):
        expected = run()
    with mock.patch.object(Pass, "over", autospec=True, side_effect=Pass.over) as over:
        assert run() == expected
    assert over.called


def words(x):
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(x), np.array(np.nan, x.dtype), x).tobytes()


@pytest.mark.parametrize("name", [name for name in (*NAMES, *OPTIONS) if name != "Muon"])
@settings(max_examples=settings().max_examples // 5)
@given(st.data(), st.sampled_from(list(FORMATS.values())).flatmap(sources), STEPS_BEFORE)
def test_whole_vectors_and_tails_in_any_dialect(name, data, source, steps_before):
    cls = getattr(fast, name)
    cls = cls.dialect(**data.draw(st.sampled_from(list(cls.definition.dialects()))))
    drawn = st.fixed_dictionaries(OPTIONS[name]) if name in OPTIONS else options_of(name, True)
    options = data.draw(drawn) | {"profile": data.draw(st.sampled_from(cls.profiles)).name}
    layouts = data.draw(st.lists(st.sampled_from(LAYOUTS), min_size=2, max_size=2))
    arrays = [[source(shape) for shape in [(211,), (17, 19), (64,)]] for _ in range(3)]

    def run():
        params = [laid_out(each, layouts[0]) for each in arrays[0]]
        optimizer = cls(params, **options)
        count_from(steps_before, optimizer)
        for given_grads in arrays[1:]:
            grads = [laid_out(each, layouts[1]) for each in given_grads]
            optimizer.step(grads, *[arrays[0]] * (name == "Storm"))
        return snapshot(params, optimizer.state()), list(map(words, grads))

    with tiny_blocks(150, threads=2):
        assert_same_on_both_paths(run)


def every_operation(k, out, x, y, z, difference, product, quotient, root, joined, sign, larger):
    k.add(x, y, out=out)
    k.subtract(x, y, out=difference)
    k.multiply(x, y, out=product)
    k.divide(x, y, out=quotient)
    k.sqrt(x, out=root)
    k.multiply_add(x, y, z, out=joined)
    k.add(np.sign(x, out=sign), 0.0, out=sign)
    k.add(np.maximum(x, y, out=larger), 0.0, out=larger)  # NumPy's of +0 and -0 may be either


@pytest.mark.parametrize("fmt", [FLOAT16, BFLOAT16], ids=["float16", "bfloat16"])
@pytest.mark.parametrize("profile", [TORCH_FMA, OPTAX_JIT, EXECUTORCH_WHEEL], ids=lambda p: p.name)
def test_every_half_value_meets_every_operation(profile, fmt):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype_of(fmt))
    kinds = ["any bits", "few digits", "tiny", "special"]
    others = [Source(x.dtype, kind, seed)(x.shape) for seed, kind in enumerate(kinds * 2)]

    def run():
        results = []
        for y, z in product(others[:4], others[4:]):
            first, *rest = outs = [np.empty_like(x) for _ in range(8)]
            Sweeper(profile).run(every_operation, first, [x, y, z, *rest], {})
            results += map(words, outs)
        return [hash(each) for each in results]

    assert_same_on_both_paths(run)


@every_format
def test_no_cell_beside_a_tensor_changes_at_any_length_or_alignment(fmt):
    dtype = dtype_of(fmt)
    for size, shift in product(range(1, 150), [0, 1]):
        cells = np.zeros(shift + (size + 128) * dtype.itemsize, np.uint8)[shift:].view(dtype)
        cells[...] = GUARD
        fast.TapeSGD([cells[64:-64]], lr=1).step([np.ones(size, dtype)])
        assert cells.tolist() == [GUARD] * 64 + [GUARD - 1] * size + [GUARD] * 64


@pytest.mark.parametrize("overlapping", [False, True])
def test_threads_share_views_of_one_buffer_only_if_the_order_cannot_matter(overlapping):
    def run():
        memory = np.linspace(-1, 1, 40_000, dtype=np.float32)
        params = [
            memory[start : start + 997 + 400 * overlapping] for start in range(0, 38_000, 997)
        ]
        params[20] = params[20][::-1]
        optimizer = fast.AdamW(params, lr=0.5, weight_decay=0.7)
        for _ in range(2):
            optimizer.step([np.cos(np.arange(p.size, dtype=p.dtype)) for p in params])
        return words(memory), snapshot(params[::7], optimizer.state()[::7])

    def share_backwards(work, starts, threads):
        work(0, reversed(list(starts)))

    with (
        tiny_blocks(700, threads=3),
        mock.patch.object(passes, "share", side_effect=share_backwards) as share,
    ):
        assert_same_on_both_paths(run)
    assert share.called != overlapping


def test_a_schedule_compiles_nothing_more():
    p, g = np.ones(5, np.float32), np.ones(5, np.float32)
    optimizer = fast.AdamW([p], profile="torch-fma")
    optimizer.step([g])
    with mock.patch.object(library, "_load", side_effect=AssertionError):
        for t in range(1, 30):
            optimizer.configure(lr=0.1 / t, betas=(0.9 - t / 100, 0.99), weight_decay=t / 50)
            optimizer.step([g])


def test_state_that_no_longer_fits_is_never_overrun():
    weights = [1.0, 2.0]
    optimizer = fast.Adam([weights])
    optimizer.step([[1.0, 1.0]])
    weights += [3.0] * 1000
    with pytest.raises(ValueError, match="now has shape"):
        optimizer.step([[1.0] * 1002])


def test_read_only_memory_is_never_written():
    frozen = np.frombuffer(bytes(24))
    with pytest.raises(ValueError, match="read-only"):
        Sweeper(PLAIN).run(lambda k, p, m: k.add(p, m, out=m), np.ones(3), [], {"m": frozen})
    assert not frozen.any()
