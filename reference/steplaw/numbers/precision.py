"""A contract on how an optimizer computes and stores (spec/precision.md)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeAlias

from steplaw.numbers.arrays import Dtype
from steplaw.numbers.codes import CODES, Code
from steplaw.numbers.formats import FLOAT32, FLOAT64, FORMATS, Format

NEAREST, STOCHASTIC, MASTER, COMPENSATED = "nearest", "stochastic", "master", "compensated"
TRUNCATED = "truncated"  # nobody may declare it, but it explains what some subjects do


class TorchDtype(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


FormatName: TypeAlias = str | type | Dtype | TorchDtype  # "float32", np.float32 or torch.float32
Contract: TypeAlias = Mapping[str, FormatName]  # as a user declares it: {"update": "master"}

_VALUES: dict[str, Mapping[str, object]] = {
    "compute": FORMATS,
    "grad": FORMATS,
    "state": FORMATS | CODES,
    "update": {each: each for each in (NEAREST, STOCHASTIC, MASTER, COMPENSATED)},
}


def name_of(value: object) -> str:
    """Of a word, a format, a code, or a dtype of NumPy or PyTorch."""
    name = getattr(value, "__name__", None) or getattr(value, "name", value)
    return str(name).removeprefix("torch.")


@dataclass(frozen=True)
class Precision:
    """None declares nothing. It is true if anything is declared."""

    compute: Format | None = None
    grad: Format | None = None
    state: Format | Code | None = None
    update: str | None = None
    updates_only_halves: bool = False  # beside half formats, a wider one is simply stored
    on_gpu: bool = False  # its divisions and powers may be approximate

    @classmethod
    def of(cls, words: Contract | None, formats: Collection[Format]) -> Self:
        """For parameters in these formats. Raises `ValueError` for one that makes no sense."""
        if not isinstance(words, Mapping | None):
            raise ValueError(f'precision is a dictionary, like {{"compute": "float32"}}: {words!r}')
        declared = {}
        for key, word in (words or {}).items():
            if key not in _VALUES:
                raise ValueError(f"precision has no key {key!r}; it has {', '.join(_VALUES)}")
            if (name := name_of(word)) not in _VALUES[key]:
                raise ValueError(f"{key} cannot be {name!r}; it can be {', '.join(_VALUES[key])}")
            declared[key] = _VALUES[key][name]
        precision = cls(**declared).for_formats(formats)  # type: ignore[arg-type]
        if why := next(filter(None, map(precision._refusal, formats)), None):
            raise ValueError(why)
        return precision

    def for_formats(self, formats: Collection[Format]) -> Self:
        return replace(self, updates_only_halves=any(each.is_half for each in formats))

    def __bool__(self) -> bool:
        return bool(self.words)

    @property
    def words(self) -> dict[str, str]:
        return {key: name_of(value) for key in _VALUES if (value := getattr(self, key))}

    @property
    def code(self) -> Code | None:
        return self.state if isinstance(self.state, Code) else None

    @property
    def arithmetic(self) -> Format | None:
        """What all arithmetic is known to be as wide as. A code is decoded to float32."""
        return self.compute or (FLOAT32 if self.code else None)

    def allows_master(self, fmt: Format) -> bool:
        """Whether a wider copy of such a parameter may be what is really stepped."""
        return self.update_for(fmt) == MASTER or (fmt.is_half and self.update is None)

    def update_for(self, fmt: Format) -> str | None:
        is_spared = self.updates_only_halves and not fmt.is_half and self.update != NEAREST
        return None if is_spared else self.update

    def has_wide_state(self, beside: Format) -> bool:
        state = self.state
        return (
            isinstance(state, Format) and not state.is_half and state.precision > beside.precision
        )

    def state_format(self, fmt: Format, cells: int) -> Format | None:
        """For a parameter of that format and size. Quantized state counts as its decoded form."""
        if not isinstance(self.state, Code):
            return self.state
        return FLOAT32 if self.state.takes(cells) else self.state.small_format or fmt

    def _refusal(self, fmt: Format) -> str | None:
        state = FLOAT32 if isinstance(self.state, Code) else self.state
        for role, stored in {"parameter": fmt, "gradient": self.grad, "state": state}.items():
            if self.compute and stored and not self.compute.holds(stored):
                return f"compute={self.compute.name} is narrower than the {role}, in {stored.name}"
        update = self.update_for(fmt)
        if update == MASTER and not fmt.is_half:
            return f"update=master keeps a float32 copy, which adds nothing to {fmt.name}"
        if update in (STOCHASTIC, COMPENSATED) and fmt is FLOAT64:
            return f"update={update} cannot be judged in float64, in which steplaw itself computes"
        if update == STOCHASTIC and not fmt.is_half and self.compute is not FLOAT64:
            return "update=stochastic rounds a wider result, so in float32 it needs compute=float64"
        return None


UNDECLARED = Precision()
