"""Writes a formula of Z3's as a script in standard SMT-LIB 2.6, and refuses what is not standard.

Names are given in order of appearance, so the text does not depend on what Z3 has seen before.
"""

from typing import Any

import z3

from proofs.provers.solver import Term


def _kinds(names: str) -> set[int]:
    return {getattr(z3, f"Z3_OP_{name}") for name in names.split()}


_FLOATS = "QF_BVFP"
# Z3 calls these what the standard calls them.
_STANDARD = _kinds(
    "TRUE FALSE EQ DISTINCT AND OR XOR NOT IMPLIES ITE "
    "LE GE LT GT ADD SUB UMINUS MUL DIV IDIV MOD TO_REAL TO_INT IS_INT "
    "ULEQ UGEQ ULT UGT EXTRACT CONCAT "
    "FPA_RM_NEAREST_TIES_TO_EVEN FPA_RM_NEAREST_TIES_TO_AWAY FPA_RM_TOWARD_ZERO "
    "FPA_RM_TOWARD_POSITIVE FPA_RM_TOWARD_NEGATIVE "
    "FPA_ADD FPA_SUB FPA_MUL FPA_DIV FPA_FMA FPA_SQRT FPA_NEG FPA_ABS FPA_MIN FPA_MAX FPA_TO_FP "
    "FPA_EQ FPA_LT FPA_GT FPA_LE FPA_GE FPA_IS_NAN FPA_IS_INF FPA_IS_ZERO FPA_IS_NORMAL "
    "FPA_IS_SUBNORMAL FPA_IS_NEGATIVE FPA_IS_POSITIVE"
)
# The standard wants two operands or more for these. With none, they mean this.
_NEUTRAL = {z3.Z3_OP_AND: "true", z3.Z3_OP_OR: "false", z3.Z3_OP_ADD: "0.0", z3.Z3_OP_MUL: "1.0"}


def script(formula: Term) -> str:
    """It asks whether the formula is satisfiable."""
    writer = _Writer()
    conclusion = writer.name(formula)
    lines = [f"(set-logic {writer.logic})", *writer.lines, f"(assert {conclusion})", "(check-sat)"]
    return "\n".join(lines) + "\n"


def is_about_floats(script: str) -> bool:
    return script.startswith(f"(set-logic {_FLOATS})")


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[int, str] = {}
        self._sorts: set[int] = set()

    @property
    def logic(self) -> str:
        if self._sorts & {z3.Z3_FLOATING_POINT_SORT, z3.Z3_BV_SORT}:
            return _FLOATS
        return "QF_NIRA" if z3.Z3_INT_SORT in self._sorts else "QF_NRA"

    def name(self, term: Term) -> str:
        if (key := term.get_id()) not in self._names:
            self._sorts.add(term.sort_kind())
            self._names[key] = _literal(term) or self._compound(term)
        return self._names[key]

    def _compound(self, term: Term) -> str:
        operator, sort = term.decl(), term.sort().sexpr()
        kind, operands = operator.kind(), [self.name(each) for each in term.children()]
        if kind == z3.Z3_OP_UNINTERPRETED and not operands:
            return self._declared(sort)
        if kind == z3.Z3_OP_FPA_TO_IEEE_BV:
            return self._bits_of(operands[0], term.arg(0), sort)
        if kind not in _STANDARD:
            raise ValueError(f"{operator.name()} is not among the standard operators")
        if kind in _NEUTRAL and len(operands) < 2:
            return operands[0] if operands else _NEUTRAL[kind]
        symbol = "ite" if kind == z3.Z3_OP_ITE else _indexed(operator.name(), operator.params())
        if not operands:
            return symbol
        name = f"t{len(self.lines)}"
        self.lines.append(f"(define-fun {name} () {sort} ({symbol} {' '.join(operands)}))")
        return name

    def _declared(self, sort: str) -> str:
        name = f"x{len(self.lines)}"
        self.lines.append(f"(declare-const {name} {sort})")
        return name

    def _bits_of(self, name: str, number: Term, sort: str) -> str:
        """The standard has only the way from bits to a float, since NaN has many patterns."""
        bits, to_float = self._declared(sort), _indexed("to_fp", [number.ebits(), number.sbits()])
        self.lines.append(f"(assert (= ({to_float} {bits}) {name}))")
        return bits


def _indexed(name: str, indices: list[Any]) -> str:
    return f"(_ {name} {' '.join(map(str, indices))})" if indices else name


def _literal(term: Term) -> str | None:
    is_number = z3.is_rational_value(term) or z3.is_int_value(term)
    if is_number or z3.is_fp_value(term) or z3.is_bv_value(term):
        return " ".join(term.sexpr().split())
    return None
