"""What the operations that make, view, copy and reduce tensors do to symbols."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial, partialmethod
from typing import Any, NoReturn

import numpy as np

from steplaw.tracing.nodes import CONDITIONS, ONE, SIZE, UNSET, ZERO, Node, const, make
from steplaw.tracing.operations import extreme, named, where
from steplaw.tracing.paths import PATH, refuse
from steplaw.tracing.symbols import (
    UNIT,
    Axis,
    Library,
    Scalar,
    Shape,
    Storage,
    Tensor,
    apply,
    axis_of,
    cells_of,
    cellwise,
    is_tensor,
    node_of,
    require_whole,
    store,
)

_FILLERS: dict[str, list[object]] = {
    "zeros": [0],
    "ones": [1],
    "empty": [Scalar(UNSET)],
    "full": [],
}
_CONVERTERS = ("tensor", "as_tensor", "scalar_tensor", "array", "asarray", "float32", "float64")
MAKERS = (*_FILLERS, *_CONVERTERS)


def _rank(x: Tensor) -> int:
    return len(x.shape)


def _is_numpy(x: Tensor) -> bool:
    return x.library.tensor is np.ndarray


def _listed(arguments: Sequence[Any]) -> Any:
    """Sizes may come one by one, or as one tuple."""
    is_one = len(arguments) == 1 and isinstance(arguments[0], tuple | list)
    return arguments[0] if is_one else arguments


def _dtypes(*given: object, **more: object) -> Iterator[str]:
    for each in (*given, more.get("dtype")):
        if type(each) is str:
            with suppress(TypeError):
                each = np.dtype(each)
        if not is_tensor(each):
            yield str(each)


def _in_format(x: Node, *given: Any, **more: object) -> Storage:
    """A format may be given by a tensor that has it."""
    is_whole = any(each.storage_.is_whole for each in filter(is_tensor, given))
    for dtype in _dtypes(*given, **more):
        if re.search("float(16|8|4)", dtype):
            refuse(f"it converts to {dtype}, which a formula over the reals does not show")
        is_whole |= "int" in dtype or "bool" in dtype
    if is_whole:
        require_whole(x)
    return Storage(x, x, is_whole)


def _converted(x: Any, *given: object, copy: object = False, **more: object) -> Any:
    """It is the same tensor if the format is the same."""
    storage = _in_format(node_of(x), *given, **more)
    is_wider = any("float64" in each for each in _dtypes(*given, **more))
    if is_tensor(x) and (copy or is_wider or storage.is_whole != x.storage_.is_whole):
        return Tensor(storage, x.axes, x.library)
    return x


def _copy(x: Any, *source: Any, **more: object) -> Any:
    """With a source, this is PyTorch's `copy_`."""
    if source and not isinstance(source[0], str):
        return source[0]
    _in_format(node_of(x), **more)
    return cellwise(lambda node: node, x)


def _like(x: Tensor, fill_value: object, *given: object, **more: object) -> Tensor:
    return Tensor(_in_format(node_of(fill_value), *given, **more), x.axes, x.library)


def made(library: Library, name: str, *args: Any, **more: Any) -> Any:
    """By one of `MAKERS`."""
    if name in _FILLERS:
        return _filled(library, name, args, more)
    value, *rest = args
    if is_tensor(value):
        return _converted(value, *rest, **{"copy": not name.startswith("as"), **more})
    is_listed = isinstance(value, list | tuple) and len(value) == 1
    like = Tensor(ZERO, [UNIT] * is_listed, library)
    return _like(like, value[0] if is_listed else value, *rest, **more)


def _filled(library: Library, name: str, args: Sequence[Any], more: dict[str, Any]) -> Tensor:
    takes_one_size = name == "full" or library.tensor is np.ndarray
    sizes, rest = (args[:1], args[1:]) if takes_one_size else (args, ())
    like = Tensor(ZERO, _axes_for(more.get("size", more.get("shape", _listed(sizes)))), library)
    return _like(like, *_FILLERS[name], *rest, **more)


def _filled_like(name: str, x: Tensor, *given: object, **more: object) -> Tensor:
    return _like(x, *_FILLERS[name], *given, **more)


