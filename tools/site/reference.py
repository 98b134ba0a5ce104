"""The pages that are made from the code."""

import inspect
from importlib import import_module

from typer.main import get_command

from steplaw.cli import EXAMPLES, app
from steplaw.optim import SGD
from tools.pages.markup import table

MODULES = "optim fast checkpoint strategies upstreams.autodiff upstreams.bendtorch upstreams.caffe2"
MODULES = ["steplaw", *(f"steplaw.{x}" for x in f"{MODULES} upstreams.executorch".split())]
PARTLY_PUBLIC = {
    "Rule": "name, *, options, step, state, choices, ranks, read_from, without, copies_parameter",
    "Option": "name, default, *, domain, changeable, aliases, dyadic, realistic, unusual",
}
RESULTS = ("Finding", "Identification", "Report", "Shown")  # no user builds one
INTRODUCTION = """The Python API
==============

These names are public, as are the command line and the line protocol. A program that uses only them
keeps working. The optimizers of a module share their methods, which are listed under `SGD`.
"""


def of_the_api():
    parts = [INTRODUCTION]
    for name in MODULES:
        module = import_module(name)
        parts.append(f"{name}\n{'-' * len(name)}\n\n.. currentmodule:: {name}\n")
        for member in module.__all__:
            value = getattr(module, member)
            if member in PARTLY_PUBLIC:
                parts.append(f".. autoclass:: {member}({PARTLY_PUBLIC[member]})\n")
            elif inspect.isclass(value):
                parts.append(_of_a_class(member, value))
            elif inspect.isfunction(value):
                parts.append(f".. autofunction:: {member}\n")
    parts.append(
        "What an audit gives\n-------------------\n\n.. currentmodule:: steplaw.auditing\n"
    )
    parts.append(".. autoclass:: Audit()\n   :members:\n   :undoc-members:\n")
    parts[-1] += "   :exclude-members: watch, conclude\n"
    return "\n".join(parts)


def _of_a_class(name, cls):
    """The optimizers share most of their methods, so each lists only what SGD does not."""
    methods = {x for x, _ in inspect.getmembers(cls, callable) if not x.startswith("_")}
    if name == "SGD" or not {"step", "configure"} <= methods or "weights" in methods:
        flags = ["members:", "undoc-members:"]
        flags += ["inherited-members:", "exclude-members: definition"] * ("configure" in methods)
    else:
        own = sorted(methods - set(dir(SGD)))
        flags = [f"members: {', '.join(own)}"] if own else []
    signature = "()" if name in RESULTS else ""
    return f".. autoclass:: {name}{signature}\n" + "".join(f"   :{each}\n" for each in flags)


def of_the_commands():
    parts, commands = ["# The command line"], get_command(app).commands
    for function, examples in EXAMPLES.items():
        command = commands[function.__name__]
        rows = [[_spelled(each), (each.help or "").replace("|", "\\|")] for each in command.params]
        parts += [f"## steplaw {command.name}", inspect.getdoc(function)]
        parts.append("\n".join(["```sh", *examples, "```"]))
        parts += [table(["argument", "meaning"], rows)] if rows else []
    return "\n\n".join(parts) + "\n"


def _spelled(parameter):
    flags = [each for each in (*parameter.opts, *parameter.secondary_opts) if each.startswith("-")]
    words = " ".join(filter(None, [", ".join(flags), parameter.metavar]))
    return "`{}`".format((words or parameter.name.upper()).replace("|", "\\|"))
