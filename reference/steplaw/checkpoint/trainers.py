"""Saves and restores a whole trainer."""

from dataclasses import asdict

import numpy as np

from steplaw.atomic import AnyPath
from steplaw.checkpoint.files import Checkpoint, read, write
from steplaw.checkpoint.layout import CheckpointError
from steplaw.interface.regression import SAVED_VERSION, Progress, Regression
from steplaw.numbers.arrays import Array


def save(path: AnyPath, trainer: Regression) -> None:
    """Stores weights, accumulators, progress and options. The placement is not stored."""
    saved = trainer.save()
    progress = Progress.from_counters(saved["progress"])
    write(path, Checkpoint(trainer.weights(), saved["accumulators"], progress, saved["options"]))


def restore(path: AnyPath, trainer: Regression) -> None:
    """Resumes in a trainer with any placement. One that is refused is left as it was."""
    stored = read(path)
    if len(stored.parameters) != trainer.width:
        counts = f"{len(stored.parameters)} coordinates, but the trainer has {trainer.width}"
        raise CheckpointError(f"{path}: it holds {counts}")
    saved = {
        "version": SAVED_VERSION,
        "rule": trainer.rule,
        "options": stored.options,
        "progress": asdict(stored.progress),
        "accumulators": _narrowed(path, stored.accumulators, trainer),
    }
    trainer.load(saved, _narrowed(path, stored.parameters, trainer))


def _narrowed(path: AnyPath, vector: Array, trainer: Regression) -> Array:
    if vector.dtype == trainer.dtype:
        return vector
    with np.errstate(all="ignore"):
        narrow = vector.astype(trainer.dtype)
        if not np.array_equal(narrow.astype(vector.dtype), vector, equal_nan=True):
            raise CheckpointError(f"{path}: its values would be rounded in {trainer.dtype}")
    return narrow
