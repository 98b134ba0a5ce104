"""Muon. Its iteration says little on dense matrices, so it gets matrices of a special form."""

from typing import Any

from steplaw.catalog.muon.cases import checks_from

KNOWN: dict[str, dict[str, Any]] = {"muon": {"checks_from": checks_from}}
