"""What an optimizer keeps for each parameter and for each group."""

from dataclasses import dataclass, field

from steplaw.numbers.arrays import Array, Tensor, write_back


@dataclass
class Slot:
    """One parameter with its state. A parameter that is listed twice has one slot."""

    tensor: Tensor
    array: Array  # the tensor itself, or a list's working copy
    state: dict[str, Array] = field(default_factory=dict)
    steps: int = 0

    def __post_init__(self) -> None:
        # NumPy lets the caller change both in place, after which the state would not fit.
        self.shape, self.dtype = self.array.shape, self.array.dtype

    def require_unchanged(self, array: Array, what: str) -> None:
        if array.shape != self.shape:
            raise ValueError(f"{what} had shape {self.shape}, and now has shape {array.shape}")
        if array.dtype != self.dtype:
            raise ValueError(f"{what} had format {self.dtype}, and now has format {array.dtype}")

    def copy_of_state(self) -> dict[str, Array]:
        return {name: array.copy() for name, array in self.state.items()}

    def publish(self) -> None:
        """Writes a list's working copy back."""
        if isinstance(self.tensor, list):
            write_back(self.tensor, self.array)
