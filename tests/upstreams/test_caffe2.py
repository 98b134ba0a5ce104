"""What the recording of Caffe2 cannot show: undefined behaviour, and steplaw's own checks."""

import numpy as np
import pytest

from steplaw.upstreams import caffe2
from tests.fast.runs import bits, laid_out
from tests.upstreams.support import every_backend, f32, read_only


def inputs(**changes):
    """S comes to 8 and lr is -1, so with beta = 0 the rate is -1/2."""
    return {
        "param": f32([[1, 2], [3, 4]]),
        "moment": f32([[0, 0], [0, 0]]),
        "grad_sq_sum": f32([4]),
        "grad": f32([[1, 1], [1, 1]]),
        "lr": f32([-1]),
    } | changes


@every_backend
def test_a_repeated_row_is_stepped_twice_at_one_rate(backend):
    tensors = inputs(indices=np.array([1, 1]))
    caffe2.sparse_storm(**tensors, momentum=2, beta=0, backend=backend)
    assert tensors["grad_sq_sum"].tolist() == [8]  # merged rows would give 12
    assert tensors["moment"].tolist() == [[0, 0], [0.75, 0.75]]
    assert tensors["param"].tolist() == [[1, 2], [2.375, 3.375]]


@every_backend
def test_in_place_writes_through_strided_views(backend):
    expected = caffe2.storm(**inputs(), backend=backend)
    views = {name: laid_out(tensor, "every other") for name, tensor in inputs().items()}
    outputs = caffe2.storm(**views, in_place=True, backend=backend)
    for name, tensor in expected._asdict().items():
        assert getattr(outputs, name) is views[name]
        assert bits(views[name]) == bits(tensor)


@every_backend
def test_out_of_place_takes_read_only_tensors(backend):
    tensors = {name: read_only(tensor) for name, tensor in inputs().items()}
    outputs = caffe2.storm(**tensors, momentum=2, beta=0, backend=backend)
    assert outputs.param.tolist() == [[0.75, 1.75], [2.75, 3.75]]


@every_backend
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"indices": np.array([0, 2])}, "index 2 is outside the 2 rows"),
        ({"indices": np.array([0, -1], np.int32)}, "index -1 is outside"),
        ({"indices": [0, 1]}, "int32 or int64, not list"),
        ({"indices": np.zeros((1, 1, 2), np.int64)}, "grad the dimensions of indices"),
        ({"grad": np.ones((2, 2))}, "grad must be a NumPy array of float32, not float64"),
        ({"lr": -1.0}, "lr must be a NumPy array of float32, not a float"),
        ({"grad_sq_sum": read_only(f32([4]))}, "grad_sq_sum is read-only"),
    ],
)
def test_a_refused_sparse_step_changes_nothing(changes, cause, backend):
    tensors = inputs(indices=np.array([0, 1])) | changes
    with pytest.raises(ValueError, match=cause):
        caffe2.sparse_storm(**tensors, backend=backend)
    for name in caffe2.Outputs._fields:
        assert bits(tensors[name]) == bits(inputs()[name])


def test_an_unknown_backend_is_named():
    with pytest.raises(ValueError, match="not 'numpy'"):
        caffe2.storm(**inputs(), backend="numpy")
