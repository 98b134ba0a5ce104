from functools import partial

import pytest

from steplaw.cases.plan import Plan
from steplaw.rules import BUILT_IN
from steplaw.vectors.selection import catchable_faults
from tests.rules import reference_of
from tests.vectors import planted
from tests.vectors.consumer import failing
from tests.vectors.files import VERSION_1, written


def _assert_flags_are_true(file, build, fault):
    flagged = [each for each in file["vectors"] if fault in each["flags"]]
    assert flagged
    assert failing(file, partial(build, fault=fault), flagged) == [each["id"] for each in flagged]


@pytest.mark.slow
@pytest.mark.parametrize("fault", planted.SGD_FAULTS)
def test_a_faulty_sgd_fails_every_vector_that_flags_its_fault(fault):
    _assert_flags_are_true(written("sgd"), planted.SGD, fault)


@pytest.mark.parametrize("fault", planted.ADAM_FAULTS)
@pytest.mark.slow
def test_a_faulty_adam_fails_every_vector_that_flags_its_fault(fault):
    _assert_flags_are_true(written("adam"), planted.Adam, fault)


@pytest.mark.parametrize("fault", planted.SGD_FAULTS)
def test_the_flags_of_a_version_1_file_are_true(fault):
    _assert_flags_are_true(VERSION_1, planted.SGD, fault)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "build", "variation"),
    [
        ("sgd", planted.SGD, ""),
        ("adam", planted.Adam, ""),
        ("adam", planted.Adam, "running-powers"),
    ],
)
def test_without_a_fault_they_pass(rule, build, variation):
    assert failing(written(rule), partial(build, fault=variation)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "too_faint"),
    [
        # It differs only beside another choice.
        ("sgd", {"nesterov-weighted"}),
        # The bias correction all but cancels the first; the others' ranges hold the right result.
        (
            "adam",
            {
                "beta2-in-float16",
                "state-in-bfloat16",
                "exp-avg-in-bfloat16",
                "exp-avg-sq-in-bfloat16",
                "max-exp-avg-sq-in-float16",
            },
        ),
    ],
)
def test_the_faults_that_can_show_in_float32_are_flagged(rule, too_faint):
    missed = catchable_faults(Plan(BUILT_IN[rule])).keys() - written(rule)["faults"].keys()
    assert missed - {"state-loaded-as-float32", "eps-underflows"} == too_faint


@pytest.mark.parametrize(
    ("rule", "dtype", "option"),
    [
        ("regression", "float16", "lr"),
        ("sgd.onnx", "float64", "beta"),
    ],
)
@pytest.mark.slow
def test_a_doubled_option_fails_its_vectors_in_other_rules_and_formats(rule, dtype, option):
    def doubled(options):
        return {name: 2 * value if name == option else value for name, value in options.items()}

    class Doubling(reference_of(rule)):
        def __init__(self, params, fault, **options):
            super().__init__(params, **doubled(options))

        def configure(self, **options):
            super().configure(**doubled(options))

    _assert_flags_are_true(written(rule, dtype), Doubling, f"{option}-doubled")


def test_a_flag_is_given_only_where_the_fault_shows():
    def no_update(params, lr):
        return reference_of("sgd.tape")(params, 0.0)

    file = written("sgd.tape")
    exact = [each for each in file["vectors"] if each["id"].startswith("rule/")]
    still = [each for each in file["vectors"] if each["options"]["lr"] == "0" * 16]
    unchanged = [each for each in still if "configure" not in each["needs"]]
    assert len(failing(file, no_update, exact)) == len(exact) > 0
    assert all("no-update" in each["flags"] for each in exact)
    assert unchanged and not any("lr-doubled" in each["flags"] for each in unchanged)
