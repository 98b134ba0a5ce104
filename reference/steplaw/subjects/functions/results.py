"""Stores the tensors that a step function has made, where it has not stepped in place."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.subjects.devices.libraries import on_host

# For each argument that is written, the parameter first: its array for each tensor of the call.
Targets: TypeAlias = Mapping[str, Sequence[Array | None]]


def store_replaced(
    lent: Mapping[str, list[object]], handed: Mapping[str, list[object]], targets: Targets
) -> None:
    """A function on lists may put new tensors into them."""
    replaced = [
        (name, target, new)
        for name, arrays in targets.items()
        for target, old, new in zip(arrays, lent[name], handed[name], strict=True)
        if new is not old
    ]
    _store(replaced)


def store_returned(result: object, targets: Targets, are_lists: bool) -> None:
    """That is the parameter alone, or each of the targets in their order, or none of them."""
    first = result[0] if are_lists and isinstance(result, tuple | list) and result else result
    if hasattr(first, "shape"):
        result, targets = [result], dict([next(iter(targets.items()))])
    if not isinstance(result, tuple | list):
        return
    if len(result) != len(targets):
        raise TypeError(f"it returns {len(result)} values, where {', '.join(targets)} are due")
    made: list[tuple[str, Array | None, object]] = []
    for (name, arrays), value in zip(targets.items(), result, strict=True):
        values = value if are_lists else [value]
        if len(values) != len(arrays):
            raise TypeError(f"it returns {len(values)} of {name}, and was given {len(arrays)}")
        made += [(name, *pair) for pair in zip(arrays, values, strict=True)]
    _store(made)


def _store(made: Sequence[tuple[str, Array | None, object]]) -> None:
    # Copied first, since one result may be the array that another is written to.
    copies = [None if value is None else np.array(on_host(value)) for _, _, value in made]
    for (name, target, _), values in zip(made, copies, strict=True):
        if target is not None and values is not None:
            if values.shape != target.shape:
                raise TypeError(
                    f"it returns {name} in the shape {values.shape}, not {target.shape}"
                )
            target[...] = values
