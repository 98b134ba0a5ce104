"""The starting points that `steplaw init` writes, as {file name: text}."""

from collections.abc import Callable, Collection, Iterable
from importlib.resources import files
from string import Template

from steplaw.errors import CheckError
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import BFLOAT16, FLOAT32, Format
from steplaw.rules.rule import Rule

__all__ = ["LANGUAGES", "advice"]

_C_TYPES = {"float32": "float", "float64": "double"}
_CUDA_HALVES = {"float16": ("cuda_fp16.h", "__half"), "bfloat16": ("cuda_bf16.h", "__nv_bfloat16")}

# In these languages the step is written out: for each rule, the file that holds it.
_WRITTEN_OUT = ("rust", "cuda", "triton")
_STEPS = {"sgd": "sgd", "adam": "adam", "adamw": "adam"}

_COMMANDS = {
    "c": ("cc -O2 kernel.c -o kernel -lm", "{check} -- ./kernel"),
    "python": ("{check} subject.py:Subject",),
    "rust": ("rustc -O --edition 2021 kernel.rs", "{check} -- ./kernel"),
    "cuda": ("nvcc -O2 -arch=native kernel.cu -o kernel", "{check} -- ./kernel"),
    "triton": (
        "{check} kernel.py:step --arrays torch --device cuda",
        "TRITON_INTERPRET=1 {check} kernel.py:step --arrays torch --quick  # without a GPU",
    ),
}


def advice(language: str, rule: Rule, fmt: Format, source: str) -> list[str]:
    """What to do with the files: a sentence, and then commands."""
    sentence = f"Fill in the step in {source}, then:"
    if language in _WRITTEN_OUT:
        sentence = f"{source} holds a right step, to replace with your own. To check it:"
    return [sentence, *_commands(language, rule, fmt)]


def _commands(language: str, rule: Rule, fmt: Format, prefix: str = "") -> list[str]:
    check = f"steplaw check {rule.arguments[0]}"
    if fmt != FLOAT32:
        check += f" --dtype {fmt.name}"
    commands = [prefix + command.format(check=check) for command in _COMMANDS[language]]
    if language == "triton" and fmt is BFLOAT16:
        return commands[:1]  # its interpreter truncates to bfloat16, so a right kernel fails there
    return commands


def _offer(rule: Rule, *features: str) -> list[str]:
    """Lines of the greeting."""
    has_own_inputs = rule.takes_two_gradients or rule.setting_keywords
    offer = {
        "rules": [rule.name] if has_own_inputs else [],
        "options": [option.name for option in rule.options],
        "changeable": [option.name for option in rule.options if option.changeable],
        "features": ["save", "state", *features] if rule.state else ["save", *features],
    }
    return [f"{kind} {' '.join(names)}" for kind, names in offer.items() if names]


def _offer_macro(rule: Rule) -> str:
    return " \\\n".join(f'    "{line}\\n"' for line in _offer(rule))


def _numbers(rule: Rule) -> list[str]:
    return [name for name in rule.state if name not in rule.cell_state]


def _header(rule: Rule, fmt: Format) -> str:
    numbers = _numbers(rule)
    return _filled(
        "steplaw.h",
        rule=rule.name,
        format=fmt.name,
        cell=_C_TYPES.get(fmt.name, "uint16_t"),
        cell_remark="" if fmt.name in _C_TYPES else " /* its bits, for the step to convert */",
        bits=8 * dtype_of(fmt).itemsize,
        options=_rows(f"{o.name}, {float(rule.assumed.get(o.name, 0))!r}" for o in rule.options),
        arrays=_rows(rule.cell_state),
        numbers=_rows(f"{'int64_t' if n in rule.counters else 'double'}, {n}" for n in numbers),
    )


