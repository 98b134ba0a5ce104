import numpy as np
import pytest

from tests.upstreams.support import run_example


@pytest.mark.slow
def test_the_network_on_the_tape_fits_what_no_linear_model_can():
    example = run_example("tape_network.py")
    inputs = np.column_stack([example["inputs"], np.ones(len(example["inputs"]))])
    _, (linear_error,), _, _ = np.linalg.lstsq(inputs, example["targets"])
    assert example["after"] < linear_error / len(inputs) / 100


def test_published_storm_estimates_the_gradient_better_than_caffe2s_moving_average():
    published, caffe2 = np.transpose(list(run_example("storm_vs_caffe2.py")["table"].values()))
    assert (published < caffe2).all()
    assert published.min() < caffe2.min() / 2  # each at its own best momentum weight
