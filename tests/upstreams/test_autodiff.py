import numpy as np
import pytest

from steplaw.upstreams.autodiff import SGD, MiniBatch, MissingBackwardWarning, Operation
from tests.upstreams.support import every_backend, f32


def operation(name, value, grad):
    """It has a gradient, but no backward pass has been counted."""
    made = Operation(name, [f32([value])])
    made.grads = [f32([grad])]
    return made


@every_backend
@pytest.mark.parametrize(("lr", "expected"), [(0.5, 2), (-0.5, 0), (np.inf, np.inf)])
def test_step_adds_to_every_operation_at_any_rate(lr, expected, backend):
    linear = operation("Linear", 1, 2)
    SGD(lr, backend=backend).step([linear, Operation("Relu", [])])
    assert linear.values[0].item() == expected


@every_backend
def test_step2_skips_what_had_no_backward_pass_unless_it_is_a_nop(backend):
    skipped, nop, trained = (operation(name, 1, 2) for name in ("Conv", "Nop", "Linear"))
    trained.backward([f32([4])])
    with pytest.warns(MissingBackwardWarning, match="Conv") as warned:
        SGD(0.5, backend=backend).step2([skipped, nop, trained])
    assert len(warned) == 1
    assert [each.values[0].item() for each in (skipped, nop, trained)] == [1, 2, 3]


@every_backend
@pytest.mark.filterwarnings("error")
def test_step2_applies_a_stale_gradient_again(backend):
    linear, optimizer = Operation("Linear", [f32([0])]), SGD(1, backend=backend)
    linear.backward([f32([1])])
    for _ in range(2):
        optimizer.step2([linear])
    assert linear.values[0].item() == 2


@every_backend
@pytest.mark.parametrize(
    ("grads", "cause"),
    [
        ([], "Late has 0 gradients for 1 weights"),
        ([f32([1, 1])], r"has shape \(2,\)"),
        ([np.ones(1)], "a gradient of Late must be a NumPy array of float32"),
    ],
)
def test_a_refused_step_changes_no_operation(grads, cause, backend):
    early, late = operation("Early", 1, 1), operation("Late", 1, 1)
    late.backward(grads)
    with pytest.raises(ValueError, match=cause):
        SGD(1, backend=backend).step([early, late])
    assert early.values[0].item() == 1


def test_the_sampler_keeps_rows_with_their_labels_and_draws_with_replacement():
    labels = np.arange(5)
    data, drawn = MiniBatch(200, seed=0).next(np.stack([labels, -labels], axis=1), labels)
    assert data.tolist() == [[label, -label] for label in drawn]
    assert len(drawn) == 200
    assert set(drawn) == set(labels)


def test_a_seed_fixes_the_stream_and_each_batch_is_new():
    def batches(seed):
        sampler, rows = MiniBatch(8, seed), np.arange(100)
        return [sampler.next(rows, rows)[1].tolist() for _ in range(2)]

    assert batches(1) == batches(1) != batches(2)
    assert batches(1)[0] != batches(1)[1]


@pytest.mark.parametrize(
    ("size", "rows", "labels", "cause"),
    [
        (2, 3, 4, "data has 3 rows, but labels has 4"),
        (2, 0, 0, "no rows"),
        (-1, 3, 3, "size must be a whole number"),
    ],
)
def test_the_sampler_refuses(size, rows, labels, cause):
    with pytest.raises(ValueError, match=cause):
        MiniBatch(size).next(np.zeros(rows), np.zeros(labels))
