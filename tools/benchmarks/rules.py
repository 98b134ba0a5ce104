"""The default check of a NumPy class for each newer rule, over that of AdamW. Whole processes."""

import subprocess
import sys
from functools import partial

from tests.subjects import subjects_in
from tests.subjects.newer import base
from tools.benchmarks import timing


def main():
    print(timing.hardware())
    subjects = {each.rule: f"{base.__name__}:{each.__name__}" for each in subjects_in(base)}
    subjects["adamw"] = "tests.subjects.adaptive:AdamW"
    run = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    works = {
        rule: partial(run, [sys.executable, "-m", "steplaw", "check", rule, subject])
        for rule, subject in subjects.items()
    }
    seconds = timing.interleaved(works, rounds=1, warm_up=0)
    for rule in subjects:
        timing.report_ratio(f"check {rule} / check adamw", seconds[rule], seconds["adamw"], 3)


if __name__ == "__main__":
    main()
