"""A rule's options: what each means to a constructor, and the values at which it is tried."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, SupportsInt, TypeAlias, TypeVar

from steplaw.numbers.formats import Format

Values: TypeAlias = Mapping[str, float | bool]  # options, flat and under their own names
# What a step of any rule is given: an attribute for each option, and `chosen`. A built-in rule
# names their types in a protocol of its own.
Options: TypeAlias = Any
Given = TypeVar("Given", bound=SupportsInt)  # a float, or a symbol for one

AUTOMATIC = -1.0  # stands for None, where that leaves an option to the parameter's format

_USUAL_ALIASES = {
    "lr": ("learning_rate",),
    "eps": ("epsilon",),
    **{f"beta{n}": (f"b{n}", f"beta_{n}") for n in range(1, 10)},
}
_INTERVAL = re.compile(r"([\[(])\s*(\S+)\s*,\s*(\S+)\s*([])])")


@dataclass(frozen=True)
class Option:
    """One option. A default of True or False makes it a flag, and None makes it required.

    - `default` is assumed for a subject that lacks the option. If it is 0 or a Boolean, the option
      is tried both on and off.
    - `domain` is an interval. A subject should refuse values outside it.
    - `changeable=False` keeps it constant during a run.
    - `aliases` lists other keywords for it. `lr` and `eps` already have the usual ones, and a
      subject may take `beta1`, `beta2`, `beta3` and so on as one tuple `betas`.
    - `dyadic`, `realistic` and `unusual` replace the values that steplaw tries. Give two with few
      bits, some from real training, and some at the edges, respectively.

    Its other fields may change between releases.

    >>> Option("beta1", 0.9, domain="[0, 1)").refusal(1.0)
    'beta1 must lie in [0, 1), got 1.0'
    """

    name: str
    default: float | bool | None = None  # also assumed of a subject that does not offer it
    _: KW_ONLY
    domain: str | None = None  # an interval; other values are refused
    accepts_nan: bool = False
    dyadic: tuple[float | bool, ...] = ()  # two small values with few bits, which do not round
    realistic: tuple[float | bool, ...] = ()
    unusual: tuple[float, ...] = ()  # edge values, inside the domain or outside it
    off: float | bool | None = None  # cases try it on and off. A default of 0 or False is one
    none_when_off: bool = False  # the step then gets None, and can leave its term out
    changeable: bool = True
    is_searched: bool = True  # False if its values make sense only in their listed company
    may_start_late: bool = True  # whether it may be off at first, and on later
    decay_rate: bool = False  # a kernel may hold 1 - this instead. True of beta1, beta2, ...
    kept_above_zero: bool = False  # the optimizers do not let it round to 0 in float16
    is_count: bool = False  # a whole number, which the step gets as an int
    automatic: Callable[[Format], float] | None = None  # what `AUTOMATIC` becomes
    keyword_only: bool = False
    aliases: tuple[str, ...] = ()
    clause: str = "the-update"

    def __post_init__(self) -> None:
        derived: dict[str, object] = {"aliases": self.aliases or _USUAL_ALIASES.get(self.name, ())}
        if not isinstance(self.name, str) or not self.name.isidentifier() or self.name == "chosen":
            raise ValueError(f"an option cannot be called {self.name!r}")
        self._require_numbers()
        if self.is_flag:
            derived |= {"dyadic": (True, True), "realistic": (True,), "off": False}
            derived |= {"changeable": False}
        elif self.default == 0 and self.off is None:
            derived["off"] = 0.0
        if re.fullmatch("beta[1-9]", self.name):
            derived["decay_rate"] = True
        if self.domain is not None and not _INTERVAL.fullmatch(self.domain):
            raise ValueError(f"the domain of {self.name} is no interval like [0, 1): {self.domain}")
        if self.domain is not None:
            _ = self._interval  # it raises unless both ends are numbers
        vars(self).update(derived)

    def _require_numbers(self) -> None:
        if isinstance(self.default, tuple | list):
            raise ValueError(
                f"an option is one number, so {self.name} cannot be {self.default}: "
                "give each its own Option, as with beta1 and beta2"
            )
        if not isinstance(self.default, Real | None):
            raise ValueError(f"the default of {self.name} must be a number, not {self.default!r}")
        trials = {"dyadic": self.dyadic, "realistic": self.realistic, "unusual": self.unusual}
        for keyword, values in trials.items():
            if not isinstance(values, tuple | list) or not all(isinstance(x, Real) for x in values):
                raise ValueError(f"{keyword} of {self.name} must list numbers, not {values!r}")
        if len(self.dyadic) == 1:
            raise ValueError(f"dyadic of {self.name} must list two numbers, not {self.dyadic!r}")
        if isinstance(self.aliases, str):
            raise ValueError(f"aliases of {self.name} must list names, not {self.aliases!r}")

    @property
    def is_flag(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def ordinary(self) -> tuple[float, float]:
        """The range in which a refusal is a failure."""
        values = (*self.dyadic, *self.realistic, *([] if self.off is None else [self.off]))
        return min(values), max(values)

    def refusal(self, value: float) -> str | None:
        if self.domain is None or (self.automatic and value == AUTOMATIC):
            return None
        opening, low, high, closing = self._interval
        is_below = value < low if opening == "[" else value <= low
        is_above = value > high if closing == "]" else value >= high
        if is_below or is_above or not (self.accepts_nan or value <= math.inf):
            demand = f"lie in {self.domain}"
            if self.domain == "[0, inf]":
                demand = "not be below zero" if self.accepts_nan else "be zero or more"
            return f"{self.name} must {demand}, got {value}"
        return None

    @cached_property
    def _interval(self) -> tuple[str, float, float, str]:
        found = _INTERVAL.fullmatch(self.domain or "")
        assert found
        return found[1], float(found[2]), float(found[3]), found[4]


@dataclass(frozen=True)
class Spelling:
    """A constructor keyword that stands for options, as `betas` does for two."""

    keyword: str
    options: tuple[str, ...]
    encode: Callable[..., object] = lambda value: value
    decode: Callable[[Any], tuple[object, ...]] = lambda value: (value,)


def several(keyword: str, *options: str) -> Spelling:
    def decode(value: object) -> tuple[object, ...]:
        if not isinstance(value, tuple | list) or len(value) != len(options):
            numbers = "a pair of" if len(options) == 2 else len(options)
            raise ValueError(f"{keyword} must be {numbers} numbers, not {value!r}")
        return tuple(value)

    return Spelling(keyword, options, lambda *values: values, decode)


def for_options(spelling: Spelling, options: Sequence[Option]) -> Spelling:
    """Values are floats inside steplaw. To a constructor, a count is an int and AUTOMATIC None."""
    if not any(option.is_count or option.automatic for option in options):
        return spelling
    return replace(
        spelling,
        encode=lambda *values: spelling.encode(*map(_outward, options, values)),
        decode=lambda value: tuple(map(_inward, options, spelling.decode(value))),
    )


def _outward(option: Option, value: float) -> float | None:
    if option.automatic and value == AUTOMATIC:
        return None
    return int(value) if option.is_count else value


def _inward(option: Option, value: object) -> object:
    if option.automatic and value == AUTOMATIC:
        raise ValueError(f"{option.name} must be None, or zero or more, got {value}")
    return AUTOMATIC if option.automatic and value is None else value


def word_for_flag(keyword: str, flag: str, off: str, on: str) -> Spelling:
    def decode(word: str) -> tuple[bool]:
        if word not in (off, on):
            raise ValueError(f'{keyword} must be "{off}" or "{on}", not {word!r}')
        return (word == on,)

    return Spelling(keyword, (flag,), lambda is_on: on if is_on else off, decode)


def spell(spellings: Iterable[Spelling], values: Values) -> dict[str, object]:
    return {s.keyword: s.encode(*(values[name] for name in s.options)) for s in spellings}


def typed(option: Option, value: object) -> float | bool:
    if option.is_flag:
        if value not in (True, False):
            raise ValueError(f"{option.name} must be True or False, not {value!r}")
        return bool(value)
    if isinstance(value, str) or not hasattr(value, "__float__"):
        raise ValueError(f"{option.name} must be a number, not {value!r}")
    try:
        number = float(value)
    except (OverflowError, TypeError) as error:  # a huge integer, or an array of several
        raise ValueError(f"{option.name} must be one number that a float holds: {error}") from error
    if option.is_count and not number.is_integer():
        raise ValueError(f"{option.name} must be a whole number, not {value!r}")
    return number


def lift(
    options_type: type[Options],
    values: Mapping[str, Given | None],
    scalar: Callable[[Given], object],
    chosen: Mapping[str, str] | None = None,
) -> Options:
    """What a step is given. Whether an option is on is structure, which the step may branch on."""
    lifted: dict[str, object] = {} if chosen is None else {"chosen": chosen}
    for field in fields(options_type):
        option, value = field.metadata.get("option"), values.get(field.name)
        if option and value is not None:
            lifted[field.name] = _lifted(option, value, scalar)
    return options_type(**lifted)


def _lifted(option: Option, value: Given, scalar: Callable[[Given], object]) -> object:
    if option.is_flag:
        return bool(value)
    if option.is_count:
        return int(value)
    return None if option.none_when_off and not value else scalar(value)
