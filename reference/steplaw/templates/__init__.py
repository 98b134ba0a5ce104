"""The starting points that `steplaw init` writes, as {file name: text}."""

from collections.abc import Callable, Iterable
from importlib.resources import files
from string import Template

from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FLOAT32, Format
from steplaw.oracle.rule import CheckedRule

__all__ = ["LANGUAGES", "check_command"]

_C_TYPES = {"float32": "float", "float64": "double"}


def check_command(rule: CheckedRule, fmt: Format) -> str:
    """Up to the subject."""
    return f"steplaw check {rule.arguments[0]}" + (f" --dtype {fmt.name}" if fmt != FLOAT32 else "")


def _c(rule: CheckedRule, fmt: Format) -> dict[str, str]:
    arrays = rule.cell_state
    numbers = [name for name in rule.state if name not in arrays]
    header = _filled(
        "steplaw.h",
        rule=rule.name,
        format=fmt.name,
        cell=_C_TYPES.get(fmt.name, "uint16_t"),
        cell_remark="" if fmt.name in _C_TYPES else " /* its bits, for the step to convert */",
        bits=8 * dtype_of(fmt).itemsize,
        options=_rows(f"{o.name}, {float(rule.assumed.get(o.name, 0))!r}" for o in rule.options),
        arrays=_rows(arrays),
        numbers=_rows(f"{'int64_t' if n in rule.counters else 'double'}, {n}" for n in numbers),
    )
    has_own_inputs = rule.takes_two_gradients or rule.setting_keywords
    offer = {
        "rules": [rule.name] if has_own_inputs else [],
        "options": [option.name for option in rule.options],
        "changeable": [option.name for option in rule.options if option.changeable],
        "features": ["save", "state"] if rule.state else ["save"],
    }
    lines = (f'    "{kind} {" ".join(names)}\\n"' for kind, names in offer.items() if names)
    state = [*(f"p->{name}[i]" for name in arrays), *(f"p->{name}" for name in numbers)]
    remarks = {
        "p->previous is the same sample's gradient at the previous point.": (
            rule.takes_two_gradients
        ),
        'Add "sparse" to the features to get gradients with p->rows.': rule.takes_sparse,
    }
    kernel = _filled(
        "kernel.c",
        rule=rule.name,
        check=check_command(rule, fmt),
        offer=" \\\n".join(lines),
        options=", ".join(f"o->{option.name}" for option in rule.options),
        state=", ".join([*state, "p->started"]) + "; all zero at first",
        remarks=_remarks(" * ", remarks),
        body=_filled("train.c" if rule.setting_keywords else "step.c").rstrip(),
    )
    return {"kernel.c": kernel, "steplaw.h": header}


def _python(rule: CheckedRule, fmt: Format) -> dict[str, str]:
    options, indent = rule.options, " " * 8
    keywords = (
        o.name if o.name not in rule.assumed else f"{o.name}={o.default!r}" for o in options
    )
    remarks = {
        "h is the same sample's gradient at the previous point.": rule.takes_two_gradients,
        "A method step_sparse would get None or (rows, g) for each p.": rule.takes_sparse,
    }
    subject = _filled(
        "trainer.py" if rule.setting_keywords else "optimizer.py",
        rule=rule.name,
        check=check_command(rule, fmt),
        signature="\n".join(f"{indent}{keyword}," for keyword in keywords),
        assignments="\n".join(f"{indent}self.{o.name} = {o.name}" for o in options),
        gradients="grads, previous" if rule.takes_two_gradients else "grads",
        each="g, h" if rule.takes_two_gradients else "g",
        state=", ".join(rule.state) or "nothing",
        remarks=_remarks(f"{indent}    # ", remarks),
    )
    return {"subject.py": subject}


LANGUAGES: dict[str, Callable[[CheckedRule, Format], dict[str, str]]] = {"c": _c, "python": _python}


def _filled(name: str, **values: object) -> str:
    return Template(files(__name__).joinpath(f"{name}.in").read_text("utf-8")).substitute(values)


def _rows(rows: Iterable[str]) -> str:
    return "".join(f" \\\n    X({row})" for row in rows)


def _remarks(prefix: str, remarks: dict[str, bool]) -> str:
    return "".join(f"\n{prefix}{text}" for text, applies in remarks.items() if applies)
