"""Whatever stops a save, the file is the old checkpoint or the new one."""

import contextlib
import itertools
import multiprocessing
import os
import random
import resource
import signal
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from steplaw import checkpoint
from steplaw.checkpoint import Checkpoint, Progress

COORDINATES = 200_000
OPTIONS = {"lr": 1.0, "momentum": 0.0, "eps": 0.0, "accumulator": "momentum"}


def generation(number):
    """Every cell depends on the number, so that a mix of two generations would show."""
    vector = np.arange(float(COORDINATES)) + number
    return Checkpoint(vector, -vector, Progress(update=number), OPTIONS)


def whole_generation(path):
    stored = checkpoint.read(path)
    expected = generation(stored.progress.update)
    assert np.array_equal(stored.parameters, expected.parameters)
    assert np.array_equal(stored.accumulators, expected.accumulators)
    return stored.progress.update


@pytest.fixture
def path(tmp_path):
    checkpoint.write(tmp_path / "run", generation(0))
    return tmp_path / "run"


def assert_untouched(path):
    assert whole_generation(path) == 0
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"accumulators": np.zeros(3)}, "wrong region size: 3 accumulators"),
        ({"parameters": np.zeros((2, 2))}, "parameters must be a vector"),
        ({"parameters": np.zeros(COORDINATES, int)}, "parameters has dtype int64"),
        ({"options": OPTIONS | {"decay": 1}}, "no option 'decay'"),
    ],
)
def test_a_bad_checkpoint_is_not_written(path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        checkpoint.write(path, replace(generation(1), **changes))
    assert_untouched(path)


def test_running_out_of_room_halfway(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            checkpoint.write(path, generation(1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_untouched(path)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_draft_that_was_not_synced_replaces_nothing(path, error):
    with mock.patch("os.fsync", side_effect=error), pytest.raises(error):
        checkpoint.write(path, generation(1))
    assert_untouched(path)


def test_the_draft_is_synced_before_the_rename_and_the_directory_after(path):
    synced = []

    def record(descriptor):
        synced.append((os.fstat(descriptor).st_ino, whole_generation(path)))

    with mock.patch("os.fsync", record):
        checkpoint.write(path, generation(1))
    assert synced == [(path.stat().st_ino, 0), (path.parent.stat().st_ino, 1)]


def save_forever(path, announcements):
    """Announces each generation before saving it. It ends when no one listens any more."""
    for number in itertools.count(checkpoint.describe(path).prefix.update + 1):
        made = generation(number)
        announcements.send(number)
        checkpoint.write(path, made)


@pytest.mark.slow
def test_a_hundred_kills_at_random_moments(path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "steplaw.checkpoint"])
    moments, generations_behind = random.Random(0), set()
    for _ in range(100):
        heard, announcements = context.Pipe(duplex=False)
        saver = context.Process(target=save_forever, args=(path, announcements))
        with announcements:
            saver.start()
        with heard, contextlib.suppress(EOFError):
            heard.recv()
            began = time.perf_counter()
            newest = heard.recv()  # one whole save later
            time.sleep(moments.uniform(0, 2) * (time.perf_counter() - began))
            saver.kill()
            while True:
                newest = heard.recv()
        saver.join()
        assert saver.exitcode == -signal.SIGKILL
        generations_behind.add(newest - whole_generation(path))
    assert generations_behind == {0, 1}  # the new one and the old one were seen, and nothing else
