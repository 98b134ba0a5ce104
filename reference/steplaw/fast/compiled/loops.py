"""The functions that get compiled, in LLVM's assembly. Each is named `run`."""

from steplaw.fast.compiled.instructions import Writer, held_as, stored_as
from steplaw.fast.compiled.tracing import Program
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FLOAT64, FORMATS, Format

_CACHE_LINE = 64  # each turn of the loop takes this many bytes of each array
_AHEAD = 1024  # bytes. The processor's own prefetching stops at the end of every page.


def step_loop(program: Program) -> str:
    """Steps the cells from `start` to `stop`, counted through all tensors in their order.

    `table` has a column for each tensor: its number of cells, then the address of each array.
    """
    fmt = FORMATS[program.fmt]
    w = Writer(_CACHE_LINE // dtype_of(fmt).itemsize)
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
    size = w.value(f"load i64, ptr {_entry(w, '%table', 0, '%tensors', '%column')}")
    arrays = [
        w.value(f"load ptr, ptr {_entry(w, '%table', 1 + row, '%tensors', '%column')}")
        for row in range(program.arrays)
    ]
    first = w.call("i64", "smax.i64", ("i64", w.value("sub i64 %start, %before")), ("i64", "0"))
    end = w.call("i64", "smin.i64", ("i64", w.value("sub i64 %stop, %before")), ("i64", size))
    w.write(
        "br label %test",
        "test:",
        f"%cell = phi i64 [{first}, %tensor], [%next_cell, %whole]",
        f"%left = sub i64 {end}, %cell",
    )
    places = [w.value(f"getelementptr {stored_as(fmt)}, ptr {x}, i64 %cell") for x in arrays]
    w.write(
        f"%is_whole = icmp sge i64 %left, {w.lanes}",
        "br i1 %is_whole, label %whole, label %rest",
        "whole:",
    )
    for place in places:
        ahead = w.value(f"getelementptr i8, ptr {place}, i64 {_AHEAD}")
        w.call("void", "prefetch.p0", ("ptr", ahead), ("i32", "0"), ("i32", "3"), ("i32", "1"))
    _step_vector(w, program, numbers, places, "splat (i1 true)")
    w.write(
        f"%next_cell = add i64 %cell, {w.lanes}",
        "br label %test",
        "rest:",
        "%has_tail = icmp sgt i64 %left, 0",
        "br i1 %has_tail, label %tail, label %done",
        "tail:",
    )
    lanes = ", ".join(f"i8 {lane}" for lane in range(w.lanes))
    left = w.splat("i8", w.value("trunc i64 %left to i8"))
    _step_vector(
        w, program, numbers, places, w.value(f"icmp sgt {w.vector('i8')} {left}, <{lanes}>")
    )
    w.write(
        "br label %done",
        "done:",
        f"%after = add i64 %before, {size}",
        "%next_column = add i64 %column, 1",
    )
    _repeat(w, "%tensor", "%next_column", "%tensors")
    w.write("ret void")
    return w.module("ptr %table, i64 %tensors, i64 %start, i64 %stop, ptr %numbers")


def _number(w: Writer, fmt: Format, position: int) -> str:
    place = w.value(f"getelementptr double, ptr %numbers, i64 {position}")
    return w.convert(w.splat("double", w.value(f"load double, ptr {place}")), FLOAT64, fmt)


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
            values.append(numbers[position])
        elif operation == "convert":
            source = FORMATS[program.nodes[operands[0]][1]]
            values.append(w.convert(values[operands[0]], source, FORMATS[name]))
        else:
            values.append(w.operate(operation, FORMATS[name], *[values[n] for n in operands]))
    for array, node in program.stores:
        cells, place = (kind, w.packed(fmt, values[node])), ("ptr", places[array])
        w.call("void", f"masked.store.{suffix}.p0", cells, place, unaligned, mask)


def squares_loop(fmt: Format, arrays: int) -> str:
    """Adds the squares of each array to its total, from left to right. Each array has a lane."""
    w = Writer(arrays)
    element, kind = stored_as(fmt), w.vector(stored_as(fmt))
    w.write("entry:")
    addresses = [
        w.value(f"load ptr, ptr {_entry(w, '%table', n, '1', '0')}") for n in range(arrays)
    ]
    start = w.unpacked(fmt, w.value(f"load {kind}, ptr %totals, align 1"))
    w.write(
        "br label %add",
        "add:",
        "%cell = phi i64 [0, %entry], [%next_cell, %add]",
        f"%before = phi {w.vector(held_as(fmt))} [{start}, %entry], [%after, %add]",
    )
    cells = "poison"
    for lane, address in enumerate(addresses):
        place = w.value(f"getelementptr {element}, ptr {address}, i64 %cell")
        cell = w.value(f"load {element}, ptr {place}, align 1")
        cells = w.value(f"insertelement {kind} {cells}, {element} {cell}, i32 {lane}")
    x = w.unpacked(fmt, cells)
    total = w.operate("add", fmt, "%before", w.operate("multiply", fmt, x, x))
    w.write(f"%after = freeze {w.vector(held_as(fmt))} {total}", "%next_cell = add i64 %cell, 1")
    _repeat(w, "%add", "%next_cell", "%cells")
    w.write(f"store {kind} {w.packed(fmt, '%after')}, ptr %totals, align 1", "ret void")
    return w.module("ptr %table, i64 %cells, ptr %totals")


def layout_loop() -> str:
    """Fills four rows for a list of arrays: number of cells, type number, flags and address.

    Asking from Python would take longer than a small tensor's step. These fields are part of
    NumPy's binary interface: they are what `PyArray_DATA` and its like read in any extension.
    """
    head = f"[{object.__basicsize__} x i8]"
    array = f"{{{head}, ptr, i32, ptr, ptr, ptr, ptr, i32}}"  # PyArrayObject_fields
    dtype = f"{{{head}, ptr, i8, i8, i8, i8, i32}}"  # PyArray_Descr
    w = Writer(1)

    def field(layout: str, owner: str, position: int, kind: str) -> str:
        place = w.value(f"getelementptr {layout}, ptr {owner}, i32 0, i32 {position}")
        loaded = w.value(f"load {kind}, ptr {place}")
        return w.value(f"zext i32 {loaded} to i64") if kind == "i32" else loaded

    w.write("entry:", "br label %array", "array:", "%column = phi i64 [0, %entry], [%next, %done]")
    owner = w.value(f"load ptr, ptr {_entry(w, '%objects', 0, '%count', '%column')}")
    address, axes = field(array, owner, 1, "i64"), field(array, owner, 2, "i32")
    shape, flags = field(array, owner, 3, "ptr"), field(array, owner, 7, "i32")
    type_number = field(dtype, field(array, owner, 6, "ptr"), 6, "i32")
    w.write(
        "br label %test",
        "test:",
        "%axis = phi i64 [0, %array], [%next_axis, %multiply]",
        "%cells = phi i64 [1, %array], [%product, %multiply]",
        f"%has_axis = icmp slt i64 %axis, {axes}",
        "br i1 %has_axis, label %multiply, label %done",
        "multiply:",
        f"%place = getelementptr i64, ptr {shape}, i64 %axis",
        "%length = load i64, ptr %place",
        "%product = mul i64 %cells, %length",
        "%next_axis = add i64 %axis, 1",
        "br label %test",
        "done:",
    )
    for row, fact in enumerate(("%cells", type_number, flags, address)):
        w.write(f"store i64 {fact}, ptr {_entry(w, '%table', row, '%count', '%column')}")
    w.write("%next = add i64 %column, 1")
    _repeat(w, "%array", "%next", "%count")
    w.write("ret void")
    return w.module("ptr %objects, i64 %count, ptr %table")


def _entry(w: Writer, table: str, row: int, columns: str, column: str) -> str:
    """The place of a word in a table that is stored row by row."""
    index = w.value(f"add i64 {w.value(f'mul i64 {columns}, {row}')}, {column}")
    return w.value(f"getelementptr i64, ptr {table}, i64 {index}")


def _repeat(w: Writer, label: str, counter: str, limit: str) -> None:
    """Closes the outermost loop, which therefore runs at least once."""
    goes_on = w.value(f"icmp slt i64 {counter}, {limit}")
    w.write(f"br i1 {goes_on}, label {label}, label %exit", "exit:")