def _axes_for(sizes: Any) -> list[Axis]:
    if isinstance(sizes, Shape):
        return list(sizes.axes)
    return [axis_of(node_of(each)) for each in _listed([sizes])]


def _reshaped(x: Tensor, *sizes: Any) -> Tensor:
    wanted = _listed(sizes)
    places = [n for axis in x.axes for n in axis.places]
    if isinstance(wanted, Shape) and places == [n for axis in wanted.axes for n in axis.places]:
        return x.view_with(wanted.axes)
    lengths, rest = [node_of(each) for each in wanted], [axis for axis in x.axes if axis.places]
    free = next((n for n, each in enumerate(lengths) if each in (const(-1), SIZE)), len(lengths))
    ends: list[list[Axis]] = [[], []]
    for end, listed in enumerate([lengths[:free], lengths[:free:-1]]):
        for length in listed:
            if length is not ONE and not (rest and rest[-end].length is length):
                refuse("it cuts a tensor up in a way that steplaw does not model")
            ends[end].append(UNIT if length is ONE else rest.pop(-end))
    if rest and free == len(lengths):
        refuse("it cuts a tensor up in a way that steplaw does not model")
    flat = Axis(cells_of(rest), tuple(n for axis in rest for n in axis.places))
    middle = rest if len(rest) == 1 else [flat]
    return x.view_with([*ends[0], *middle[: len(lengths) - free], *ends[1][::-1]])


def _flattened(x: Tensor, start_dim: int = 0) -> Tensor:
    return _reshaped(x, *(x.shape[:start_dim] if start_dim else ()), -1)


def _unsqueezed(x: Tensor, dim: int | None = None, axis: int = 0) -> Tensor:
    at = (axis if dim is None else dim) % (_rank(x) + 1)
    return x.view_with([*x.axes[:at], UNIT, *x.axes[at:]])


def _squeezed(x: Tensor, dim: int | None = None) -> Tensor:
    may_go = range(len(x.axes)) if dim is None else [dim % _rank(x)]
    return x.view_with([a for n, a in enumerate(x.axes) if a.places or n not in may_go])


def permuted(x: Tensor, *order: Any) -> Tensor:
    return x.view_with([x.axes[n] for n in _listed(order) or reversed(range(_rank(x)))])


def _swapped(x: Tensor, *both: int) -> Tensor:
    if len(both) != 2:
        return permuted(x, *both)
    order = list(range(_rank(x)))
    order[both[0]], order[both[1]] = order[both[1]], order[both[0]]
    return permuted(x, order)


def _indexed(x: Tensor, index: object) -> Tensor:
    if x.axes and not x.axes[0].places and type(index) in (int, slice):
        return x.view_with(x.axes[1:] if type(index) is int else x.axes)
    parts = list(index) if isinstance(index, tuple) else [index]
    if not all(each is None or each is ... or _is_all(each) for each in parts):
        refuse("it picks cells by an index or a mask")
    if not any(each is ... for each in parts):
        parts.append(...)
    rest, axes, named_axes = list(x.axes), [], sum(map(_is_all, parts))
    for each in parts:
        taken = len(x.axes) - named_axes if each is ... else _is_all(each)
        axes += [UNIT] if each is None else [rest.pop(0) for _ in range(taken)]
    return x.view_with(axes)


def _is_all(index: object) -> bool:
    return type(index) is slice and index == slice(None)


def _assign(x: Tensor, index: Any, value: object) -> None:
    if is_tensor(index) and index.node.op in CONDITIONS and not getattr(value, "axes", ()):
        store(x, where(index, value, x))
    else:
        store(_indexed(x, index), value)


def summed(
    x: Tensor, dim: Any = None, keepdim: bool = False, *, is_mean: bool = False, **more: Any
) -> Tensor:
    dim, keepdim = more.pop("axis", dim), more.pop("keepdims", keepdim)
    _in_format(ZERO, dtype=more.pop("dtype", None))
    if more:
        raise TypeError
    dims = range(len(x.axes)) if dim is None else [n % max(_rank(x), 1) for n in _listed([dim])]
    gone = [axis for n, axis in enumerate(x.axes) if n in dims]
    places = tuple(sorted(n for axis in gone for n in axis.places))
    left = [UNIT if n in dims else a for n, a in enumerate(x.axes) if keepdim or n not in dims]
    cells = size_of(gone, is_all=not any(axis.places for axis in left))
    if x.node.reads_only("option", "given", "count", "side", "size") or not places:
        return Tensor(x.node if is_mean else make("mul", cells, x.node), left, x.library)
    has_rest = any(axis.places for axis in left)
    node = make("sum", x.node, label=places) if has_rest else make("total", x.node)
    return Tensor(make("div", node, cells) if is_mean else node, left, x.library)


