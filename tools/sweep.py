"""Reads the formula of each optimizer in three libraries. It prints the table of docs/show.md.

With `-v`, it prints a line for each. Only `--check` fills the last column, which takes minutes.
"""

import inspect
import sys
import time
import warnings
from collections import Counter

import steplaw
from steplaw.tracing.showing import shown
from steplaw.tracing.subject import subject_of
from tools.pages.markup import table


def of_pytorch_optimizer():
    import pytorch_optimizer

    classes = {each.__name__ for each in pytorch_optimizer.optimizer.OPTIMIZERS.values()}
    return "pytorch_optimizer", sorted(classes & vars(pytorch_optimizer).keys())


def of_timm():
    from tools.findings import timm_optim

    return timm_optim.__name__, sorted(timm_optim.classes())


def of_optax():
    import optax

    functions = inspect.getmembers(optax, inspect.isfunction)
    aliases = [name for name, each in functions if each.__module__ == "optax._src.alias"]
    others = inspect.getmembers(optax.contrib, inspect.isfunction)
    rated = [name for name, each in others if "learning_rate" in inspect.signature(each).parameters]
    return "optax", [*aliases, *(f"contrib.{name}" for name in rated)]


LIBRARIES = {"pytorch_optimizer": of_pytorch_optimizer, "timm": of_timm, "optax": of_optax}


def outcome(name, checks):
    start = time.process_time()
    try:
        with steplaw.loading.loaded(name) as target:
            found = shown(subject_of(name, target, {}), None, names_rule=False)
    except steplaw.CheckError as error:
        return "refused", time.process_time() - start, str(error)
    seconds = time.process_time() - start
    if not checks:
        return "read", seconds, ""
    try:
        report = steplaw.check(found.rule, name, quick=True, shrink=False, jobs=0)
    except steplaw.CheckError as error:
        return "no verdict", seconds, str(error)
    failures = [each.id for each in report.findings if each.severity == "failure"]
    return "conforms" if report.conforms else "fails", seconds, " ".join(failures)


def main(arguments):
    warnings.simplefilter("ignore")
    rows = []
    for library in [each for each in LIBRARIES if each in arguments] or LIBRARIES:
        module, names = LIBRARIES[library]()
        counts, quick = Counter(), 0
        for name in names:
            what, seconds, words = outcome(f"{module}:{name}", "--check" in arguments)
            counts[what] += 1
            quick += what != "refused" and seconds <= 2
            if "-v" in arguments:
                print(f"{name:<29}{what:<11}{seconds:5.1f} s  {words}", flush=True)
        read = len(names) - counts["refused"]
        rows.append([library, *map(str, (len(names), read, quick, counts["conforms"]))])
    print(table(["library", "optimizers", "read", "within 2 s", "conform to their own rule"], rows))


if __name__ == "__main__":
    main(sys.argv[1:])
