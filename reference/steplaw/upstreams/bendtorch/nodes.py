"""What a tape holds."""

from dataclasses import dataclass
from enum import Enum, auto

from steplaw.numbers.arrays import Array
from steplaw.upstreams.common import float32_tensor


class Kind(Enum):
    LEAF = auto()
    CONSTANT = auto()  # a leaf that needs no gradient
    FROZEN = auto()  # wraps a node that has a constant operand; it freezes no parameter
    ADD = auto()
    SUB = auto()
    MUL = auto()
    SUM = auto()
    SUM_DIMS = auto()
    MATMUL = auto()
    MATMUL_NT = auto()
    BATCHED_MATMUL = auto()
    RELU = auto()
    MSE_LOSS = auto()
    CROSS_ENTROPY = auto()
    SLICE = auto()
    GATHERED = auto()


@dataclass(frozen=True)
class Node:
    kind: Kind
    operands: tuple[int, ...] = ()  # ids; for FROZEN, that of the constant
    inner: "Node | None" = None

    def __post_init__(self) -> None:
        if (self.kind is Kind.FROZEN) != (self.inner is not None):
            raise ValueError("a FROZEN node needs an inner node, and no other kind takes one")

    @property
    def unwrapped(self) -> "Node":
        return self if self.inner is None else self.inner.unwrapped

    @property
    def is_leaf(self) -> bool:
        return self.unwrapped.kind in (Kind.LEAF, Kind.CONSTANT)


@dataclass(frozen=True, eq=False)
class Entry:
    """Entries are replaced, never changed, so `saved` still holds what the forward pass read."""

    node: Node
    value: Array
    grad: Array | None = None  # the slot; None is empty
    saved: tuple[Array, ...] = ()

    def __post_init__(self) -> None:
        float32_tensor(self.value, "an entry's value")
        if self.grad is not None:
            float32_tensor(self.grad, "an entry's gradient")
