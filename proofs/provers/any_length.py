"""Lists whose length is not known, and sums over them as symbols.

Such a list gives its item for any index, but cannot be iterated. So code that is not rewritten
for it (any_loops.py), or that depends on its length, stops the proof.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

from sympy import Add, Dummy, Expr, Function, Mul, S, Symbol, expand
from sympy.core.function import AppliedUndef

from proofs.provers.counts import Count

_LENGTHS: dict[Expr, Expr] = {}  # by their indices
_being_summed: list[Expr] = []


def any_index(length: Expr) -> Expr:
    index = Symbol(f"i<{length}", integer=True, nonnegative=True)
    _LENGTHS[index] = length
    return index


def is_any_index(x: Expr) -> bool:
    return x in _LENGTHS


def _require_at_most(low: Expr, high: Expr) -> None:
    spare = high - low
    while not spare.is_nonnegative and (indices := spare.free_symbols & _LENGTHS.keys()):
        innermost = max(indices, key=lambda index: len(index.name))
        spare = spare.xreplace({innermost: _LENGTHS[innermost] - 1 - Dummy(nonnegative=True)})
    if not (low.is_nonnegative and spare.is_nonnegative):
        raise TypeError(f"the code counts to {low} in a list of {high} items")


class AnyList:
    """The first `front` items are each of their own kind, so no one index stands for them all."""

    def __init__(self, length: Any, item_at: Callable[[Expr], Any], front: int = 0) -> None:
        self.length, self.at, self.front = S(length), cache(item_at), front
        self.index = any_index(self.length)

    def __getitem__(self, where: Any) -> Any:
        if not isinstance(where, slice):
            _require_at_most(S(where), self.length - 1)
            return self.at(S(where))
        if where.step is not None:
            self.__iter__()
        start = S(0 if where.start is None else where.start)
        stop = S(self.length if where.stop is None else where.stop)
        _require_at_most(start, stop)
        _require_at_most(stop, self.length)
        return AnyList(stop - start, lambda i: self.at(start + i))

    def __bool__(self) -> bool:
        return bool(Count(self.length))

    def __iter__(self) -> NoReturn:
        raise TypeError("the code walks through a list in a way that the proof cannot follow")


def unknowns(name: str, length: Any, lift: Callable[[Any], Any] = S) -> AnyList:
    return AnyList(length, lambda i: lift(Function(name)(i)))


def total(terms: AnyList) -> Expr:
    """Of n + 1 terms, the last is set apart, so that an induction can add one."""
    first, (known, unknown) = terms.front, terms.length.as_coeff_Add()
    if known < first:
        raise TypeError(f"a sum of {terms.length} terms")
    apart = [*map(S, range(first)), *(unknown + each for each in range(first, known))]
    return Add(*map(terms.at, apart), _sum(lambda i: terms.at(first + i), unknown))


def _sum(term_at: Callable[[Expr], Expr], length: Expr) -> Expr:
    """It is multiplied out, and each sum that is left becomes an unknown."""
    if length == 0:
        return S.Zero
    index = any_index(length)
    if index in _being_summed:
        raise TypeError(f"one sum over {length} terms lies within another")
    _being_summed.append(index)
    try:
        products = Add.make_args(expand(term_at(index)))
    finally:
        _being_summed.pop()
    sums = []
    for product in products:
        constant, varying = product.as_independent(index, as_Add=False)
        others = sorted((varying.free_symbols - {index}) | length.free_symbols, key=str)
        sums.append(constant * Function(f"sum of {varying} for {index}")(*others))
    return Add(*sums)


def as_symbols(expressions: Sequence[Any]) -> list[Expr]:
    """With a symbol for each unknown item and sum, as the provers need."""
    found = [S(each) for each in expressions]
    return [x.xreplace({f: Symbol(str(f)) for f in x.atoms(AppliedUndef)}) for x in found]


class Starred(NamedTuple):
    """What `*items` gives."""

    items: AnyList


def joined(parts: list[Any]) -> Any:
    """A list display whose last part may be starred."""
    if not (parts and isinstance(parts[-1], Starred)):
        return parts
    front, back = parts[:-1], parts[-1].items

    def item_at(i: Expr) -> Any:
        return front[i] if Count(i) < len(front) else back.at(i - len(front))

    return AnyList(len(front) + back.length, item_at, len(front))


def mapped(items: AnyList, function: Callable[[Any], Any]) -> AnyList:
    result = AnyList(items.length, lambda i: function(items.at(i)), items.front)
    if not items.front:
        result.at(result.index)  # now, since what it reads may be overwritten later
    return result


def _zip(*lists: AnyList, strict: bool = False) -> AnyList:
    if len({each.length for each in lists}) > 1:
        raise ValueError("lists of different lengths")
    front = max(each.front for each in lists)
    return AnyList(lists[0].length, lambda i: tuple(each.at(i) for each in lists), front)


def _product(*factors: Any) -> Expr:
    """Only of a list whose items are all the same."""
    *known, (items,) = factors
    if (factor := items.at(items.index)).has(items.index):
        raise TypeError(f"a product of {factor} over any number of factors")
    return Mul(*known, factor**items.length)


def _extended(ordinary: Callable[..., Any], for_any: Callable[..., Any]) -> Callable[..., Any]:
    def either(*arguments: Any, **keywords: Any) -> Any:
        is_any = any(isinstance(each, AnyList | Starred | Count) for each in arguments)
        return (for_any if is_any else ordinary)(*arguments, **keywords)

    return either


FUNCTIONS = {
    "len": _extended(len, lambda items: Count(items.length)),
    "range": _extended(range, lambda length: AnyList(length, Count)),
    "enumerate": _extended(enumerate, lambda items: _zip(AnyList(items.length, Count), items)),
    "zip": _extended(zip, _zip),
    "map": _extended(map, lambda function, items: mapped(items, function)),
    "tuple": _extended(tuple, lambda items: items),
    "Add": _extended(Add, lambda starred: total(starred.items)),
    "Mul": _extended(Mul, _product),
}
