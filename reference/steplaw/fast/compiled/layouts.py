"""A compiled look at where arrays lie. Asking from Python costs more than a small tensor's step.

It reads fields of NumPy's binary interface, as `PyArray_DATA` and its like do in any extension.
"""

from functools import reduce
from typing import NamedTuple

from steplaw.fast.compiled.instructions import Writer

_HEAD = f"[{object.__basicsize__} x i8]"
_ARRAY = f"{{{_HEAD}, ptr, i32, ptr, ptr, ptr, ptr, i32}}"  # PyArrayObject_fields
_DATA, _AXES, _SHAPE, _DESCRIPTOR, _FLAGS = 1, 2, 3, 6, 7
_DTYPE = f"{{{_HEAD}, ptr, i8, i8, i8, i8, i32}}"  # PyArray_Descr
_TYPE_NUMBER = 6

_CONTIGUOUS = 0b11  # the flags of row-major and of column-major order
_WRITEABLE = 0x400


class _Facts(NamedTuple):
    address: str
    cells: str
    type_number: str
    flags: str


def table_loop(itemsize: int, arrays: int, written: tuple[int, ...]) -> str:
    """Makes the table that `step_loop` takes, from a table of array objects.

    A tensor gets 0 cells unless its arrays have the same size, type and dense order, can be written
    where the step writes, and lie clear of its parameter.
    """
    w = Writer(1)
    w.write("entry:", "br label %tensor", "tensor:")
    w.write("%column = phi i64 [0, %entry], [%next_column, %done]")
    facts = [_facts(w, row) for row in range(arrays)]
    param, demands, orders = facts[0], [], str(_CONTIGUOUS)
    length = w.value(f"mul i64 {param.cells}, {itemsize}")
    for row, each in enumerate(facts):
        w.write(f"store i64 {each.address}, ptr {w.word('%table', 1 + row, '%tensors', '%column')}")
        orders = w.value(f"and i64 {orders}, {each.flags}")
        demands += [f"eq i64 {each.cells}, {param.cells}", f"eq i64 {each.type_number}, %type"]
        if row in written:
            demands.append(f"ne i64 {w.value(f'and i64 {each.flags}, {_WRITEABLE}')}, 0")
        if row:
            gap = w.value(f"sub i64 {each.address}, {param.address}")
            distance = w.call("i64", "abs.i64", ("i64", gap), ("i1", "false"))
            demands.append(f"uge i64 {distance}, {length}")
    met = [w.value(f"icmp {demand}") for demand in (*demands, f"ne i64 {orders}, 0")]
    all_met = reduce(lambda x, y: w.value(f"and i1 {x}, {y}"), met)
    cells = w.value(f"select i1 {all_met}, i64 {param.cells}, i64 0")
    w.write(f"store i64 {cells}, ptr {w.word('%table', 0, '%tensors', '%column')}")
    w.write("br label %done", "done:", "%next_column = add i64 %column, 1")
    w.repeat("%tensor", "%next_column", "%tensors")
    w.write("ret void")
    return w.module("ptr %objects, i64 %tensors, i64 %type, ptr %table")


def _facts(w: Writer, row: int) -> _Facts:
    w.write(f"br label %array{row}", f"array{row}:")
    array = w.value(f"load ptr, ptr {w.word('%objects', row, '%tensors', '%column')}")
    axes, shape = _field(w, _ARRAY, array, _AXES, "i32"), _field(w, _ARRAY, array, _SHAPE, "ptr")
    w.write(
        f"br label %test{row}",
        f"test{row}:",
        f"%axis{row} = phi i64 [0, %array{row}], [%next_axis{row}, %multiply{row}]",
        f"%cells{row} = phi i64 [1, %array{row}], [%product{row}, %multiply{row}]",
        f"%has_axis{row} = icmp slt i64 %axis{row}, {axes}",
        f"br i1 %has_axis{row}, label %multiply{row}, label %counted{row}",
        f"multiply{row}:",
        f"%place{row} = getelementptr i64, ptr {shape}, i64 %axis{row}",
        f"%length{row} = load i64, ptr %place{row}",
        f"%product{row} = mul i64 %cells{row}, %length{row}",
        f"%next_axis{row} = add i64 %axis{row}, 1",
        f"br label %test{row}",
        f"counted{row}:",
    )
    return _Facts(
        _field(w, _ARRAY, array, _DATA, "i64"),
        f"%cells{row}",
        _field(w, _DTYPE, _field(w, _ARRAY, array, _DESCRIPTOR, "ptr"), _TYPE_NUMBER, "i32"),
        _field(w, _ARRAY, array, _FLAGS, "i32"),
    )


def _field(w: Writer, layout: str, owner: str, position: int, kind: str) -> str:
    place = w.value(f"getelementptr {layout}, ptr {owner}, i32 0, i32 {position}")
    loaded = w.value(f"load {kind}, ptr {place}")
    return w.value(f"zext i32 {loaded} to i64") if kind == "i32" else loaded
