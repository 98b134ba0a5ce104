"""A checked reference for optimizer update rules, and a conformance oracle built on it.

Public are the names below, and those in the `__all__` of `steplaw.optim`, `steplaw.fast`,
`steplaw.checkpoint`, `steplaw.strategies` and the modules of `steplaw.upstreams`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steplaw import checkpoint, fast, optim, strategies
    from steplaw.api import check
    from steplaw.auditing import WrongStepError, audit
    from steplaw.errors import CheckError
    from steplaw.identification import Identification, identify
    from steplaw.pytest_plugin import conformance_tests
    from steplaw.report.report import Finding, Report
    from steplaw.rules.options import Option
    from steplaw.rules.rule import Rule
    from steplaw.rules.step import Stepped
    from steplaw.tracing import Shown, show

__all__ = [
    "CheckError",
    "Finding",
    "Identification",
    "Option",
    "Report",
    "Rule",
    "Shown",
    "Stepped",
    "WrongStepError",
    "audit",
    "check",
    "checkpoint",
    "conformance_tests",
    "fast",
    "identify",
    "optim",
    "show",
    "strategies",
]

_HOMES = {
    "CheckError": "errors",
    "Finding": "report.report",
    "Identification": "identification",
    "Report": "report.report",
    "Option": "rules.options",
    "Rule": "rules.rule",
    "Stepped": "rules.step",
    "WrongStepError": "auditing",
    "audit": "auditing",
    "check": "api",
    "conformance_tests": "pytest_plugin",
    "identify": "identification",
    "show": "tracing",
    "Shown": "tracing",
}


if not TYPE_CHECKING:  # a type checker would take any misspelled name for one of these

    def __getattr__(name: str) -> object:
        """Every pytest run imports this package for the plugin, so it loads nothing until asked."""
        if name in _HOMES:
            return getattr(import_module(f"steplaw.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"steplaw.{name}")
        raise AttributeError(f"module 'steplaw' has no attribute {name!r}")
