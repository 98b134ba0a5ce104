"""Both backends against Caffe2's own binary."""

import numpy as np
import pytest

from steplaw.upstreams import caffe2
from tests.fast.runs import bits
from tests.recordings.cases import each, floats, load
from tests.upstreams.support import every_backend

CASES = load("caffe2_storm.json")
CAFFE2_REFUSES = {
    "dense_grad_mismatch": "grad has 2 elements, but param has 3",
    "dense_moment_mismatch": "moment has 2 elements, but param has 3",
    "dense_two_sums": "grad_sq_sum must have one element",
    "dense_two_rates": "lr must have one element",
    "sparse_out_of_place": "in place only",
    "sparse_block_mismatch": "a block of grad has 3 elements, but a row of param 2",
    "sparse_int16_indices": "int32 or int64, not int16",
}
ONLY_WE_REFUSE = {
    "sparse_more_grad_rows_than_indices": "2 rows for 1 indices",
    "sparse_more_indices_than_grad_rows": "1 rows for 2 indices",
}
REFUSALS = CAFFE2_REFUSES | ONLY_WE_REFUSE


def tensors(recorded):
    return {
        name: (floats(t["words"]) if "words" in t else np.array(t["values"], t["dtype"])).reshape(
            t["shape"]
        )
        for name, t in recorded.items()
    }


def shown(named):
    return {name: (tensor.shape, bits(tensor)) for name, tensor in named.items()}


def run(case, inputs, backend):
    operator = {"Storm": caffe2.storm, "SparseStorm": caffe2.sparse_storm}[case["op"]]
    arguments = {name: floats([word]).item() for name, word in case["args"].items()}
    return operator(**inputs, **arguments, in_place=case["inplace"], backend=backend)


@every_backend
@each([case for case in CASES if case["name"] not in REFUSALS])
def test_every_bit(case, backend):
    inputs, expected = tensors(case["in"]), shown(tensors(case["out"]))
    before = shown(inputs)
    assert shown(run(case, inputs, backend)._asdict()) == expected
    assert shown(inputs) == (before | expected if case["inplace"] else before)


@every_backend
@each([case for case in CASES if case["name"] in REFUSALS])
def test_a_refusal_changes_nothing(case, backend):
    assert ("error" in case) == (case["name"] in CAFFE2_REFUSES)
    inputs = tensors(case["in"])
    with pytest.raises(ValueError, match=REFUSALS[case["name"]]):
        run(case, inputs, backend)
    assert shown(inputs) == shown(tensors(case["in"]))


def test_every_refusal_is_in_the_recording():
    assert REFUSALS.keys() <= {case["name"] for case in CASES}
