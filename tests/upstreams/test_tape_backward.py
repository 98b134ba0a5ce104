"""Recording and the backward pass. Cells are small integers, so nothing rounds."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from steplaw.upstreams.bendtorch import Entry, Kind, Node, Tape, step
from tests.upstreams.support import f32

FORMULAS = {
    Kind.ADD: lambda a, b: a + b,
    Kind.SUB: lambda a, b: a - b,
    Kind.MUL: lambda a, b: a * b,
    Kind.SUM: np.sum,
    Kind.RELU: np.frompyfunc(lambda a: sympy.Piecewise((a, a > 0), (0, True)), 1, 1),
    Kind.MATMUL: np.dot,
    Kind.MATMUL_NT: lambda a, b: np.dot(a, b.T),
    Kind.MSE_LOSS: lambda a, b: np.sum((a - b) ** 2) / a.size,
}
BROADCASTS = [[(2, 3), (2, 3)], [(2, 3), (3,)], [(2, 1), (1, 3)], [(), (2,)]]
CASES = [(kind, shapes) for kind in (Kind.ADD, Kind.SUB, Kind.MUL) for shapes in BROADCASTS]
CASES += [(Kind.SUM, [(2, 3)]), (Kind.RELU, [(2, 3)]), (Kind.MSE_LOSS, [(2, 2), (2, 2)])]
CASES += [(Kind.MATMUL, [(2, 3), (3, 2)]), (Kind.MATMUL_NT, [(2, 3), (1, 3)])]

few_seeds = settings(max_examples=max(3, settings().max_examples // 10))


class Twin:
    """Records the same graph on a tape and in SymPy."""

    def __init__(self, seed):
        self.tape, self.rng = Tape(), np.random.default_rng(seed)
        self.formulas, self.point, self.leaves = {}, {}, []

    def tensor(self, shape, constant=False):
        cells = self.rng.integers(-3, 4, shape)
        node = (self.tape.constant if constant else self.tape.leaf)(f32(cells))
        symbols = [sympy.Dummy() for _ in cells.flat]
        self.formulas[node] = np.array(symbols).reshape(shape)
        self.point |= dict(zip(symbols, map(sympy.Integer, cells.flat), strict=True))
        self.leaves += [node] * (not constant)
        return node

    def record(self, kind, *operands):
        node = self.tape.record(kind, *operands)
        self.formulas[node] = np.asarray(FORMULAS[kind](*map(self.formulas.get, operands)))
        return node

    def assert_gradients_of(self, root):
        formula = self.formulas[root].item()
        assert self.tape[root].value == float(formula.xreplace(self.point))
        self.tape.backward(root)
        for leaf in self.leaves:
            symbols, grad = self.formulas[leaf], self.tape[leaf].grad
            assert (grad.shape, grad.dtype) == (symbols.shape, np.float32)
            slopes = [float(formula.diff(x).xreplace(self.point)) for x in symbols.flat]
            assert grad.reshape(-1).tolist() == slopes


@pytest.mark.parametrize(("kind", "shapes"), CASES, ids=str)
@few_seeds
@given(st.integers(0, 2**32))
def test_each_operation_has_sympys_derivatives(kind, shapes, seed):
    twin = Twin(seed)
    result = twin.record(kind, *map(twin.tensor, shapes))
    weights = twin.tensor(twin.tape[result].value.shape, constant=True)
    twin.assert_gradients_of(twin.record(Kind.SUM, twin.record(Kind.MUL, result, weights)))


@few_seeds
@given(st.integers(0, 2**32))
def test_a_two_layer_network_that_uses_its_bias_twice(seed):
    twin = Twin(seed)
    inputs, targets = (twin.tensor((2, 2), constant=True) for _ in range(2))
    first, second, bias = twin.tensor((2, 2)), twin.tensor((2, 2)), twin.tensor((2,))
    hidden = twin.record(Kind.ADD, twin.record(Kind.MATMUL, inputs, first), bias)
    output = twin.record(Kind.MATMUL_NT, twin.record(Kind.RELU, hidden), second)
    output = twin.record(Kind.SUB, output, bias)
    twin.assert_gradients_of(twin.record(Kind.MSE_LOSS, output, targets))


def test_a_constant_operand_freezes_the_node_and_gets_no_gradient():
    tape = Tape()
    w, x = tape.leaf(f32(2)), tape.constant(f32(3))
    product = tape.record(Kind.MUL, w, x)
    tape.backward(product)
    assert tape[product].node == Node(Kind.FROZEN, (x,), Node(Kind.MUL, (w, x)))
    assert (tape[w].grad, tape[x].grad) == (3, None)


def test_a_step_changes_what_is_recorded_next_but_not_what_was_recorded():
    tape = Tape()
    w = tape.leaf(f32(3))
    square = tape.record(Kind.MUL, w, w)
    tape.backward(square)
    step(tape, 0.25, [w])
    tape.backward(square)
    assert tape[w].grad == 6 + 6
    assert tape[tape.record(Kind.MUL, w, w)].value == 1.5**2


@pytest.mark.parametrize("kind", [kind for kind in Kind if kind not in FORMULAS])
def test_other_kinds_cannot_be_recorded(kind):
    tape = Tape()
    with pytest.raises(ValueError, match=f"{kind.name} can be neither recorded"):
        tape.record(kind, tape.leaf(f32(1)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tape: tape.record(Kind.ADD, 0), "takes 2 operands, not 1"),
        (lambda tape: tape.record(Kind.ADD, 0, 9), "no node 9"),
        (lambda tape: tape.record(Kind.ADD, 0, 1), "cannot take the shapes"),
        (lambda tape: tape.record(Kind.MATMUL, 0, 0), "cannot take the shapes"),
        (lambda tape: tape.record(Kind.MSE_LOSS, 0, 2), "cannot take the shapes"),
        (lambda tape: tape.leaf(np.ones(2)), "float32, not float64"),
        (lambda tape: tape.backward(0), "starts from one cell"),
        (lambda tape: tape.backward(4), "SLICE can be neither recorded nor differentiated"),
        (lambda tape: tape.backward(5), "node 5 was not recorded"),
        (lambda tape: tape.truncate(7), "cannot keep 7 of 6"),
        (lambda tape: Node(Kind.FROZEN), "needs an inner node"),
    ],
)
def test_a_refusal_leaves_the_tape_unchanged(call, cause):
    tape = Tape()
    tape.leaf(f32([1, 2]))
    tape.leaf(f32([1, 2, 3]))
    tape.record(Kind.ADD, tape.append(Entry(Node(Kind.SLICE, (0,)), f32(1))), tape.leaf(f32(1)))
    tape.append(Entry(Node(Kind.SUM, (0,)), f32(3)))
    before = list(tape.entries)
    with pytest.raises(ValueError, match=cause):
        call(tape)
    assert tape.entries == before
