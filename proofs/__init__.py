"""Theorems about the shipped rules. `python -m proofs` checks them; see docs/trust.md."""

from proofs.theorems import all_theorems, theorems_about

__all__ = ["all_theorems", "theorems_about"]
