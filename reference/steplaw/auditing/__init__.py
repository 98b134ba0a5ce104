"""Checks the steps of a live PyTorch optimizer against the error bound (docs/audit.md)."""

from steplaw.auditing.findings import Finding, WrongStepError
from steplaw.auditing.history import Measurement
from steplaw.auditing.notes import Note
from steplaw.auditing.reproducer import Reproducer
from steplaw.auditing.session import Audit, audit

__all__ = ["Audit", "Finding", "Measurement", "Note", "Reproducer", "WrongStepError", "audit"]
