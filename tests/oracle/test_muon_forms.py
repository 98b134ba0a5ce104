"""Muon as people write it: on tensors, with a table of coefficients, and in unknown groupings."""

import numpy as np
import pytest

import steplaw
from steplaw import fast, optim
from steplaw.rules import BUILT_IN
from tests.oracle.judging import fails
from tests.subjects.newer import right_muon
from tests.subjects.newer.base import bf16

MUON, BITS, BLOCKS = BUILT_IN["muon"], "accuracy/singular-values/alone", "accuracy/sc*small*"
TABLE = [(4.0848, -6.8946, 2.927), (3.9505, -6.3029, 2.6377), (2.8366, -3.0525, 1.2012)]


class _OnTensors(right_muon.Authors):
    def __init__(self, params, lr, momentum=0.95, weight_decay=0.1):
        super().__init__([], lr, momentum, weight_decay=weight_decay)
        self.params, self.states = list(params), [{} for _ in params]

    def update(self, param, grad, state):
        m = state["momentum_buffer"]
        m[...] = self.average(m, grad, self.momentum)
        matrices = self.as_matrices(self.direction(m, grad))
        x = np.reshape([self.orthogonalized(self.normalized(x)) for x in matrices], param.shape)
        self.decay(param, grad)
        param[...] = param - self.lr * self.scale(*self.sides(param, matrices)) * x

    def sides(self, param, matrices):
        return matrices.shape[1:]


class Flattened(_OnTensors):
    def as_matrices(self, x):
        return x.reshape(1, len(x), -1)


class Stacked(_OnTensors):
    def as_matrices(self, x):
        return x.reshape(-1, *x.shape[-2:])


class ScaledByTheKernel(Flattened):
    def sides(self, param, matrices):
        return param.shape[-2:]


@pytest.mark.parametrize("tensors", ["flattened", "stacked"])
@pytest.mark.parametrize("subject", [Flattened, Stacked, ScaledByTheKernel])
def test_only_the_declared_view_of_a_tensor_passes(subject, tensors):
    is_right = subject.__name__.lower() == tensors
    assert fails(MUON.choose(tensors=tensors), subject, "float32", BLOCKS) != is_right


def test_without_that_choice_tensors_are_listed_as_not_tested():
    report = steplaw.check("muon", ScaledByTheKernel, case=BLOCKS, jobs=0)
    assert report and any("other than 2 dimensions" in each for each in report.not_tested)


@pytest.mark.parametrize(
    "choices", [{"tensors": "flattened"}, {"tensors": "stacked", "coefficients": TABLE}]
)
@pytest.mark.parametrize("shape", [(2, 3, 2), (5, 1, 2, 2)])
def test_the_fast_path_has_the_references_bits(choices, shape):
    start, grad = np.random.default_rng(0).standard_normal((2, *shape)).astype(np.float32)
    ends = [start.copy(), start.copy()]
    for package, p in zip((optim, fast), ends, strict=True):
        package.Muon.dialect(**choices)([p], lr=0.5).step([grad])
    assert ends[0].tobytes() == ends[1].tobytes() != start.tobytes()


class WithTable(right_muon.FusedAddmm):
    table = TABLE

    def iterated(self, x):
        for row in self.table:
            x = self.iteration(x, *row)
        return x


class MistypedTable(WithTable):
    table = (*TABLE[:2], (2.8366, -3.1525, 1.2012))


class RepeatsARow(WithTable):
    table = (*TABLE, TABLE[-1])


@pytest.mark.slow
def test_a_table_of_coefficients():
    how = {"choices": {"coefficients": TABLE}, "shrink": False, "jobs": 0}
    report = steplaw.check("muon", WithTable, case="[ra]*", quick=True, **how)
    assert report and not any("iteration's bits" in x for x in report.not_tested), str(report)
    assert not steplaw.check("muon", RepeatsARow, case=BLOCKS, **how)
    [finding] = steplaw.check("muon", MistypedTable, case=BITS, **how).failures
    assert "coefficient b near -3.15" in finding.outcome and "iteration 3" in finding.outcome


@pytest.mark.parametrize("text", ["[]", "[(1, 2)]", "[(1, 2, 1e999)]", "polar", "[1, 2, 3]"])
def test_a_table_that_is_none_is_refused(text):
    with pytest.raises(ValueError, match="triples as in"):
        MUON.choose(coefficients=text)


def test_an_option_that_a_table_replaces_is_refused():
    with pytest.raises(ValueError, match="ns_steps has no effect"):
        fast.Muon.dialect(coefficients=TABLE)([np.zeros((2, 2))], ns_steps=2)


class FirstIterationWide(right_muon.Authors):
    def normalized(self, direction):
        return direction / np.maximum(self.norm(direction), self.eps)

    def iterated(self, x):
        a, b, c = self.coefficients()
        gram = x @ x.T
        x = bf16(a * x + (b * gram + c * gram @ gram) @ x)
        for _ in range(self.iterations() - 1):
            x = self.iteration(x, a, b, c)
        return x


class GramIterationInFloat16(right_muon.Authors):
    """It iterates on the Gram matrix, and multiplies X only at a restart and at the end."""

    def normalized(self, direction):
        return half(direction / np.maximum(self.norm(direction), self.eps))

    def iterated(self, x):
        a, b, c = self.coefficients()
        for count in (2, 3):
            gram, product = half(x @ x.T), np.eye(len(x), dtype=np.float32)
            for _ in range(count):
                z = half(b * gram + c * gram @ gram)
                product, mixed = half(product @ z + a * product), half(gram @ z + a * gram)
                gram = half(z @ mixed + a * mixed)
            x = half(product @ x)
        return x


def half(x):
    return x.astype(np.float16).astype(np.float32)


@pytest.mark.slow
def test_a_grouping_that_the_search_lacks_is_no_failure():
    report = steplaw.check("muon", FirstIterationWide, case=BITS, jobs=0)
    assert report and any("held to the bound" in each for each in report.not_tested), str(report)
    assert not fails("muon", FirstIterationWide, "float32", ("rule", BLOCKS))


@pytest.mark.slow
def test_nor_is_an_iteration_on_the_gram_matrix():
    rule = MUON.choose(iteration="float16")
    assert not fails(rule, GramIterationInFloat16, "float32", (BITS, "rule", BLOCKS))
