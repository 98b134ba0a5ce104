"""How a subject is handed its tensors: what `--arrays`, `--device` and `--map` ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, Self

from steplaw.cases.plan import is_gpu
from steplaw.errors import CheckError, words_of
from steplaw.numbers.codes import Code
from steplaw.numbers.formats import Format
from steplaw.subjects.devices.libraries import LIBRARIES, ArrayLibrary


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


@dataclass(frozen=True)
class Placement:
    arrays: str | None = None
    device: str | None = None
    state: Format | Code | None = None  # how steplaw is to keep a function's state
    mapped: Mapping[str, str] = field(default_factory=dict)  # its arguments, to their roles

    def __post_init__(self) -> None:
        if self.arrays not in (None, *LIBRARIES):
            raise CheckError(
                f"--arrays cannot be {self.arrays!r}; it can be {', '.join(LIBRARIES)}"
            )

    @classmethod
    def of(
        cls, arrays: str | None, device: str | TorchDevice | None, mapped: Mapping[str, str] | None
    ) -> Self:
        """A device is given by its name, or as PyTorch's object."""
        default = "cuda" if arrays == "cupy" else None
        return cls(arrays, default if device is None else str(device), mapped=dict(mapped or {}))

    @property
    def is_asked_for(self) -> bool:
        return bool(self.arrays or self.device)

    @property
    def is_gpu(self) -> bool:
        return is_gpu(self.device)

    def library(self, own: str | None = None) -> ArrayLibrary:
        """`own` is the only kind of array that the subject takes, where that is known."""
        if own and self.arrays not in (None, own):
            raise CheckError(
                f"this subject takes {own} arrays, so leave out --arrays {self.arrays}"
            )
        name = own or self.arrays or ("torch" if self.is_gpu else "numpy")
        try:
            return LIBRARIES[name](self.device)
        except CheckError:
            raise
        except ImportError as error:
            raise CheckError(f"{name} arrays need {name} to be installed: {error}") from error
        except Exception as error:  # each library has its own errors for this
            missing = f"{name} has no device {self.device} on this machine"
            raise CheckError(f"{missing}: {words_of(error)}") from error


ON_THE_HOST = Placement()
