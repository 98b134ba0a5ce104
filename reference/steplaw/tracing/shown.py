"""What `show` gives."""

from dataclasses import dataclass

from steplaw.rules.lookup import rule_named
from steplaw.rules.rule import Rule


@dataclass(frozen=True)
class Shown:
    """The update that some code computes. As a string, it is what `steplaw show` prints."""

    text: str
    source: str  # of a Python file that has it as `RULE`
    built_in: str | None = None  # the rule that it is, if algebra has shown that
    is_same: bool | None = None  # as the rule that it was held against. None: it cannot tell

    @property
    def rule(self) -> Rule:
        return rule_in(self.source)

    def __str__(self) -> str:
        return self.text


def rule_in(source: str) -> Rule:
    names: dict[str, Rule] = {}
    exec(compile(source, "<the rule that was read>", "exec"), names)
    return rule_named(names["RULE"])
