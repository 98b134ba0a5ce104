"""Groups, matching by name and error codes. The arithmetic is tested on the recording."""

import numpy as np
import pytest

from steplaw.upstreams.executorch import SGD, Options, Status
from tests.upstreams.support import every_backend, f32, read_only

pytestmark = every_backend


def test_a_groups_options_replace_all_the_defaults(backend):
    a, b, c = f32([1]), f32([1]), f32([1])
    optimizer = SGD([("a", a)], Options(0.5, weight_decay=1), backend=backend)
    optimizer.add_group([("b", b)], Options(0.25))
    optimizer.add_group([("c", c)])
    assert optimizer.step(["c", "b", "a"], [f32([3]), f32([2]), f32([1])]) is Status.OK
    assert [a.item(), b.item(), c.item()] == [0, 0.5, -1]


def test_the_first_gradient_of_a_name_wins_and_unmatched_names_are_skipped(backend):
    w, unused = f32([0]), f32([0])
    optimizer = SGD([("w", w), ("unused", unused)], Options(1), backend=backend)
    assert optimizer.step(["other", "w", "w"], [f32([1, 1]), f32([2]), f32([4])]) is Status.OK
    assert [w.item(), unused.item()] == [-2, 0]


def test_a_later_namesake_sees_the_overwritten_gradient(backend):
    first, second, grad = f32([2]), f32([4]), f32([1])
    optimizer = SGD([("w", first), ("w", second)], Options(1, weight_decay=0.5), backend=backend)
    optimizer.step(["w"], [grad])
    assert [first.item(), second.item(), grad.item()] == [0, 0, 4]


def test_a_tensor_has_one_buffer_under_all_its_names(backend):
    w = f32([0])
    optimizer = SGD([("a", w)], Options(1, momentum=0.5), backend=backend)
    optimizer.add_group([("b", w)], Options(2, momentum=0.25))
    optimizer.step(["a", "b"], [f32([1]), f32([1])])
    assert w.item() == -1 - 2 * 1.25


@pytest.mark.parametrize(
    ("options", "left"),
    [
        (Options(1, momentum=0.5), 1),
        (Options(1, nesterov=True), 1),
        (Options(1, weight_decay=0.5), 2),
        (Options(1, momentum=0.5, nesterov=True), 1.5),
        (Options(1, momentum=0.5, weight_decay=0.5), 2),
    ],
)
def test_what_is_left_in_the_gradient(options, left, backend):
    grad = f32([1])
    SGD([("w", f32([2]))], options, backend=backend).step(["w"], [grad])
    assert grad.item() == left


def test_unequal_lengths_are_invalid_state(backend):
    w = f32([0])
    status = SGD([("w", w)], Options(1), backend=backend).step(["w", "x"], [f32([1])])
    assert (status, int(status), w.item()) == (Status.INVALID_STATE, 2, 0)


def test_a_shape_error_comes_after_earlier_parameters_were_updated(backend):
    params = [("a", f32([0])), ("b", f32([0, 0])), ("c", f32([0]))]
    optimizer = SGD(params, Options(1), backend=backend)
    status = optimizer.step(["c", "b", "a"], [f32([1]), f32([1, 1, 1]), f32([1])])
    assert (status, int(status)) == (Status.INVALID_ARGUMENT, 18)
    assert [p.tolist() for _, p in params] == [[-1], [0, 0], [0]]


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 1)])
def test_a_gradient_broadcasts_and_is_overwritten_in_its_own_shape(shape, backend):
    w, grad = np.zeros((2, 3), np.float32), np.ones(shape, np.float32)
    optimizer = SGD([("w", w)], Options(1, momentum=0.5, nesterov=True), backend=backend)
    assert optimizer.step(["w"], [grad]) is Status.OK
    assert (w == -1.5).all()
    assert (grad == 1.5).all()


@pytest.mark.parametrize(
    ("options", "shapes", "status"),
    [
        (Options(1), [(2, 3)], Status.INVALID_ARGUMENT),
        (Options(1, weight_decay=1), [(1,)], Status.INVALID_ARGUMENT),
        (Options(1, momentum=0.5), [(1,), (3,)], Status.INVALID_ARGUMENT),
        (Options(1, momentum=0.5), [(3,), (1,)], Status.OK),
        (Options(1, momentum=0.5, nesterov=True), [(3,), (1,)], Status.INVALID_ARGUMENT),
    ],
)
def test_no_kernel_may_grow_the_tensor_it_writes(options, shapes, status, backend):
    optimizer = SGD([("w", f32([0, 0, 0]))], options, backend=backend)
    statuses = [optimizer.step(["w"], [np.ones(shape, np.float32)]) for shape in shapes]
    assert statuses == [Status.OK] * (len(shapes) - 1) + [status]


@pytest.mark.parametrize(
    ("gradient_of", "cause"),
    [
        (lambda b: np.ones(1), "gradient 'b' must be a NumPy array of float32"),
        (lambda b: read_only(f32([1])), "gradient 'b' is read-only"),
        (lambda b: b[:], "gradient 'b' shares memory with its parameter"),
    ],
)
def test_a_gradient_that_cannot_be_used_is_refused_before_any_update(gradient_of, cause, backend):
    a, b, grad = f32([1]), f32([1]), f32([1])
    optimizer = SGD([("a", a), ("b", b)], Options(1, weight_decay=1), backend=backend)
    with pytest.raises(ValueError, match=cause):
        optimizer.step(["a", "b"], [grad, gradient_of(b)])
    assert [a.item(), b.item(), grad.item()] == [1, 1, 1]


def test_a_refused_group_adds_no_parameter(backend):
    a = f32([0])
    optimizer = SGD([], Options(1), backend=backend)
    with pytest.raises(ValueError, match="parameter 'b' must be"):
        optimizer.add_group([("a", a), ("b", [0.0])])
    with pytest.raises(ValueError, match="lr must be a number"):
        optimizer.add_group([("a", a)], Options("fast"))
    optimizer.step(["a"], [f32([1])])
    assert a.item() == 0
