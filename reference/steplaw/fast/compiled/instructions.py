"""Correctly rounded operations on vectors of cells, in LLVM's assembly.

No instruction has a fast-math flag, so LLVM may neither fuse nor reorder any.
A half format is held in float32, and rounded after each operation. float32 has more than twice its
digits, so that rounding twice does no harm to a sum, a product, a quotient or a root.
"""

import math
import struct

from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format

_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_SUFFIXES = {"float": "f32", "double": "f64", "i16": "i16", "half": "f16"}
_UPPER_HALF = f"splat (i32 {-1 << 16})"


def held_as(fmt: Format) -> str:
    return "double" if fmt is FLOAT64 else "float"


def stored_as(fmt: Format) -> str:
    return {BFLOAT16: "i16", FLOAT16: "half"}.get(fmt, held_as(fmt))


class Writer:
    """Collects the lines of one function. A value is the name of a vector, or a constant."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.lines: list[str] = []
        self.declarations: set[str] = set()

    def module(self, parameters: str) -> str:
        head = f"define void @run({parameters}) nounwind {{"
        return "\n".join([*sorted(self.declarations), head, *self.lines, "}"])

    def write(self, *lines: str) -> None:
        self.lines += lines

    def value(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.write(f"{name} = {instruction}")
        return name

    def word(self, table: str, row: int, columns: str, column: str) -> str:
        """The place of a word in a table that is stored row by row."""
        index = self.value(f"add i64 {self.value(f'mul i64 {columns}, {row}')}, {column}")
        return self.value(f"getelementptr i64, ptr {table}, i64 {index}")

    def repeat(self, label: str, counter: str, limit: str) -> None:
        """Closes the outermost loop, which therefore runs at least once."""
        goes_on = self.value(f"icmp slt i64 {counter}, {limit}")
        self.write(f"br i1 {goes_on}, label {label}, label %exit", "exit:")

    def vector(self, element: str) -> str:
        return f"<{self.lanes} x {element}>"

    def suffix(self, element: str) -> str:
        """How an intrinsic's name spells that vector."""
        return f"v{self.lanes}{_SUFFIXES[element]}"

    def call(self, result: str, intrinsic: str, *arguments: tuple[str, str]) -> str:
        """Each argument is a type and a value."""
        head = f"{result} @llvm.{intrinsic}"
        self.declarations.add(f"declare {head}({', '.join(kind for kind, _ in arguments)})")
        instruction = f"call {head}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.value(instruction)
        self.write(instruction)
        return ""

    def splat(self, element: str, scalar: str) -> str:
        kind = self.vector(element)
        first = self.value(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        zeros = f"{self.vector('i32')} zeroinitializer"
        return self.value(f"shufflevector {kind} {first}, {kind} poison, {zeros}")

    def operate(self, operation: str, fmt: Format, *operands: str) -> str:
        """The operations have the names of NumPy's."""
        element, x = held_as(fmt), operands[0]
        match operation:
            case "add" | "subtract" | "multiply" | "divide":
                return self._rounded(
                    fmt, self._binary(_INSTRUCTIONS[operation], element, *operands)
                )
            case "sqrt" if fmt is BFLOAT16:  # a root is never on a tie
                return self._to_bfloat16(self._intrinsic("sqrt", element, x), "zeroinitializer")
            case "sqrt":
                return self._rounded(fmt, self._intrinsic("sqrt", element, x))
            case "fma":
                return self._fma(fmt, *operands)
            case "negative":
                return self.value(f"fneg {self.vector(element)} {x}")
            case "absolute":
                return self._intrinsic("fabs", element, x)
            case "maximum":
                is_larger = self._binary("fcmp ogt", element, *operands)
                wins = self._binary("or", "i1", is_larger, self._binary("fcmp uno", element, x, x))
                return self._select(wins, element, *operands)
            case "sign":
                unit = self._intrinsic("copysign", element, _float(element, 1), x)
                has_sign = self._binary("fcmp one", element, x, _float(element, 0))
                return self._select(has_sign, element, unit, self._intrinsic("fabs", element, x))
            case "flush":
                size, least = self._intrinsic("fabs", element, x), fmt.smallest_normal
                is_tiny = self._binary("fcmp olt", element, size, _float(element, least))
                zero = self._intrinsic("copysign", element, _float(element, 0), x)
                return self._select(is_tiny, element, zero, x)
            case "not_equal":
                return self._binary("fcmp une", element, *operands)
            case "less_equal":
                return self._binary("fcmp ole", element, *operands)
            case "choose":
                return self._select(x, element, *operands[1:])
        raise NotImplementedError(f"a compiled step has no operation {operation!r}")

    def convert(self, x: str, source: Format, target: Format) -> str:
        """To float64, or from it with one rounding."""
        if source is target:
            return x
        if target is FLOAT64:
            return self._cast("fpext", x, "float", "double")
        assert source is FLOAT64
        nearest = self._cast("fptrunc", x, "double", "float")
        if target is FLOAT32:
            return nearest
        # Round to odd on the way, so that the second rounding sees no false tie.
        back = self._cast("fpext", nearest, "float", "double")
        sizes = [self._intrinsic("fabs", "double", each) for each in (back, x)]
        went_up = self._cast("zext", self._binary("fcmp ogt", "double", *sizes), "i1", "i32")
        inexact = self._cast("zext", self._binary("fcmp one", "double", back, x), "i1", "i32")
        toward_zero = self._binary("sub", "i32", self._bits(nearest), went_up)
        odd = self._from_bits(self._binary("or", "i32", toward_zero, inexact))
        is_nan = self._binary("fcmp uno", "double", x, x)
        return self._rounded(target, self._select(is_nan, "float", _float("float", math.nan), odd))

    def unpacked(self, fmt: Format, stored: str) -> str:
        """bfloat16 cells come out with the even ones first, which moves none across a word."""
        if fmt is not BFLOAT16:
            return self._cast("fpext", stored, "half", "float") if fmt is FLOAT16 else stored
        if self.lanes == 1:
            low = self._cast("zext", stored, "i16", "i32")
            return self._from_bits(self._binary("shl", "i32", low, _word(16)))
        pairs = f"<{self.lanes // 2} x i32>"
        words = self.value(f"bitcast {self.vector('i16')} {stored} to {pairs}")
        even = self.value(f"shl {pairs} {words}, {_word(16)}")
        odd = self.value(f"and {pairs} {words}, {_UPPER_HALF}")
        return self._from_bits(self._picked(pairs, even, odd, range(self.lanes)))

    def packed(self, fmt: Format, x: str) -> str:
        if fmt is not BFLOAT16:
            return self._cast("fptrunc", x, "float", "half") if fmt is FLOAT16 else x
        bits, half = self._bits(x), self.lanes // 2
        if self.lanes == 1:
            return self._cast("trunc", self._binary("lshr", "i32", bits, _word(16)), "i32", "i16")
        pairs, kind = f"<{half} x i32>", self.vector("i32")
        even, odd = (self._picked(kind, bits, bits, range(n, n + half)) for n in (0, half))
        words = self.value(f"or {pairs} {self.value(f'lshr {pairs} {even}, {_word(16)}')}, {odd}")
        return self.value(f"bitcast {pairs} {words} to {self.vector('i16')}")

    def _picked(self, kind: str, x: str, y: str, lanes: range) -> str:
        listed = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.value(f"shufflevector {kind} {x}, {kind} {y}, <{len(lanes)} x i32> <{listed}>")

    def _rounded(self, fmt: Format, x: str) -> str:
        if fmt is BFLOAT16:
            return self._to_bfloat16(x, self._binary("icmp ne", "i32", self._last_bit(x), _word(0)))
        return self.unpacked(fmt, self.packed(fmt, x))

    def _last_bit(self, x: str) -> str:
        """That of bfloat16, left in its place."""
        return self._binary("and", "i32", self._bits(x), _word(1 << 16))

    def _to_bfloat16(self, x: str, tie_goes_up: str) -> str:
        """A NaN stays one: it is an operand's or the default, so its lower half is zero."""
        half = self._select(tie_goes_up, "i32", _word(0x8000), _word(0x7FFF))
        raised = self._binary("add", "i32", self._bits(x), half)
        return self._from_bits(self._binary("and", "i32", raised, _UPPER_HALF))

    def _fma(self, fmt: Format, a: str, x: str, y: str) -> str:
        if fmt is FLOAT16:  # where float64 cannot hold this sum, it is far from any tie
            wide = [self.convert(each, fmt, FLOAT64) for each in (a, x, y)]
            return self.convert(self._intrinsic("fma", "double", *wide), FLOAT64, fmt)
        total = self._intrinsic("fma", held_as(fmt), a, x, y)
        if fmt is not BFLOAT16:
            return total
        # The product has 16 digits and y has 8. So a total that lies on a tie is either exact, or
        # is the product alone, with y lost. In both cases `error` is exact. Elsewhere it is unused.
        rest = self._intrinsic("fma", "float", a, x, self.operate("negative", fmt, total))
        error = self._binary("fadd", "float", rest, y)
        unit = self._intrinsic("copysign", "float", _float("float", 1), total)
        outward = self._intrinsic("fma", "float", error, unit, _float("float", 0))  # never -0
        leaning = self._binary("or", "i32", self._bits(outward), self._last_bit(total))
        return self._to_bfloat16(total, self._binary("icmp sgt", "i32", leaning, _word(0)))

    def _binary(self, instruction: str, element: str, x: str, y: str) -> str:
        return self.value(f"{instruction} {self.vector(element)} {x}, {y}")

    def _intrinsic(self, name: str, element: str, *operands: str) -> str:
        kind = self.vector(element)
        return self.call(kind, f"{name}.{self.suffix(element)}", *[(kind, x) for x in operands])

    def _select(self, condition: str, element: str, if_so: str, otherwise: str) -> str:
        kind, mask = self.vector(element), self.vector("i1")
        return self.value(f"select {mask} {condition}, {kind} {if_so}, {kind} {otherwise}")

    def _cast(self, instruction: str, x: str, source: str, target: str) -> str:
        return self.value(f"{instruction} {self.vector(source)} {x} to {self.vector(target)}")

    def _bits(self, x: str) -> str:
        return self._cast("bitcast", x, "float", "i32")

    def _from_bits(self, bits: str) -> str:
        return self._cast("bitcast", bits, "i32", "float")


def _word(value: int) -> str:
    return f"splat (i32 {value})"


def _float(element: str, value: float) -> str:
    return f"splat ({element} 0x{struct.pack('>d', value).hex()})"
