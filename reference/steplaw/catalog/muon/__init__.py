"""Muon. Its iteration says little on dense matrices, so it gets matrices of a special form."""

from dataclasses import replace
from typing import Any

from steplaw.catalog.common import Ar, Result
from steplaw.catalog.muon.cases import checks_from
from steplaw.oracle.rule import Cell, Fault
from steplaw.rules import muon


def _normalizing_in_place(ar: Ar, o: Any, c: Cell) -> Result:
    stepped = muon.step(ar, o, c.p, c.g, c.state, c.t)
    if o.nesterov:
        return stepped
    return replace(
        stepped, state={"momentum_buffer": muon.normalized(ar, o, stepped.state["momentum_buffer"])}
    )


_FAULTS = (
    Fault(
        "momentum-normalized",
        "without Nesterov, the iteration normalizes the momentum buffer itself, and not a copy",
        "momentum",
        _normalizing_in_place,
    ),
)
KNOWN: dict[str, dict[str, object]] = {"muon": {"checks_from": checks_from, "faults": _FAULTS}}
