"""What block-quantized state may decode to, given the range of what was there to be stored."""

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.enclosure import Range
from steplaw.bound.half_enclosure import bound_for
from steplaw.numbers.codes import Code
from steplaw.numbers.formats import FLOAT32

# In float32: four to make an entry of the table, two for a scale and two to apply it.
ROUNDINGS = 8


def quantized(known: Range, code: Code, is_unsigned: bool) -> Range:
    """For all cells of one tensor. The scale and the choice of an entry are both monotone."""
    ar, (value, error, may_overflow) = bound_for(FLOAT32), known
    slack = ar.growth(ROUNDINGS)
    least = code.scales(np.maximum(abs(value) - error, 0)) * (1 - slack)
    most = code.scales(abs(value) + error) * (1 + slack)
    low, high = value - error, value + error
    low_scaled = np.nan_to_num(low / np.where(low < 0, least, most))
    high_scaled = np.nan_to_num(high / np.where(high < 0, most, least))
    low_entry, high_entry = (code.nearest(x, is_unsigned) for x in (low_scaled, high_scaled))
    if code.may_keep_sign and not is_unsigned:
        below_zero = max(each for each in code.signed if each < 0)
        low_entry = np.where(low < 0, np.minimum(low_entry, below_zero), low_entry)
    underflow = np.where((low_entry == 0) & (high_entry == 0) | (most == 0), 0.0, ar.underflow)
    decoded = ranges.between(
        low_entry * np.where(low_entry < 0, most, least) - underflow,
        high_entry * np.where(high_entry < 0, least, most) + underflow,
    )
    # One inf or NaN spoils the scale of its whole block.
    is_spoiled = ~np.isfinite(code.scales(np.where(may_overflow, np.inf, most)))
    return ranges.select(is_spoiled, Range(0.0, np.inf, True), decoded)
