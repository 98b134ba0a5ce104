"""What a program says first: what it offers."""

import re
from dataclasses import dataclass, fields

from steplaw.numbers.formats import FORMATS
from steplaw.protocol.words import (
    CASES_HEAD,
    PROGRAM_HEAD,
    VERSION,
    ProtocolError,
    Source,
    next_line,
)
from steplaw.report.describe import as_text

FEATURES = ("save", "state", "sparse")  # assumed of a program whose greeting is not known
MOST_NAMES = 200  # of one kind

# A banner that does not end its line may stand before it.
HEAD = re.compile(rf"{PROGRAM_HEAD}\s+([0-9]{{1,9}})\s*$")
_NAME = re.compile(r"[A-Za-z_][\w.]{0,62}", re.ASCII)
_CHOICES = {"formats": tuple(FORMATS), "features": (*FEATURES, "groups", "mixed", "scaling")}


@dataclass(frozen=True)
class Greeting:
    formats: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    changeable: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()  # none: any that its options suit


def read_greeting(source: Source) -> Greeting:
    _read_head(source)
    said: dict[str, list[str]] = {field.name: [] for field in fields(Greeting)}
    while (line := next_line(source)).verb != "ready":
        if line.verb not in said:
            raise line.error(f"{', '.join(said)} or ready")
        names, choices = said[line.verb], _CHOICES.get(line.verb)
        names += line.rest().split(maxsplit=MOST_NAMES)
        if len(names) > MOST_NAMES or not all(map(_NAME.fullmatch, names)):
            raise line.error(f"at most {MOST_NAMES} names, with spaces between them,")
        if choices and not set(names) <= set(choices):
            raise line.error(f"some of {', '.join(choices)}")
    if not said["formats"]:
        raise ProtocolError('names no formats in its greeting: add a line like "formats float32"')
    return Greeting(**{kind: tuple(names) for kind, names in said.items()})


def _read_head(source: Source) -> None:
    """Whatever a device or a runtime prints before it is passed over."""
    last = ""
    while True:
        try:
            text = source.line()
        except ProtocolError as error:
            printed = f'; its last line was "{as_text(last, 60)}"' if last else ""
            greeting = f'"{PROGRAM_HEAD} {VERSION}"'
            raise ProtocolError(f"gives no greeting {greeting}: it {error}{printed}") from error
        if head := HEAD.search(text):
            if int(head[1]) != VERSION:
                ours = f"this steplaw speaks only version {VERSION}"
                raise ProtocolError(f"speaks version {head[1]} of the protocol, but {ours}")
            return
        if text.split(maxsplit=2) == [CASES_HEAD, str(VERSION)]:
            raise ProtocolError("echoes its input instead of greeting")
        last = text.strip() or last
