"""What the oracle and a worker say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass

from steplaw.cases.case import Case, Frame, Stop
from steplaw.subjects.devices.placement import Placement


@dataclass(frozen=True)
class Target:
    name: str
    subject: object  # the object, or the text that names it
    keywords: Mapping[str, object]
    placement: Placement
    jobs: int


@dataclass(frozen=True)
class Use:
    """What the subject is taken for."""

    rule: str | bytes  # the name of a built-in one, or a pickled `Rule`
    choices: tuple[tuple[str, str], ...]
    keywords: tuple[tuple[str, object], ...]  # beside those of the target


@dataclass(frozen=True)
class Request:
    """With no cases, it asks for the subject's offer. Each reply comes with the tag."""

    tag: int
    use: Use
    cases: tuple[Case, ...] = ()


@dataclass(frozen=True)
class CaseEnded:
    """It follows the case's frames."""

    stop: Stop | None
    leaves_thread: bool
    after_stop: Frame | None


@dataclass(frozen=True)
class RunnerEnded:
    status: int


class Loaded:
    pass


class Unpicklable:
    """The subject could not be rebuilt in a new interpreter."""


class DebuggerWanted:
    pass
