"""A whole check under each contract, over the plain check of the same subject."""

from functools import partial

import steplaw
from tests.precision.contracts import contract_of
from tests.subjects import storing
from tools.benchmarks import timing

SUBJECTS = (storing.AdamW, storing.Master, storing.Kahan, storing.AddsNoise, storing.EightBit)


def main():
    print(timing.hardware())
    for subject in SUBJECTS:
        contract = contract_of(subject.keeps)
        # A code must be declared for its subject to pass, and a failing check does other work.
        plain = storing.AdamW if subject is storing.EightBit else subject
        check = partial(steplaw.check, "adamw", dtype="bfloat16")
        works = {
            "plain": partial(check, plain),
            "held": partial(check, subject, precision=contract),
        }
        seconds = timing.interleaved(works, rounds=1, warm_up=0)
        timing.report_ratio(
            f"{subject.keeps} / nothing declared", seconds["held"], seconds["plain"], 3
        )


if __name__ == "__main__":
    main()
