"""The arithmetic of rationals: nothing rounds."""

from fractions import Fraction

from steplaw.numbers.arithmetic import Arithmetic


class ExactArithmetic(Arithmetic[Fraction]):
    """A root that is not rational raises `ArithmeticError`."""

    def scalar(self, value: float | Fraction) -> Fraction:
        return Fraction(value)

    def sqrt(self, x: Fraction) -> Fraction:
        return _root(x, 2)

    def inverse_cbrt(self, x: Fraction) -> Fraction:
        return 1 / _root(x, 3)

    def power(self, base: Fraction, exponent: int) -> Fraction:
        return base**exponent

    def maximum(self, x: Fraction, y: Fraction) -> Fraction:
        return max(x, y)

    def select(self, test: Fraction, if_positive: Fraction, otherwise: Fraction) -> Fraction:
        return if_positive if test > 0 else otherwise


def _root(x: Fraction, degree: int) -> Fraction:
    root = Fraction(_integer_root(x.numerator, degree), _integer_root(x.denominator, degree))
    if root**degree != x:
        raise ArithmeticError(f"{x} has no rational root of degree {degree}")
    return root


def _integer_root(n: int, degree: int) -> int:
    root = 0
    for bit in reversed(range(n.bit_length() // degree + 1)):
        if (root | 1 << bit) ** degree <= n:
            root |= 1 << bit
    return root
