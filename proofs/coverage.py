"""What is known of each module of the error bound. docs/trust.md prints this."""

from typing import NamedTuple


class Standing(NamedTuple):
    proved: str = ""
    tested: str = ""
    trusted: str = ""


BOUND = {
    "allowed": Standing(
        proved="A move that is off by the resolution is refused, under every contract. "
        "On listed inputs: which infinities and NaNs are allowed.",
    ),
    "contract": Standing(
        proved="Stores, master copies and compensated sums, barring overflow. On listed inputs: "
        "each `update`, mixed formats, narrow inputs and loss scaling.",
        tested="Other rules than SGD, under each contract.",
    ),
    "enclosure": Standing(
        proved="Sums in any order, products, quotients, roots, maxima and selections. Where the "
        "oracle demands equality, nothing can round. On listed inputs: powers and matrix products.",
        trusted="Roots and powers are off by at most four units in the last place, or more "
        "through a logarithm.",
    ),
    "first_order": Standing(
        proved="On listed inputs: sensitivities are derivatives, and how each rounding is weighed.",
        tested="Four right forms of Muon pass, and wrong moves fail.",
        trusted="Its [assumptions](#statistical-tests).",
    ),
    "gpu_enclosure": Standing(
        proved="On listed inputs: quotients and powers with the worst errors that NVIDIA states.",
        trusted="That a GPU keeps to those.",
    ),
    "half_enclosure": Standing(
        proved="Decay rates. On listed inputs: single operations, moving averages, powers, shown "
        "values and long sums.",
    ),
    "moves": Standing(
        proved="The error and the size of a move, with or without decay, barring underflow. "
        "On listed inputs: underflow too.",
    ),
    "quantized": Standing(
        proved="On listed inputs: each code, on blocks of up to eight cells.",
        tested="Against torchao's and bitsandbytes's codes.",
    ),
    "ranges": Standing(
        proved="Rounding is monotone, so a range's ends suffice. On listed inputs: float64 loses "
        "neither end.",
    ),
    "step": Standing(
        proved="On listed inputs: blocks change no bound, and just the wrong cells are refused.",
        tested="Every rule, against the reference and its upstream.",
    ),
    "tally": Standing(proved="It counts every rounding, however the terms are grouped."),
}
