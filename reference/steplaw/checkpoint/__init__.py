"""Checkpoint files for partitioned regression (docs/checkpoints.md)."""

from steplaw.checkpoint.files import Checkpoint, describe, read, write
from steplaw.checkpoint.layout import CheckpointError
from steplaw.checkpoint.trainers import restore, save
from steplaw.interface.regression import Progress

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "Progress",
    "describe",
    "read",
    "restore",
    "save",
    "write",
]
