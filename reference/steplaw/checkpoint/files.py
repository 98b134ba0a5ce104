"""Writes a checkpoint file atomically, and reads all of it or one owner's part."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from steplaw.atomic import AnyPath, replacing
from steplaw.checkpoint.layout import (
    REGION_NAMES,
    WORD_BYTES,
    CheckpointError,
    Partition,
    Run,
    regions_for,
)
from steplaw.checkpoint.manifest import Manifest
from steplaw.interface.optimizer import Options
from steplaw.interface.regression import (
    Coordinates,
    Progress,
    checked_coordinates,
)
from steplaw.numbers.arrays import Array, as_array
from steplaw.rules.regression import REGRESSION

WORD = np.dtype("<f8")
RUN_COORDINATES = 1 << 16  # an owner reads and verifies whole runs, of 512 KiB at most


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Two vectors with a cell for each coordinate, and what all owners have in common."""

    parameters: Array
    accumulators: Array
    progress: Progress
    options: Options


def write(path: AnyPath, checkpoint: Checkpoint) -> None:
    """Replaces the file in one step: after a failure or a crash it is the old or the new one."""
    parameters = _words(checkpoint.parameters, "parameters")
    accumulators = _words(checkpoint.accumulators, "accumulators")
    if len(parameters) != len(accumulators):
        counts = f"{len(accumulators)} accumulators for {len(parameters)} parameters"
        raise CheckpointError(f"wrong region size: {counts}")
    vectors = parameters, accumulators
    manifest = Manifest(
        len(parameters),
        checkpoint.progress,
        REGRESSION.checked(checkpoint.options),
        regions_for(len(parameters)),
        tuple(Partition(ordinal, _runs(vector)) for ordinal, vector in enumerate(vectors)),
    )
    try:
        with replacing(path) as draft:
            save_file(dict(zip(REGION_NAMES, vectors, strict=True)), draft, manifest.to_metadata())
    except SafetensorError as error:
        raise OSError(f"{path} was not saved: {error}") from error


def read(path: AnyPath, coordinates: Coordinates | None = None) -> Checkpoint:
    """All coordinates, or those listed, in that order. Only their runs are read and verified."""
    with _opened(path) as (file, manifest):
        if coordinates is not None:
            coordinates = checked_coordinates(coordinates, manifest.coordinates, "the share")
        parameters, accumulators = (
            _read_region(file, manifest, partition, coordinates)
            for partition in manifest.partitions
        )
    return Checkpoint(parameters, accumulators, manifest.prefix, manifest.options)


def describe(path: AnyPath) -> Manifest:
    """The verified manifest. No vector is read."""
    with _opened(path) as (_, manifest):
        return manifest


def _words(vector: Array, what: str) -> Array:
    array = as_array(vector, what)
    if array.ndim != 1:
        raise CheckpointError(f"{what} must be a vector, not of shape {array.shape}")
    with np.errstate(invalid="ignore"):  # widening a signalling NaN is no fault
        return np.ascontiguousarray(array, WORD)


def _runs(vector: Array) -> tuple[Run, ...]:
    runs = []
    for first in range(0, len(vector), RUN_COORDINATES):
        words, start = vector[first : first + RUN_COORDINATES], first * WORD_BYTES
        runs.append(Run(start, start + words.nbytes, _digest(words)))
    return tuple(runs)


def _digest(words: Array) -> str:
    return hashlib.sha256(words.astype(WORD, copy=False).data).hexdigest()


@contextmanager
def _opened(path: AnyPath) -> Iterator[tuple[Any, Manifest]]:
    try:
        # `open` comes first for its errors: safetensors calls a directory "No such device".
        with open(path, "rb"), safe_open(path, framework="numpy") as file:
            manifest = Manifest.from_metadata(file.metadata() or {})
            _check_tensors(file, manifest)
            yield file, manifest
    except SafetensorError as error:
        raise CheckpointError(f"{path}: truncated, or not a safetensors file ({error})") from error
    except CheckpointError as error:
        raise CheckpointError(f"{path}: {error}") from error


def _check_tensors(file: Any, manifest: Manifest) -> None:
    if sorted(file.keys()) != sorted(REGION_NAMES):
        raise CheckpointError(f"its tensors are {file.keys()}, not {list(REGION_NAMES)}")
    for name in REGION_NAMES:
        tensor = file.get_slice(name)
        if tensor.get_dtype() != "F64":
            raise CheckpointError(f"{name} is stored as {tensor.get_dtype()}, not as F64")
        if tensor.get_shape() != [manifest.coordinates]:
            found = f"{name} has shape {tensor.get_shape()}"
            raise CheckpointError(f"wrong region size: {found}, not [{manifest.coordinates}]")


def _read_region(file: Any, manifest: Manifest, partition: Partition, held: Array | None) -> Array:
    name = manifest.regions[partition.region].name
    spans = [(run.start // WORD_BYTES, run.stop // WORD_BYTES) for run in partition.runs]

    def verified(index: int) -> Array:
        run, (first, last) = partition.runs[index], spans[index]
        words: Array = file.get_slice(name)[first:last]
        if _digest(words) != run.sha256:
            where = f"bytes [{run.start}, {run.stop}) of {name}"
            raise CheckpointError(f"{where} do not match their checksum: they were altered")
        return words

    if held is None:
        vector = np.empty(manifest.coordinates)
        for index, (first, last) in enumerate(spans):
            vector[first:last] = verified(index)
        return vector

    vector = np.empty(len(held))
    order = np.argsort(held, kind="stable")
    ascending = held[order]
    for index, span in enumerate(spans):
        low, high = np.searchsorted(ascending, span)
        if low < high:
            vector[order[low:high]] = verified(index)[ascending[low:high] - span[0]]
    return vector
