"""Training on real data: scikit-learn's copy of the diabetes data of Efron, Hastie, Johnstone and
Tibshirani ("Least Angle Regression", Annals of Statistics, 2004).
"""

import numpy as np
import pytest

from steplaw import fast
from tests.regression.problems import Problem

pytestmark = pytest.mark.live

RATE, DECAY, EPOCHS = 0.003, 0.988, 500


@pytest.mark.slow
def test_training_approaches_the_least_squares_solution():
    features, targets = pytest.importorskip("sklearn.datasets").load_diabetes(return_X_y=True)
    inputs = np.column_stack([features / features.std(axis=0), np.ones(len(targets))])
    solution = np.linalg.lstsq(inputs, targets)[0]
    problem = Problem(np.zeros(11), inputs, targets, {"lr": RATE, "momentum": 0.9})
    trainer, distances = problem.trainer(fast, [[10, 0, 3, 4], [], [1, 2], [5, 6, 7, 8, 9]]), []
    for epoch in range(EPOCHS):
        trainer.configure(lr=RATE * DECAY**epoch)
        for _ in targets:
            trainer.step()
        distances.append(np.linalg.norm(trainer.weights() - solution) / np.linalg.norm(solution))
    every_hundred = distances[99::100]
    print("relative distance after each 100 epochs:", np.round(every_hundred, 5))
    assert every_hundred == sorted(every_hundred, reverse=True)
    errors = [np.mean((inputs @ w - targets) ** 2) for w in (trainer.weights(), solution)]
    print("mean squared error, and the least possible:", np.round(errors, 2))
    assert round(distances[-1], 4) == 0.0096  # as docs/regression.md states
