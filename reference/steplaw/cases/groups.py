"""Parameter groups: options of their own, a late start, a change to one of them, and resuming."""

from collections.abc import Iterator
from functools import partial

from steplaw.cases.builder import Builder, Shape
from steplaw.cases.case import AddGroup, Case, Configure, Operation, Resume, Step
from steplaw.cases.check import BEHAVIOUR, Check

SHAPES: list[Shape] = [(3,), (3,), (2, 2), (3,)]  # the middle group has two


def _steps(b: Builder, count: int, joined: int = len(SHAPES)) -> list[Step]:
    return [
        b.step(b.integers(shape) if index < joined else None for index, shape in enumerate(SHAPES))
        for _ in range(count)
    ]


def own_options(b: Builder) -> Iterator[Case]:
    """The middle group differs in one option, and the last must not inherit that."""
    for option in b.rule.options:
        on = next(each for each in b.richest if option.off is None or option.name in each)
        values = {"off": option.off} | ({} if option.is_flag else {"other": option.dyadic[1]})
        for label, value in values.items():
            if value is None or b.rule.refusal({**b.dyadic_options(on), option.name: value}):
                continue
            groups: list[Operation] = [AddGroup(2, {option.name: value}), AddGroup(1, {})]
            operations, about = [*groups, *_steps(b, 3)], (option.name,)
            yield b.dyadic_case(f"{option.name}.{label}", on, SHAPES, operations, about=about)


def changing_groups(b: Builder) -> Iterator[Case]:
    rate = b.rule.rate
    for on in b.extremes:
        middle, last = AddGroup(2, b.dyadic_options(on, 1)), AddGroup(1, {})
        late: list[Operation] = [*_steps(b, 1, joined=1), middle, *_steps(b, 1, joined=3), last]
        late += _steps(b, 2)
        runs: dict[str, list[Operation]] = {"added-late": late}
        runs["resumed"] = [middle, last, *_steps(b, 1), Resume(), *_steps(b, 2)]
        runs["added-after-resuming"] = [*late[:3], Resume(), *late[3:]]
        changed_groups = [0, 1, 2, None] if rate.changeable else []
        for group in changed_groups:
            change = Configure({rate.name: rate.dyadic[0] / 2}, group)
            runs[f"changed-{group}"] = [middle, last, *_steps(b, 1), change, *_steps(b, 1)]
            if group == 1:
                runs["changed-and-resumed"] = [*runs["changed-1"], Resume(), *_steps(b, 1)]
        for label, operations in runs.items():
            yield b.dyadic_case(label.replace("None", "all"), on, SHAPES, operations)


def late_group(b: Builder) -> Iterator[Case]:
    """Its last parameter has another `t` under each value of the choice `count`."""
    steps: list[Operation] = [*_steps(b, 1, joined=1), AddGroup(3, {}), *_steps(b, 1, joined=3)]
    yield b.dyadic_case("", b.richest[0], SHAPES, [*steps, *_steps(b, 2)])


_check = partial(
    Check, BEHAVIOUR, clause="conformance#parameter-groups", needs="add_group", feature="groups"
)
CHECKS = (_check("group-options", own_options), _check("changing-groups", changing_groups))
OF_COUNTS = _check("late-group", late_group, tells_rules_apart=True)
