"""How often a check names the true cause of a slip that nobody has seen, and how often a false one.

`python -m tools.benchmarks.causes [SEED] [SUBJECTS]` lists each subject that gets no true cause.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

from tests.diagnosis.truth import FALSE, NONE, PARTLY, TRUE, UNSEEN, faulty_subjects, graded
from tests.subjects.mutants import RIGHT

WAYS = {
    "float32": {},
    "float32 --quick": {"quick": True},
    "float32 --quick --no-shrink": {"quick": True, "shrinks": False},
    "bfloat16 --quick": {"dtype": "bfloat16", "quick": True},
    "bfloat16 --quick --no-shrink": {"dtype": "bfloat16", "quick": True, "shrinks": False},
}


def grades_of_a_round(seed):
    """One subject of each rule, with two of the ways each."""
    grades, ways = [], list(WAYS)
    for turn, (subject, slip) in enumerate(islice(faulty_subjects(seed), len(RIGHT)), seed):
        for way in (ways[turn % 2], ways[2 + (turn + seed) % 3]):
            grade, lines = graded(subject, **WAYS[way])
            grades.append((way, grade))
            if grade == FALSE or (grade != TRUE and way in ways[:2]):
                print(f"{grade}, {way}, round {seed}: {slip}", *lines, sep="\n    ", flush=True)
    return grades


def main(seed=0, subjects=315):
    seeds = [1000 * seed + number for number in range(-(-subjects // len(RIGHT)))]
    with ProcessPoolExecutor() as pool:
        counts = Counter(each for grades in pool.map(grades_of_a_round, seeds) for each in grades)
    grades = (TRUE, PARTLY, NONE, FALSE, UNSEEN)
    print(f"{'':<30}" + "".join(f"{grade:>8}" for grade in grades))
    for way in WAYS:
        print(f"{way:<30}" + "".join(f"{counts[way, grade]:>8}" for grade in grades))
    return any(counts[way, FALSE] for way in WAYS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
