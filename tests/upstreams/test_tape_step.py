"""BendTorch's step: single cases, then a state machine against a model of its own."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from steplaw.upstreams.bendtorch import Entry, Kind, Node, Status, Tape, step
from tests.fast.runs import bits
from tests.upstreams.support import every_backend, f32

LEAVES = (Kind.LEAF, Kind.CONSTANT)
UNWRAPPED = [kind for kind in Kind if kind is not Kind.FROZEN]


def wrapped(kind, depth):
    return Node(Kind.FROZEN, (0,), wrapped(kind, depth - 1)) if depth else Node(kind)


def tape_of(*entries):
    """Each entry is a kind, a value and a gradient."""
    tape = Tape()
    for kind, value, grad in entries:
        tape.append(Entry(Node(kind), f32(value), None if grad is None else f32(grad)))
    return tape


def values(tape):
    return [entry.value.tolist() for entry in tape.entries]


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("kind", UNWRAPPED)
def test_of_all_kinds_only_leaves_and_constants_are_stepped_however_wrapped(kind, depth):
    tape = Tape()
    status = step(tape, 0.5, [tape.append(Entry(wrapped(kind, depth), f32(1), f32(1)))])
    assert (status, values(tape)) == ((0, [0.5]) if kind in LEAVES else (109, [1]))


@pytest.mark.parametrize(
    ("params", "code"),
    [([0, 1, 2], 109), ([0, 2, 1], 103), ([0, -1], 103), ([0], 110), ([], 110)],
)
def test_ids_are_checked_in_list_order_and_then_the_rate(params, code):
    tape = tape_of((Kind.LEAF, 1, 1), (Kind.RELU, 1, 1))
    assert step(tape, -1, params) == code
    assert values(tape) == [1, 1]


@every_backend
@pytest.mark.parametrize(
    ("word", "refused"),
    [
        (0x80000000, False),
        (0x80000001, True),
        (0xFF800000, True),
        (0xFFC00000, False),
        (0x7FC00000, False),
        (0x7F800000, False),
    ],
)
def test_below_zero_is_a_range_of_float32_words(word, refused, backend):
    lr = np.uint32(word).view(np.float32)
    status = step(tape_of((Kind.LEAF, 1, 1)), lr, [0], backend=backend)
    assert status is (Status.INVALID_LEARNING_RATE if refused else Status.OK)


@every_backend
def test_a_tensor_error_stops_the_walk_where_it_is(backend):
    tape = tape_of((Kind.LEAF, [1, 2], 1), (Kind.LEAF, [1, 2], [1, 1, 1]), (Kind.LEAF, 1, 1))
    assert step(tape, 1, [0, 1, 2], backend=backend) == 6
    assert values(tape) == [[0, 1], [1, 2], 1]


@every_backend
def test_an_id_listed_twice_is_stepped_twice_and_an_empty_slot_never(backend):
    tape = tape_of((Kind.LEAF, 0, 1), (Kind.LEAF, 0, None))
    assert step(tape, 1, [0, 1, 0], backend=backend) is Status.OK
    assert values(tape) == [-2, 0]
    assert (tape[0].grad, tape[1].grad) == (1, None)


def test_a_rate_that_is_no_number_is_refused():
    with pytest.raises(ValueError, match="lr must be a number"):
        step(Tape(), "0.1", [])


CELLS = st.sampled_from([1.0, -3.0, 0.1, 10.0, 0.0, -0.0, 1e-45, 3e38, np.inf, np.nan])
TENSORS = st.builds(
    lambda cells, shape: np.resize(f32(cells), shape),
    st.lists(CELLS, min_size=1, max_size=3),
    st.sampled_from([(2,), (3,), (), (1,), (2, 3)]),
)
RATES = st.sampled_from([0.1, 0.5, 3.0, 0.0, -0.0, -1e-50, -1e-45, -0.5, np.inf, np.nan])
POSITIONS = st.integers(0, 11)


class TapeMachine(RuleBasedStateMachine):
    """The model is a list of [is a leaf, value, slot], stepped in plain NumPy."""

    def __init__(self):
        super().__init__()
        self.tape, self.model = Tape(), []

    @initialize(entries=st.lists(st.tuples(TENSORS, TENSORS), min_size=2, max_size=3))
    def start_with_held_leaves(self, entries):
        for value, grad in entries:
            self.append(Kind.LEAF, 0, value, grad)

    @rule(
        kind=st.sampled_from(UNWRAPPED) | st.sampled_from(LEAVES),
        depth=st.integers(0, 2),
        value=TENSORS,
        grad=st.none() | TENSORS,
    )
    def append(self, kind, depth, value, grad):
        assert self.tape.append(Entry(wrapped(kind, depth), value.copy(), grad)) == len(self.model)
        self.model.append([kind in LEAVES, value, grad])

    @rule(position=POSITIONS, grad=TENSORS)
    def fill_a_slot(self, position, grad):
        node_id = position % len(self.model)
        self.tape.entries[node_id] = replace(self.tape[node_id], grad=grad.copy())
        self.model[node_id][2] = grad

    @rule(value=TENSORS, factor=CELLS, passes=st.integers(1, 2))
    def record_and_differentiate(self, value, factor, passes):
        """The gradient of sum(leaf * factor) is the factor, once for each pass."""
        leaf, constant = self.tape.leaf(value), self.tape.constant(f32(factor))
        total = self.tape.record(Kind.SUM, self.tape.record(Kind.MUL, leaf, constant))
        for _ in range(passes):
            self.tape.backward(total)
        with np.errstate(all="ignore"):
            product, slot = value * f32(factor), np.full_like(value, f32(factor) * f32(passes))
            np.testing.assert_array_equal(self.tape[leaf].grad, slot)  # a zero of either sign
            self.model += [[True, value, self.tape[leaf].grad.copy()], [True, f32(factor), None]]
            self.model += [[False, product, None], [False, product.sum(), None]]

    @rule()
    def zero_grad(self):
        self.tape.zero_grad()
        self.model = [[is_leaf, value, None] for is_leaf, value, _ in self.model]

    @rule(lr=RATES, params=st.lists(POSITIONS, max_size=4))
    def step_any_ids(self, lr, params):
        assert step(self.tape, lr, params) == self.modelled_step(f32(lr), params)

    @rule(lr=RATES, positions=st.lists(POSITIONS, min_size=1, max_size=4), fast=st.booleans())
    def step_leaves(self, lr, positions, fast):
        leaves = [node_id for node_id, (is_leaf, _, _) in enumerate(self.model) if is_leaf]
        params = [leaves[position % len(leaves)] for position in positions]
        status = step(self.tape, lr, params, backend="fast" if fast else "optim")
        assert status == self.modelled_step(f32(lr), params)

    @np.errstate(all="ignore")
    def modelled_step(self, lr, params):
        for node_id in params:
            if node_id >= len(self.model) or not self.model[node_id][0]:
                return 103 if node_id >= len(self.model) else 109
        if 0x80000000 < lr.view(np.uint32) <= 0xFF800000:
            return 110
        for entry in (self.model[node_id] for node_id in params):
            if entry[2] is not None:
                try:
                    entry[1] = entry[1] - lr * entry[2]
                except ValueError:
                    return 6
        return 0

    @invariant()
    def the_tape_is_the_model(self):
        def shown(*tensors):
            return [None if t is None else (t.dtype, t.shape, bits(t)) for t in tensors]

        found = [shown(entry.value, entry.grad) for entry in self.tape.entries]
        assert found == [shown(value, grad) for _, value, grad in self.model]


TestTapeMachine = TapeMachine.TestCase
TestTapeMachine.settings = settings(stateful_step_count=15)
