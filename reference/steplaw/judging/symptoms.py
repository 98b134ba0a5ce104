"""The kinds of thing that the judge can see."""

from dataclasses import dataclass

from steplaw.cases.case import Run, Stop
from steplaw.numbers.arrays import Array


@dataclass(frozen=True)
class Kind:
    id: str
    text: str
    clause: str = ""  # if empty, the check's own
    is_note: bool = False
    lists_cases: bool = False  # its text says in which cases it was seen
    follows_wrong_values: bool = False  # a wrong formula can look like this too
    is_shrunk: bool = True


WRONG_VALUE = Kind("wrong-value", "a parameter is wrong")
WRONG_STATE = Kind("wrong-state", "the optimizer's state is wrong", "state")
SWALLOWED = Kind(
    "swallowed", "a result is finite where the rule gives inf or NaN", "ieee-edge-cases"
)
INVENTED = Kind(
    "invented", "a result is inf or NaN where the rule gives a finite one", "ieee-edge-cases"
)
MOVED = Kind("moved", "a parameter moves without a gradient", "conformance#missing-gradients")
# A hypothesis may explain these.
VALUE_KINDS = (WRONG_VALUE, WRONG_STATE, SWALLOWED, INVENTED, MOVED)

OVERWRITTEN = Kind(
    "gradient-overwritten", "the caller's gradient is overwritten", "conformance#memory"
)
ALIASED = Kind(
    "gradient-aliased",
    "the state aliases the gradient, so a later step writes to an earlier gradient",
    "conformance#memory",
)
TRESPASS = Kind(
    "out-of-bounds", "memory outside the parameter's cells is written", "conformance#memory"
)
RESUME_DIFFERS = Kind(
    "resume-differs",
    "the state does not come through save and load bit for bit",
    "conformance#resuming",
    follows_wrong_values=True,
)
OWN_COPY = Kind(
    "own-copy",
    "it steps from its own copy of a parameter, and so undoes what the caller has written there",
    "conformance#around-a-step",
    is_shrunk=False,
)
REFUSED = Kind("refused", "ordinary input is refused", "conformance#outcomes")
CRASHED = Kind("crashed", "the subject crashed", "conformance#outcomes")
TIMED_OUT = Kind(
    "timed-out", "the subject did not answer in time", "conformance#outcomes", is_shrunk=False
)
WRONG_BITS = Kind("wrong-bits", "the bits are not the profile's", "rounding-profiles")

DRIFTS = Kind(
    "store-drifts",
    "the stored parameter drifts in a way that no legal rounding explains",
    "precision#drift",
    is_shrunk=False,
)
BIASED = Kind("rounding-biased", "the rounding is biased", "precision#stochastic", is_shrunk=False)
SHARED_BITS = Kind(
    "random-bits-shared",
    "roundings share their random bits",
    "precision#stochastic",
    is_shrunk=False,
)
# Seen in a whole run. The first that a subject shows speaks for all.
STATISTICAL_KINDS = (SHARED_BITS, DRIFTS, BIASED)

_LEGAL = "conformance#legal-variation"
OTHER_NON_FINITE = Kind(
    "nan-for-inf",
    "NaN stands in place of inf, or inf of NaN",
    _LEGAL,
    True,
    follows_wrong_values=True,
)
ZERO_SIGN = Kind("zero-sign", "a zero has the other sign", _LEGAL, True, follows_wrong_values=True)
FLUSHED = Kind(
    "flushes-subnormals", "subnormals are flushed to zero", _LEGAL, True, follows_wrong_values=True
)
ACCEPTS = Kind(
    "accepts-refused",
    "options that upstream refuses are accepted",
    "refusals",
    True,
    lists_cases=True,
)
RUDE_REFUSAL = Kind(
    "crashes-on-refused",
    "options that upstream refuses cause a crash",
    "refusals",
    True,
    lists_cases=True,
)
STRICTER = Kind(
    "refuses-unusual", "non-finite or out-of-range input is refused", _LEGAL, True, lists_cases=True
)
STRAY_THREAD = Kind(
    "stray-thread",
    "a thread is left running, which would keep a process from ending",
    "conformance#outcomes",
    True,
)
MASTER_COPY = Kind(
    "master-copy",
    "it steps from a master copy, and so undoes what a caller writes to a parameter between steps",
    OWN_COPY.clause,
    True,
)
BLOWS_UP = Kind(
    "quantized-blow-up",
    "its quantized state can make a later step blow up",
    "precision#quantized-state",
    True,
)
GRADIENT_SPARED = Kind(
    "gradient-spared", "upstream overwrites the gradient, but here it is left alone", _LEGAL, True
)


@dataclass(frozen=True, eq=False)
class Symptom:
    kind: Kind
    operation: int  # -1 is construction
    parameter: int | None = None
    cell: int | None = None  # counted in row-major order
    expected: float | None = None
    error: float = 0.0
    seen: float | None = None
    subject: str = ""  # what the numbers are of, if not of the parameter
    stop: Stop | None = None
    wrong: Array | None = None  # a mask over the cells
    words: str = ""  # what was seen, where that is no single number


@dataclass(frozen=True, eq=False)
class FailedRun(Run):
    """A run with one of its symptoms, which may be only a note."""

    symptom: Symptom
