"""A kernel with the worst errors that NVIDIA documents lies within the bound for a GPU."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw.bound.gpu_enclosure import gpu_bound_for
from steplaw.bound.half_enclosure import bound_for
from steplaw.numbers.formats import FLOAT32
from tests.oracle.judging import fails

GPU, CPU = gpu_bound_for(FLOAT32), bound_for(FLOAT32)
SIGNS = st.sampled_from([-1, 1])


def off_by(ulps, exact):
    rounded = np.float32(exact)
    return np.where(rounded == 0, rounded, rounded + ulps * np.spacing(abs(rounded)))[()]


def fast_power(base, exponent, sign):
    base = float(np.float32(base))
    if base == 0:
        return np.float32(0)
    exact = np.log2(base)
    logarithm = exact + sign * 2.0**-22 if 0.5 <= base <= 2 else off_by(2 * sign, exact)
    return off_by(2 * sign, np.exp2(float(np.float32(exponent * logarithm))))


def holds(enclosure, value):
    known = enclosure.range()
    return abs(float(value) - known.value) <= known.error


@given(st.floats(0.01, 0.99999), st.integers(1, 100_000), SIGNS)
def test_a_fast_power_is_allowed(base, exponent, sign):
    assert holds(GPU.power(GPU.scalar(base), exponent), fast_power(base, exponent, sign))


@given(st.floats(2.0**-60, 2.0**60, width=32), st.floats(-2, -0.25, width=32), SIGNS)
def test_fast_real_powers_are_allowed(base, exponent, sign):
    assert holds(GPU.real_power(base, GPU.scalar(exponent)), fast_power(base, exponent, sign))
    root = fast_power(base, float(np.float32(-1 / 3)), sign)
    assert holds(GPU.inverse_cbrt(GPU.cells(base)), root)


@given(st.floats(1, 2, width=32), st.floats(1, 2, width=32), SIGNS)
def test_an_approximate_division_is_allowed(x, y, sign):
    assert holds(GPU.cells(x) / GPU.cells(y), off_by(2 * sign, x / y))


def test_a_fast_power_is_not_allowed_on_a_cpu():
    assert not holds(CPU.power(CPU.scalar(0.999), 100), fast_power(0.999, 100, 1))


def fast_adam(sign, power=fast_power):
    def step(p, g, m, v, t, lr, b1, b2, eps):
        def divided(x, y):
            return off_by(2 * sign, x / np.float64(y))

        c1, c2 = 1 - power(b1, t, sign), 1 - power(b2, t, -sign)
        lr, b1, b2, eps = map(np.float32, (lr, b1, b2, eps))
        m = b1 * m + (1 - b1) * g
        v = b2 * v + (1 - b2) * g * g
        root = off_by(-sign, np.sqrt(divided(v, c2)))
        return p - lr * divided(divided(m, c1), root + eps), m, v

    return step


@pytest.mark.slow
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_whole_approximate_kernel_passes(sign):
    assert not fails("adam", fast_adam(sign), "float32", "accuracy", device="cuda", quick=True)


def test_a_power_in_half_precision_still_fails():
    coarse = fast_adam(1, lambda base, t, sign: np.float32(np.float16(base**t)))
    assert fails("adam", coarse, "float32", "accuracy", device="cuda", quick=True)