def size_of(axes: Sequence[Axis], is_all: bool = True) -> Node:
    cells = cells_of(axes)
    if any(each.op == "side" for each in cells.inputs) or not is_all:
        PATH.get().has_read_the_rank = True
    return cells


def _norm(x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, **more: Any) -> Tensor:
    p = more.pop("ord", p)
    order = const(2) if p is None or (type(p) is str and p == "fro") else node_of(p)
    if order.op != "const" or order.label in (0, math.inf, -math.inf):
        refuse("of norms, only those of a fixed, finite order are modelled", needs=order)
    cells = x if order.label % 2 == 0 else apply("abs", x)
    total = summed(apply("pow", cells, order.label), dim, keepdim, **more)
    result: Tensor = apply("pow", total, 1 / order.label)
    return result


def _linalg_norm(x: Tensor, ord: Any = None, dim: Any = None, *rest: Any, **more: Any) -> Tensor:
    """Over two axes, an order means a norm of the matrix, and not one of its cells."""
    dim = more.pop("axis", dim)
    has_order = not (ord is None or (type(ord) is str and ord == "fro"))
    if has_order and (_rank(x) if dim is None else len(_listed([dim]))) == 2:
        refuse("of the norms of a matrix, only Frobenius's is modelled")
    return _norm(x, ord, dim, *rest, **more)


def _normalized(x: Tensor, p: Any = 2, dim: Any = 1, eps: Any = 1e-12) -> Any:
    return apply("div", x, extreme("max", _norm(x, p, dim, True), eps))


def _cosine(x: Tensor, y: Tensor, dim: int = 1, eps: Any = 1e-8) -> Tensor:
    return summed(_normalized(x, 2, dim, eps) * _normalized(y, 2, dim, eps), dim)


def _variance(x: Tensor, dim: Any = None, unbiased: bool | None = None, **more: Any) -> Any:
    is_unbiased = not _is_numpy(x) if unbiased is None else unbiased
    lost = more.pop("correction", more.pop("ddof", is_unbiased))
    dim = more.pop("axis", dim)
    squares = apply("square", apply("sub", x, summed(x, dim, True, is_mean=True)))
    cells = summed(_like(x, 1), dim, **more)
    return summed(squares, dim, **more) / apply("sub", cells, lost)


def _product(a: Tensor, b: Tensor) -> Any:
    if _rank(a) == _rank(b) == 1:
        return summed(apply("mul", a, b))
    if _rank(a) != 2 or _rank(b) != 2:
        refuse("only products of two matrices, or of two vectors, are modelled")
    if not a.axes[1].places:
        return apply("mul", a, b)
    nodes = []
    for x in (a, b):
        order = [axis.places for axis in x.axes]
        if sorted(order) != [(-2,), (-1,)]:
            refuse("it multiplies a matrix that is flattened, or is one row or column")
        nodes.append(x.node if order[0] == (-2,) else make("transposed", x.node))
    axes = [Axis(a.axes[0].length, (-2,)), Axis(b.axes[1].length, (-1,))]
    return Tensor(make("matmul", *nodes), axes, a.library)


class _Extreme(Scalar):
    """The largest or the smallest cell. A comparison with it is one with all cells, or with any."""

    def __init__(self, op: str, cells: Tensor) -> None:
        self._op, self._cells = op, cells

    @property
    def _node(self) -> NoReturn:  # type: ignore[override]
        refuse(f"steplaw has no error bound for the {self._op}imum over a tensor's cells")

    def compared(self, other: object, how: str) -> Any:
        needs_one = (how in ("gt", "ge")) == (self._op == "max")
        return apply("any" if needs_one else "all", apply(how, self._cells, _number(other)))


