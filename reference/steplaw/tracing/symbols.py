"""Stand-ins for numbers and tensors. They hold a formula, and no number that could leak."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from steplaw.tracing.nodes import CONDITIONS, ONE, SIZE, ZERO, Node, const, leaf, make
from steplaw.tracing.paths import PATH, refusal, refuse

Operation: TypeAlias = Callable[..., Any]
OPERATIONS: dict[str, Operation] = {}  # by their names in PyTorch and NumPy (operations.py)
_OPERATORS = {
    **{name: name for name in ["add", "sub", "mul", "pow", "matmul"]},
    "truediv": "div",
    "mod": "remainder",
    "floordiv": "floor_divide",
    **{name: f"bitwise_{name}" for name in ["and", "or", "xor", "lshift", "rshift"]},
    "divmod": "divmod",
}


class Axis(NamedTuple):
    length: Node
    places: tuple[int, ...]  # the formula's axes that it stands for: none, one, or flattened ones


class Library(NamedTuple):
    tensor: type
    dtype: object
    device: object = "cpu"


NUMPY = Library(np.ndarray, np.dtype(np.float32))
NUMBER_CLASSES: dict[str, type] = {"int": int, "float": float}  # as the user's code sees them
UNIT = Axis(ONE, ())


@dataclass(eq=False)
class Storage:
    """Views share one."""

    node: Node
    at_birth: Node
    is_whole: bool = False  # its format holds only truth values or whole numbers


class Symbol:
    __array_priority__ = 1000

    @property
    def node(self) -> Node:
        raise NotImplementedError

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        return PATH.get().decide(make("ne", self.node, ZERO))

    def __float__(self) -> float:
        if self.node.op != "const":
            refuse("it hands a value to code that steplaw cannot follow", needs=self.node)
        return float(self.node.label)

    def __index__(self) -> int:
        return int(self.__float__())

    def __repr__(self) -> str:
        path = PATH.get()
        path.doubt = path.doubt or refusal("it turns a value into text")
        return "?"

    def __format__(self, form: str) -> str:
        return repr(self)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        refuse("it pickles a value")

    def __deepcopy__(self, memo: object = None) -> Any:
        return apply("clone", self)

    __copy__ = __deepcopy__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        refuse("it hands a value to compiled code", needs=self.node)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **more: Any) -> Any:
        more = {key: x[0] if key == "out" else x for key, x in more.items()}
        return apply(ufunc.__name__ if method == "__call__" else method, *inputs, **more)

    @classmethod
    def __torch_function__(cls, function: Any, _: object, args: Any = (), more: Any = None) -> Any:
        return apply(function.__name__, *args, **(more or {}))

    def __array_function__(self, function: Any, _: object, args: Any, more: Any) -> Any:
        return apply(function.__name__, *args, **more)


def _forward(name: str) -> Operation:
    return lambda *operands: apply(name, *operands)


def _reflected(name: str) -> Operation:
    return lambda x, y: apply(name, y, x)


for _operator, _name in _OPERATORS.items():
    setattr(Symbol, f"__{_operator}__", _forward(_name))
    setattr(Symbol, f"__r{_operator}__", _reflected(_name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "getitem", "setitem"):
    setattr(Symbol, f"__{_name}__", _forward(_name))
for _name in ("pos", "neg", "abs", "invert", "round", "trunc"):
    setattr(Symbol, f"__{_name}__", _forward(_name))


class Scalar(Symbol):
    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def node(self) -> Node:
        return self._node

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return NUMBER_CLASSES["int" if self._node.is_whole else "float"]

    def __hash__(self) -> int:
        refuse("it looks something up by a value", needs=self._node)

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(self.__class__, name):
            refuse(f"{name} of a number is not modelled", needs=self._node)
        raise AttributeError(name)


class Shape(tuple[Any, ...]):
    """Its length is the rank, on which the formula may then depend."""

    axes: tuple[Axis, ...]

    def __len__(self) -> int:
        PATH.get().has_read_the_rank = True
        return len(self.axes)

    def __getitem__(self, index: Any) -> Any:
        PATH.get().has_read_the_rank = True
        return super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        return self.axes == other.axes if isinstance(other, Shape) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.axes)

    def numel(self) -> Scalar:
        return Scalar(cells_of(self.axes))


class Tensor(Symbol):
    _SETTABLE = ("grad", "requires_grad", "storage_", "axes", "library", "class_")
    is_sparse = is_cuda = is_xpu = is_meta = is_mps = is_nested = retains_grad = False
    is_leaf = is_cpu = True
    grad_fn = None

    def __init__(self, held: Node | Storage, axes: Sequence[Axis], library: Library) -> None:
        self.storage_ = held if type(held) is Storage else Storage(held, held)  # type: ignore[arg-type]
        self.axes, self.library, self.class_ = tuple(axes), library, library.tensor
        self.grad: Tensor | None = None
        self.requires_grad = False

    @classmethod
    def of_rank(cls, node: Node, rank: int, library: Library) -> "Tensor":
        return cls(node, [Axis(leaf("side", n), (n,)) for n in range(-rank, 0)], library)

    @property
    def node(self) -> Node:
        return self.storage_.node

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.class_

    @property
    def shape(self) -> Shape:
        shape = Shape(1 if x.length is ONE else Scalar(x.length) for x in self.axes)
        shape.axes = self.axes
        return shape

    def view_with(self, axes: Sequence[Axis]) -> "Tensor":
        return Tensor(self.storage_, axes, self.library)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            self.storage_, self.axes = value.storage_, value.axes
        elif name in self._SETTABLE:
            super().__setattr__(name, value)
        else:
            refuse(f"it keeps {name} on a tensor")

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self.library.tensor, name) or name.startswith("__"):
            raise AttributeError(name)
        if name in ("dtype", "device"):
            return getattr(self.library, name)
        if callable(getattr(self.library.tensor, name)):
            return lambda *args, **more: apply(name, self, *args, **more)
        return apply("numel" if name == "size" else name, self)

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator["Tensor"]:
        if not self.axes or self.axes[0].places:
            refuse("it loops over the cells or the rows of a tensor")
        return iter([self.view_with(self.axes[1:])])


for _operator, _name in _OPERATORS.items():
    setattr(Tensor, f"__i{_operator}__", _forward(f"{_name}_"))


def is_symbol(value: object) -> bool:
    return issubclass(type(value), Symbol)


def is_tensor(value: object) -> bool:
    return type(value) is Tensor


def has_symbols(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value.values()]
    return is_symbol(value) or (isinstance(value, list | tuple) and any(map(has_symbols, value)))


def node_of(value: Any) -> Node:
    if is_symbol(value):
        found: Node = value.node
        return found
    if isinstance(value, Real | np.bool_) or getattr(value, "shape", None) == ():
        return const(float(value))
    refuse(f"it computes with a {type(value).__name__} that steplaw has not seen being made")


def cells_of(axes: Sequence[Axis]) -> Node:
    sides = [leaf("side", n) for n in range(-PATH.get().rank, 0)]
    if sides and [each.length for each in axes] == sides:
        return SIZE
    result = ONE
    for axis in axes:
        result = make("mul", result, axis.length)
    return result


def axis_of(length: Node) -> Axis:
    """Of one side of the parameter, or of several that are flattened."""
    sides = [n for n in range(-PATH.get().rank, 0) if {leaf("side", n), SIZE} & length.inputs]
    axes = [Axis(leaf("side", n), (n,)) for n in sides]
    if len(axes) == 1 and length in (axes[0].length, SIZE):
        return axes[0]
    if length is not cells_of(axes):
        refuse("it makes a tensor whose sides are not the parameter's")
    return Axis(length, tuple(sides))


def apply(name: str, *args: Any, **more: Any) -> Any:
    """Any operation of PyTorch or NumPy: in place, on lists, or into `out`."""
    if name.startswith("_foreach_"):
        return _on_each(name.removeprefix("_foreach_"), args, more)
    is_in_place = name.endswith("_") and name[:-1] in OPERATIONS
    if not is_in_place and name not in OPERATIONS:
        is_random = any(word in name for word in ("rand", "bernoulli", "normal_", "uniform"))
        why = "it draws random numbers" if is_random else f"the operation {name} is not modelled"
        refuse(why, needs=node_of(args[0]) if args and type(args[0]) is Scalar else None)
    target = args[0] if is_in_place else more.pop("out", None)
    try:
        result = OPERATIONS[name.removesuffix("_") if is_in_place else name](*args, **more)
    except (TypeError, AttributeError, IndexError):
        refuse(f"{name} is not modelled with these arguments")
    return result if target is None else store(target, result)


def _on_each(name: str, args: Sequence[Any], more: dict[str, Any]) -> list[Any]:
    length = len(next(each for each in args if isinstance(each, list | tuple)))
    lists = [each if isinstance(each, list | tuple) else [each] * length for each in args]
    return [apply(name, *operands, **more) for operands in zip(*lists, strict=True)]


def store(target: Any, value: object) -> Any:
    if not is_tensor(target):
        refuse("it writes a result into a tensor that steplaw has not seen being made")
    axes, (_, target.storage_.node) = aligned(target, value)
    if target.storage_.is_whole:
        require_whole(target.node)
    if len(axes) == len(target.axes):
        target.axes = axes
    return target


def require_whole(x: Node) -> None:
    if not (x.is_whole or x.op in CONDITIONS):
        refuse("it converts to whole numbers, which a formula over the reals does not show")


def aligned(*operands: Any) -> tuple[tuple[Axis, ...], list[Node]]:
    """The axes of the result, and the operands' formulas along them."""
    axes: tuple[Axis, ...] = ()
    nodes = []
    for each in operands:
        own, node = (each.axes if is_tensor(each) else ()), node_of(each)
        if not _fit(axes, own) and all(x.places in ((), (-1,), (-2,)) for x in own):
            own = tuple(x._replace(places=tuple(-3 - n for n in x.places)) for x in own)
            node = make("transposed", node)
        if not _fit(axes, own):
            refuse("it combines tensors along axes that steplaw cannot line up")
        left, right = _padded(axes, own)
        axes = tuple(x if x.places else y for x, y in zip(left, right, strict=True))
        nodes.append(node)
    return axes, nodes


def _padded(*both: tuple[Axis, ...]) -> list[tuple[Axis, ...]]:
    return [(UNIT,) * (max(map(len, both)) - len(each)) + each for each in both]


def _fit(left: tuple[Axis, ...], right: tuple[Axis, ...]) -> bool:
    pairs = [(x.places, y.places) for x, y in zip(*_padded(left, right), strict=True)]
    places = [n for x, y in pairs for n in x or y]
    return all(x == y or not (x and y) for x, y in pairs) and len(set(places)) == len(places)


def cellwise(formula: Callable[..., Node], *operands: Any) -> Any:
    axes, nodes = aligned(*operands)
    node, tensor = formula(*nodes), next(filter(is_tensor, operands), None)
    if any(each.data - node.data for each in nodes):
        PATH.get().drops_non_finite = True
    if tensor is None:
        return Scalar(node)
    is_as_given = any(is_tensor(x) and x.node is node and not x.storage_.is_whole for x in operands)
    storage = Storage(node, node, is_whole=node.op in CONDITIONS and not is_as_given)
    return Tensor(storage, axes, tensor.library)
