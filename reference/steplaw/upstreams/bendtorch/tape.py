"""Recording, and the backward pass. Both are NumPy's float32; only the step is BendTorch's bits."""

from dataclasses import replace

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.upstreams.bendtorch.nodes import Entry, Kind, Node
from steplaw.upstreams.bendtorch.operations import OPERATIONS, Operation, summed_to
from steplaw.upstreams.common import float32_tensor


class Tape:
    """Entries, oldest first. An entry's id is the number of older ones."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def __contains__(self, node_id: object) -> bool:
        return isinstance(node_id, int | np.integer) and 0 <= int(node_id) < len(self.entries)

    def __getitem__(self, node_id: int) -> Entry:
        if node_id not in self:
            raise ValueError(f"the tape has no node {node_id!r}")
        return self.entries[node_id]

    def append(self, entry: Entry) -> int:
        """Adds an entry of any kind, as it is."""
        self.entries.append(entry)
        return len(self.entries) - 1

    def leaf(self, value: Array) -> int:
        return self.append(Entry(Node(Kind.LEAF), float32_tensor(value, "a leaf").copy()))

    def constant(self, value: Array) -> int:
        return self.append(Entry(Node(Kind.CONSTANT), float32_tensor(value, "a constant").copy()))

    def record(self, kind: Kind, *operands: int) -> int:
        """Computes an operation on the present values of its operands.

        It takes ADD, SUB, MUL, SUM, MATMUL, MATMUL_NT, RELU and MSE_LOSS, and wraps the node in
        FROZEN if an operand is a constant. The other operations get on a tape only by `append`,
        and cannot be differentiated.
        """
        operation = _operation(kind)
        if len(operands) != operation.arity:
            raise ValueError(f"{kind.name} takes {operation.arity} operands, not {len(operands)}")
        values = tuple(self[operand].value for operand in operands)
        shapes = [value.shape for value in values]
        if not operation.accepts(*shapes):
            raise ValueError(f"{kind.name} cannot take the shapes {shapes}")
        node = Node(kind, operands)
        for operand in operands:
            if self[operand].node.kind is Kind.CONSTANT:
                node = Node(Kind.FROZEN, (operand,), node)
        with np.errstate(all="ignore"):
            return self.append(Entry(node, np.asarray(operation.forward(*values)), saved=values))

    @np.errstate(all="ignore")
    def backward(self, root: int) -> None:
        """Adds the gradient of a one-cell node into the slot of each leaf that it depends on."""
        if self[root].value.size != 1:
            raise ValueError(f"backward starts from one cell, not from {self[root].value.shape}")
        adjoints = {root: np.ones_like(self[root].value)}
        changed = {}
        for node_id in range(root, -1, -1):
            if node_id not in adjoints:
                continue
            entry, adjoint = self[node_id], adjoints.pop(node_id)
            if entry.node.unwrapped.kind is Kind.LEAF:
                changed[node_id] = replace(entry, grad=_accumulated(entry.grad, adjoint))
            elif not entry.node.is_leaf:
                for operand, part in _operand_adjoints(node_id, entry, adjoint):
                    adjoints[operand] = _accumulated(adjoints.get(operand), part)
        for node_id, entry in changed.items():
            self.entries[node_id] = entry

    def zero_grad(self) -> None:
        """Empties every slot."""
        self.entries[:] = [replace(entry, grad=None) for entry in self.entries]

    def truncate(self, count: int) -> None:
        """Keeps the oldest `count` entries, so that a training loop does not grow the tape."""
        if count not in range(len(self.entries) + 1):
            raise ValueError(f"cannot keep {count!r} of {len(self.entries)} entries")
        del self.entries[count:]


def _operation(kind: Kind) -> Operation:
    if kind not in OPERATIONS:
        known = ", ".join(each.name for each in OPERATIONS)
        raise ValueError(f"{kind} can be neither recorded nor differentiated; these can: {known}")
    return OPERATIONS[kind]


def _operand_adjoints(node_id: int, entry: Entry, adjoint: Array) -> list[tuple[int, Array]]:
    node = entry.node.unwrapped
    operation = _operation(node.kind)
    if len(entry.saved) != operation.arity:
        raise ValueError(f"node {node_id} was not recorded, so its operands' values are unknown")
    parts = zip(node.operands, entry.saved, operation.adjoints(adjoint, *entry.saved), strict=True)
    return [(operand, summed_to(value.shape, part)) for operand, value, part in parts]


def _accumulated(total: Array | None, part: Array) -> Array:
    return part if total is None else np.asarray(total + part)