for _how in ("lt", "le", "gt", "ge"):
    setattr(_Extreme, f"__{_how}__", partialmethod(_Extreme.compared, how=_how))


def _largest(op: str, x: Any, other: Any = None, **more: object) -> Any:
    if is_tensor(other):
        return extreme(op, x, other)
    if other is not None or more:
        refuse(f"steplaw has no error bound for the {op}imum along an axis")
    return _Extreme(op, x) if any(axis.places for axis in x.axes) else _copy(x)


def _any(x: Any) -> Any:
    return apply("gt", summed(apply("ne", x, 0)), 0) if is_tensor(x) else x


def _joined(tensors: Sequence[Tensor]) -> Any:
    if len(tensors) != 1:
        refuse("it joins tensors")
    return _copy(tensors[0])


def _split(x: Tensor, sizes: Sequence[object] | int) -> list[Tensor]:
    if x.axes[0].places if isinstance(sizes, int) else len(sizes) != 1:
        refuse("it cuts a tensor up in a way that steplaw does not model")
    return [x]


def _number(x: Any) -> Scalar:
    if any(axis.places for axis in getattr(x, "axes", ())):
        refuse("it takes a whole tensor for one number")
    return Scalar(node_of(x))


named("to type float type_as ascontiguousarray", _converted)
named("astype", partial(_converted, copy=True))
named("double", lambda x: _copy(x))
named("half bfloat16", lambda x: _converted(x, "float16 or bfloat16"))
named("bool", lambda x: apply("ne", x, 0))
named("detach data real conj", lambda x: x.view_with(x.axes))
named("requires_grad share_memory contiguous cpu", lambda x, *_, **__: x)
named("clone copy", _copy)
named("copyto", lambda x, source: store(x, source))
named("zero", partial(_filled_like, "zeros"))
named("fill", _like)
for _name in _FILLERS:
    named(f"{_name}_like", partial(_filled_like, _name))
for _name in (*_FILLERS, "tensor"):
    named(f"new_{_name}", partial(lambda name, x, *a, **k: made(x.library, name, *a, **k), _name))
named("item", _number)
named("cat concatenate", _joined)
named("stack", lambda tensors: _unsqueezed(_joined(tensors), 0))
named("normalize", _normalized)
named("cosine_similarity", _cosine)
named("unbind", tuple)
named("split", _split)
named("numel nelement", lambda x: Scalar(size_of(x.axes)) if x.axes else 1)
named("dim ndim ndimension", _rank)
named("size shape", lambda x, dim=None: x.shape if dim is None else x.shape[dim])
named("is_complex is_sparse iscomplexobj", lambda x: False)
named("is_floating_point is_contiguous", lambda x: True)
named("is_tensor", is_tensor)
named("view reshape", _reshaped)
named("view_as reshape_as", lambda x, other: _reshaped(x, other.shape))
named("expand_as", lambda x, y: x if x.axes == y.axes else apply("add", x, _like(y, 0)))
named("ravel", _flattened)
named("flatten", lambda x, *a, **k: _flattened(_copy(x) if _is_numpy(x) else x, *a, **k))
named("unsqueeze expand_dims", _unsqueezed)
named("squeeze", _squeezed)
named("t T permute", permuted)
named("transpose swapaxes", _swapped)
named("mT", lambda x: _swapped(x, -1, -2))
named("getitem", _indexed)
named("setitem", _assign)
named("sum", summed)
named("mean", partial(summed, is_mean=True))
named("vector_norm linalg_vector_norm", _norm)
named("linalg_norm", _linalg_norm)
named("norm", lambda x, *a, **k: (_linalg_norm if _is_numpy(x) else _norm)(x, *a, **k))
named("var", _variance)
named("std", lambda *args, **more: apply("sqrt", _variance(*args, **more)))
named("matmul mm dot", _product)
named("vdot", lambda a, b: summed(apply("mul", a, b)))
named("outer", lambda a, b: apply("mul", _unsqueezed(a, -1), b))
named("max amax", partial(_largest, "max"))
named("min amin", partial(_largest, "min"))
named("any", _any)
named("all", lambda x: apply("invert", _any(apply("invert", x))))
named("count_nonzero", lambda x: summed(apply("ne", x, 0)))