def _c(rule: Rule, fmt: Format) -> dict[str, str]:
    state = [f"p->{name}[i]" for name in rule.cell_state]
    state += [f"p->{name}" for name in _numbers(rule)]
    remarks = {
        "p->previous is the same sample's gradient at the previous point.": (
            rule.takes_two_gradients
        ),
        'Add "sparse" to the features to get gradients with p->rows.': rule.takes_sparse,
    }
    kernel = _filled(
        "kernel.c",
        rule=rule.name,
        commands="\n".join(_commands("c", rule, fmt, " *     ")),
        offer=_offer_macro(rule),
        options=", ".join(f"o->{option.name}" for option in rule.options),
        state=", ".join([*state, "p->started"]) + "; all zero at first",
        remarks=_remarks(" * ", remarks),
        body=_filled("train.c" if rule.setting_keywords else "step.c").rstrip(),
    )
    return {"kernel.c": kernel, "steplaw.h": _header(rule, fmt)}


def _python(rule: Rule, fmt: Format) -> dict[str, str]:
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
        commands="\n".join(_commands("python", rule, fmt, "    ")),
        signature="\n".join(f"{indent}{keyword}," for keyword in keywords),
        assignments="\n".join(f"{indent}self.{o.name} = {o.name}" for o in options),
        gradients="grads, previous" if rule.takes_two_gradients else "grads",
        each="g, h" if rule.takes_two_gradients else "g",
        state=", ".join(rule.state) or "nothing",
        remarks=_remarks(f"{indent}    # ", remarks),
    )
    return {"subject.py": subject}


def _rust(rule: Rule, fmt: Format) -> dict[str, str]:
    _require("rust", "--dtype", fmt.name, ("float32", "float64"))
    kernel = _filled(
        "rust/kernel.rs",
        rule=rule.name,
        commands="\n".join(_commands("rust", rule, fmt, "//! ")),
        offer="\n".join(_offer(rule, "groups")),
        step=_step("rust", rule),
    )
    plumbing = _filled("rust/steplaw.rs", format=fmt.name, bits=8 * dtype_of(fmt).itemsize)
    return {"kernel.rs": kernel, "steplaw.rs": plumbing}


def _cuda(rule: Rule, fmt: Format) -> dict[str, str]:
    real = _C_TYPES.get(fmt.name, "float")
    include, cell = _CUDA_HALVES.get(fmt.name, (None, real))
    kernel = _filled(
        "cuda/kernel.cu",
        rule=rule.name,
        commands="\n".join(_commands("cuda", rule, fmt, " *     ")),
        offer=_offer_macro(rule),
        include=f"#include <{include}>\n" if include else "",
        cell=cell,
        real=real,
        step=_step("cuda", rule),
    )
    device = _filled("cuda/steplaw_cuda.h")
    return {"kernel.cu": kernel, "steplaw_cuda.h": device, "steplaw.h": _header(rule, fmt)}


def _triton(rule: Rule, fmt: Format) -> dict[str, str]:
    _require("triton", "--dtype", fmt.name, ("float32", "float16", "bfloat16"))
    kernel = _filled(
        "triton/kernel.py",
        rule=rule.name,
        commands="\n".join(_commands("triton", rule, fmt, "    ")),
        step=_step("triton", rule, true="True", false="False"),
    )
    return {"kernel.py": kernel}


LANGUAGES: dict[str, Callable[[Rule, Format], dict[str, str]]] = {
    "c": _c,
    "python": _python,
    "rust": _rust,
    "cuda": _cuda,
    "triton": _triton,
}


def _step(language: str, rule: Rule, true: str = "true", false: str = "false") -> str:
    """`true` and `false` are as the language spells them."""
    _require(language, "--rule", rule.arguments[0], _STEPS)
    decoupled = true if rule.name == "adamw" else false
    return _filled(f"{language}/{_STEPS[rule.name]}", decoupled=decoupled).rstrip()


def _require(language: str, flag: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise CheckError(
            f"there is no {language} kernel for {flag} {value}, only for {', '.join(known)}; "
            "start from one of those, or from `steplaw init c`"
        )


def _filled(name: str, **values: object) -> str:
    return Template(files(__name__).joinpath(f"{name}.in").read_text("utf-8")).substitute(values)


def _rows(rows: Iterable[str]) -> str:
    return "".join(f" \\\n    X({row})" for row in rows)


def _remarks(prefix: str, remarks: dict[str, bool]) -> str:
    return "".join(f"\n{prefix}{text}" for text, applies in remarks.items() if applies)
