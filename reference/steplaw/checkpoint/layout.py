"""Where a coordinate lies in a checkpoint: regions, their byte intervals, and partitions."""

from collections.abc import Iterator
from dataclasses import dataclass

REGION_NAMES = ("parameters", "scaled-gradient-accumulators")
ENCODING = "f64-le"
WORD_BYTES = 8


class CheckpointError(ValueError):
    """A checkpoint is not valid. The message names the cause."""


@dataclass(frozen=True)
class Region:
    name: str
    encoding: str
    size: int  # in bytes


@dataclass(frozen=True)
class Run:
    """The neighbouring intervals in the bytes [start, stop) of a region, under one digest."""

    start: int
    stop: int
    sha256: str


@dataclass(frozen=True)
class Partition:
    """How the region with this ordinal is cut into intervals, one for each coordinate."""

    region: int
    runs: tuple[Run, ...]

    def intervals(self) -> Iterator[tuple[int, int]]:
        for run in self.runs:
            for start in range(run.start, run.stop, WORD_BYTES):
                yield start, start + WORD_BYTES

    def check_covers(self, region: Region) -> None:
        """Every byte of the region must lie in exactly one interval."""
        covered = 0
        for run in self.runs:
            span = f"bytes [{run.start}, {run.stop}) of {region.name}"
            if not 0 <= run.start < run.stop <= region.size:
                raise CheckpointError(f"{span} are no part of its {region.size} bytes")
            if run.start % WORD_BYTES or run.stop % WORD_BYTES:
                raise CheckpointError(f"{span} cut through a coordinate")
            if run.start < covered:
                raise CheckpointError(f"intervals overlap: {span} begin before byte {covered}")
            _check_no_gap(region, covered, run.start)
            covered = run.stop
        _check_no_gap(region, covered, region.size)


def regions_for(coordinates: int) -> tuple[Region, ...]:
    return tuple(Region(name, ENCODING, coordinates * WORD_BYTES) for name in REGION_NAMES)


def _check_no_gap(region: Region, start: int, stop: int) -> None:
    if start < stop:
        raise CheckpointError(f"intervals are missing: bytes [{start}, {stop}) of {region.name}")
