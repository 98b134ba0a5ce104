"""What is known of each module of the error bound. docs/trust.md prints this."""

from typing import NamedTuple


class Standing(NamedTuple):
    proved: str = ""
    tested: str = ""
    trusted: str = ""


BOUND = {
    "allowed": Standing(
        proved="A move that is off by the resolution is refused, under every contract.",
        tested="Which infinities and NaNs are allowed.",
    ),
    "contract": Standing(
        proved="Stores, master copies and compensated sums, barring overflow. In a format with 5 "
        "bits, the allowances for compensation and for narrow inputs are sound and pinned.",
        tested="A narrow update beside wide state, and loss scaling.",
    ),
    "enclosure": Standing(
        proved="Sums in any order, products, quotients, roots, maxima and selections. Where the "
        "oracle demands equality, nothing can round.",
        tested="Powers and matrix products.",
        trusted="Roots and powers are off by at most four units in the last place, or more "
        "through a logarithm.",
    ),
    "first_order": Standing(
        tested="Four right forms of Muon pass, and wrong moves fail.",
        trusted="Its [assumptions](../spec/conformance.md#dense-matrices-in-an-audit).",
    ),
    "gpu_enclosure": Standing(
        tested="On stand-ins for a GPU's approximate operations.",
        trusted="The errors that vendors state for those.",
    ),
    "half_enclosure": Standing(
        proved="Decay rates, and the count of a long sum. In a format with 5 bits, single "
        "operations and shown values are sound and pinned.",
        tested="Powers and moving averages.",
    ),
    "moves": Standing(
        proved="It covers one added move, within the theorems on master copies and compensation.",
        tested="Moves with weight decay.",
    ),
    "quantized": Standing(tested="Against torchao's and bitsandbytes's codes."),
    "ranges": Standing(proved="Rounding is monotone, so a range's ends suffice."),
    "step": Standing(tested="It applies the others to a rule, a block of cells at a time."),
    "tally": Standing(proved="It counts every rounding, however the terms are grouped."),
}
