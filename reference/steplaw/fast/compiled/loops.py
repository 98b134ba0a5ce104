"""The functions that get compiled, in LLVM's assembly. Each is named `run`."""

from itertools import product

from steplaw.fast.compiled.instructions import Writer, held_as, stored_as
from steplaw.fast.compiled.tracing import Program
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FLOAT32, FLOAT64, FORMATS, Format

_CACHE_LINE = 64
_TAIL_LANES = 16
_HALF_LANES = 64  # their roundings make long chains, and several must run abreast
_AHEAD = 1024  # bytes. The processor's own prefetching stops at the end of every page.


def step_loop(program: Program) -> str:
    """Steps the cells from `start` to `stop`, counted through all tensors in their order.

    `table` has a column for each tensor: its number of cells, then the address of each array.
    """
    fmt = FORMATS[program.fmt]
    itemsize = dtype_of(fmt).itemsize
    lanes = _HALF_LANES if fmt.is_half else _CACHE_LINE // itemsize
    w = Writer(1)
    w.write("entry:")
    numbers = {
        position: _number(w, FORMATS[name], operands[0])
        for position, (operation, name, operands) in enumerate(program.nodes)
        if operation == "number"
    }
    w.write(
        "br label %tensor",
        "tensor:",
        "%column = phi i64 [0, %entry], [%next_column, %done]",
        "%before = phi i64 [0, %entry], [%after, %done]",
    )
    size = w.value(f"load i64, ptr {w.word('%table', 0, '%tensors', '%column')}")
    arrays = [
        w.value(f"load ptr, ptr {w.word('%table', 1 + row, '%tensors', '%column')}")
        for row in range(program.arrays)
    ]
    first = w.call("i64", "smax.i64", ("i64", w.value("sub i64 %start, %before")), ("i64", "0"))
    end = w.call("i64", "smin.i64", ("i64", w.value("sub i64 %stop, %before")), ("i64", size))
    w.write(
        "br label %test",
        "test:",
        f"%cell = phi i64 [{first}, %tensor], [%past_whole, %whole], [%past_tail, %tail]",
        f"%left = sub i64 {end}, %cell",
    )
    places = [w.value(f"getelementptr {stored_as(fmt)}, ptr {x}, i64 %cell") for x in arrays]
    w.write(
        f"%is_whole = icmp sge i64 %left, {lanes}",
        "br i1 %is_whole, label %whole, label %rest",
        "whole:",
    )
    for place, line in product(places, range(0, lanes * itemsize, _CACHE_LINE)):
        ahead = w.value(f"getelementptr i8, ptr {place}, i64 {_AHEAD + line}")
        w.call("void", "prefetch.p0", ("ptr", ahead), ("i32", "0"), ("i32", "3"), ("i32", "1"))
    w.lanes = lanes
    _step_vector(w, program, numbers, places, "splat (i1 true)")
    w.write(
        f"%past_whole = add i64 %cell, {lanes}",
        "br label %test",
        "rest:",
        "%has_tail = icmp sgt i64 %left, 0",
        "br i1 %has_tail, label %tail, label %done",
        "tail:",
    )
    w.lanes = min(lanes, _TAIL_LANES)
    counting = ", ".join(f"i32 {lane}" for lane in range(w.lanes))
    left = w.splat("i32", w.value("trunc i64 %left to i32"))
    inside = w.value(f"icmp sgt {w.vector('i32')} {left}, <{counting}>")
    _step_vector(w, program, numbers, places, inside)
    w.write(
        f"%past_tail = add i64 %cell, {w.lanes}",
        "br label %test",
        "done:",
        f"%after = add i64 %before, {size}",
        "%next_column = add i64 %column, 1",
    )
    w.repeat("%tensor", "%next_column", "%tensors")
    w.write("ret void")
    return w.module("ptr %table, i64 %tensors, i64 %start, i64 %stop, ptr %numbers")


def _number(w: Writer, fmt: Format, position: int) -> str:
    place = w.value(f"getelementptr double, ptr %numbers, i64 {position}")
    number = w.convert(w.value(f"load <1 x double>, ptr {place}, align 1"), FLOAT64, fmt)
    return w.value(f"extractelement <1 x {held_as(fmt)}> {number}, i32 0")


def _step_vector(
    w: Writer, program: Program, numbers: dict[int, str], places: list[str], lanes: str
) -> None:
    """Memory is read and written only in the given lanes."""
    fmt = FORMATS[program.fmt]
    kind, suffix = w.vector(stored_as(fmt)), w.suffix(stored_as(fmt))
    unaligned, mask = ("i32", "1"), (w.vector("i1"), lanes)
    values: list[str] = []
    for position, (operation, name, operands) in enumerate(program.nodes):
        if operation == "array":
            place, others = ("ptr", places[operands[0]]), (kind, "zeroinitializer")
            stored = w.call(kind, f"masked.load.{suffix}.p0", place, unaligned, mask, others)
            values.append(w.unpacked(fmt, stored))
        elif operation == "number":
            values.append(w.splat(held_as(FORMATS[name]), numbers[position]))
        elif operation == "convert":
            source = FORMATS[program.nodes[operands[0]][1]]
            values.append(w.convert(values[operands[0]], source, FORMATS[name]))
        else:
            values.append(w.operate(operation, FORMATS[name], *[values[n] for n in operands]))
    for array, node in program.stores:
        cells, place = (kind, w.packed(fmt, values[node])), ("ptr", places[array])
        w.call("void", f"masked.store.{suffix}.p0", cells, place, unaligned, mask)


def squares_loop(fmt: Format, arrays: int) -> str:
    """Adds the squares of each array to its total, from left to right. Each array has a lane.

    The totals of a half format are in float32.
    """
    w, of_sums = Writer(arrays), FLOAT32 if fmt.is_half else fmt
    element, kind, sums = stored_as(fmt), w.vector(stored_as(fmt)), w.vector(held_as(fmt))
    w.write("entry:")
    addresses = [w.value(f"load ptr, ptr {w.word('%table', n, '1', '0')}") for n in range(arrays)]
    start = w.value(f"load {sums}, ptr %totals, align 1")
    w.write(
        "br label %add",
        "add:",
        "%cell = phi i64 [0, %entry], [%next_cell, %add]",
        f"%before = phi {sums} [{start}, %entry], [%after, %add]",
    )
    cells = "poison"
    for lane, address in enumerate(addresses):
        place = w.value(f"getelementptr {element}, ptr {address}, i64 %cell")
        cell = w.value(f"load {element}, ptr {place}, align 1")
        cells = w.value(f"insertelement {kind} {cells}, {element} {cell}, i32 {lane}")
    x = w.unpacked(fmt, cells)
    total = w.operate("add", of_sums, "%before", w.operate("multiply", fmt, x, x))
    w.write(f"%after = freeze {sums} {total}", "%next_cell = add i64 %cell, 1")
    w.repeat("%add", "%next_cell", "%cells")
    w.write(f"store {sums} %after, ptr %totals, align 1", "ret void")
    return w.module("ptr %table, i64 %cells, ptr %totals")
