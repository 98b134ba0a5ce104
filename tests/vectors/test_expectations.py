"""The vectors allow what the oracle allows: no less, and no more."""

from functools import partial

import numpy as np
import pytest

from steplaw.bound.allowed import _at_least
from steplaw.cases.builder import Builder
from steplaw.cases.case import Case, Frame, Gradient, LaidOut, Step, Trace
from steplaw.judging.judge import judge
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT64, FORMATS
from steplaw.rules import BUILT_IN
from steplaw.vectors.encoding import encoded
from steplaw.vectors.selection import Vector
from tests.pairs import in_turn
from tests.rules import WITH_A_CLASS, reference_of
from tests.vectors.consumer import Run, allows, floats
from tests.vectors.files import VALIDATOR, every_candidate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # overflow is the point


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "dtype"), in_turn(WITH_A_CLASS, FORMATS))
def test_the_reference_passes_in_every_profile(rule, dtype):
    file = every_candidate(rule, dtype)
    assert any("profiles" in vector for vector in file["vectors"])
    one_of_each_check = {each["id"].rpartition("/")[0]: each for each in file["vectors"]}
    VALIDATOR.validate(file | {"vectors": list(one_of_each_check.values())})
    profiles = BUILT_IN[rule].profile_names
    for vector, usual in in_turn(file["vectors"], profiles):
        for profile in profiles if "profiles" in vector else [usual]:
            run = Run(file, vector, partial(reference_of(rule), profile=profile))
            assert run.passes(), (profile, vector["id"])
            assert "profiles" not in vector or run.has_bits(profile), (profile, vector["id"])


@pytest.mark.parametrize("fmt", [FLOAT16, BFLOAT16], ids=lambda fmt: fmt.name)
def test_a_bound_is_rounded_to_the_next_value_inside_it(fmt):
    every = np.arange(2**16, dtype=np.uint16).view(dtype_of(fmt)).astype(float)
    ladder = np.unique(every[np.isfinite(every)])
    middles = (ladder[1:] + ladder[:-1]) / 2
    near = [np.nextafter(each, to) for each in (ladder, middles) for to in (-np.inf, np.inf)]
    bounds = np.concatenate([ladder, middles, *near, [-np.inf, np.inf]])
    expected = np.append(ladder, np.inf)[np.searchsorted(ladder, bounds)]
    assert (_at_least(bounds, fmt) == expected).all()


def _one_cell(fmt, lr, p, *grads):
    b = Builder(BUILT_IN["sgd"], fmt, 0, "")
    steps = tuple(Step((Gradient(b.cast([g])),)) for g in grads)
    case = Case({**b.dyadic_options(()), "lr": lr}, (LaidOut(b.cast([p])),), steps, "accuracy/a/b")
    operations = encoded(Vector.of(BUILT_IN["sgd"], case), [])["operations"]
    return case, [each["expect"][0][0] for each in operations]


@pytest.mark.parametrize("lr", [0.1, 0.0, np.inf])
@pytest.mark.parametrize("fmt", [FLOAT16, FLOAT64], ids=lambda fmt: fmt.name)
def test_a_first_step_allows_exactly_what_the_judge_does(fmt, lr):
    dtype, verdicts = dtype_of(fmt), set()
    sizes = [0.0, 1.0, fmt.smallest_subnormal, fmt.smallest_normal, fmt.largest, np.inf]
    special = [np.nan, *sizes, *(-each for each in sizes)]
    for p, g in ((p, g) for p in (1.0, -fmt.largest, np.inf) for g in special):
        case, [expectation] = _one_cell(fmt, lr, p, g)
        first = expectation.split("|")[0]
        ends = floats(first.split("..") if ".." in first else [], dtype)
        # In float64 the ends are themselves rounded, so each may be one value too generous.
        outside = np.nextafter(ends, np.array([-np.inf, np.inf], dtype)[: ends.size])
        inside = np.nextafter(ends, ends[::-1]) if fmt is FLOAT64 else ends
        for x in [np.nan, np.inf, -np.inf, 0.5, *outside, *inside]:
            trace = Trace([Frame([case.params[0].values]), Frame([np.array([x], dtype)])])
            passes = not judge(BUILT_IN["sgd"], case, trace).failures
            assert allows(expectation, float(x), dtype) == passes, (p, g, x, expectation)
            verdicts.add(passes)
    assert verdicts == {True, False}


def test_an_overflow_that_a_wider_kernel_avoids_binds_no_later_step():
    top = FLOAT64.largest
    _, expectations = _one_cell(FLOAT64, 2.0, top, top, 0.0)  # fused, the first step gives -top
    assert all(allows(each, -top, "float64") for each in expectations)
    _, [_, later] = _one_cell(FLOAT64, 2.0, top, np.inf, 0.0)
    assert later == "-inf|nan"
