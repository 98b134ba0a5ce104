"""Resuming, the layout of a file, and one owner's part of it."""

import os
import struct
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file

from steplaw import checkpoint, fast, optim
from steplaw.checkpoint import Checkpoint, CheckpointError, Progress, files
from tests.fast.runs import bits
from tests.regression.problems import Problem, everything, placements, problems, small

VERSION_1 = Path(__file__).with_name("version-1.safetensors")
OPTIONS = {"lr": 0.25, "momentum": 0.5, "eps": 1e-10, "accumulator": "momentum"}

packages = st.sampled_from([fast, optim])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints") / "run.safetensors"


def runs_of(coordinates):
    return mock.patch.object(files, "RUN_COORDINATES", coordinates)


def assert_resumes(path, problem, stop, first, second):
    """`first` and `second` are each a package and a placement."""
    checkpoint.save(path, problem.trainer(*first, steps=stop))
    blank = replace(problem, start=np.ones_like(problem.start), options={"lr": 7})
    resumed = blank.trainer(*second)
    checkpoint.restore(path, resumed)
    unbroken = problem.trainer(optim, steps=stop)
    for _ in range(3):
        assert everything(resumed) == everything(unbroken)
        resumed.step()
        unbroken.step()


@pytest.mark.slow
@settings(max_examples=3 * settings().max_examples)
@given(st.data(), problems(), st.integers(0, 7), st.sampled_from([1 << 16, 1, 2]))
def test_a_run_resumed_under_any_placement_has_the_bits_of_an_unbroken_one(
    path, data, problem, stop, run_length
):
    owners = st.tuples(packages, placements(problem.start.size))
    with runs_of(run_length):
        assert_resumes(path, problem, stop, data.draw(owners), data.draw(owners))


@given(st.data(), st.integers(0, 2), st.sampled_from(["momentum", "adagrad"]))
def test_so_has_one_made_of_special_values(path, data, stop, accumulator):
    cells = st.sampled_from([-0.0, 0.0, 1.0, np.inf, -np.inf, np.nan, 5e-324])
    start, row = (np.array(data.draw(st.tuples(cells, cells, cells))) for _ in range(2))
    options = {"lr": data.draw(cells.filter(lambda lr: lr != -np.inf)), "accumulator": accumulator}
    problem = Problem(start, row[None], np.array([data.draw(cells)]), options)
    owners = st.tuples(packages, placements(3))
    assert_resumes(path, problem, stop, data.draw(owners), data.draw(owners))


@given(st.data(), st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=9), st.integers(1, 4))
def test_an_owner_reads_the_words_that_were_written(path, data, words, run_length):
    """Any word, so the payloads of NaNs too."""
    vector = np.array(words, np.uint64).view(np.float64)
    with runs_of(run_length):
        checkpoint.write(path, Checkpoint(vector, vector[::-1], Progress(1, 2, 0), OPTIONS))
    for held in data.draw(placements(len(words))):
        part = checkpoint.read(path, held)
        assert part.parameters.tobytes() == vector[held].tobytes()
        assert part.accumulators.tobytes() == vector[::-1][held].tobytes()
        assert (part.progress, part.options) == (Progress(1, 2, 0), OPTIONS)


def test_an_owner_reads_only_the_runs_that_hold_its_coordinates(path):
    with runs_of(2):
        checkpoint.write(path, Checkpoint(np.arange(6.0), np.arange(6.0), Progress(), OPTIONS))
    path.write_bytes(path.read_bytes()[:-1] + b"\0")  # the last accumulator
    assert checkpoint.read(path, [3, 0]).accumulators.tolist() == [3, 0]
    with pytest.raises(CheckpointError, match=r"bytes \[32, 48\) of scaled-gradient-accumulators"):
        checkpoint.read(path, [4])
    with pytest.raises(ValueError, match="coordinate 6, but there are 6"):
        checkpoint.read(path, [6])


def test_two_coordinates_have_the_upstream_layout(path):
    checkpoint.write(path, Checkpoint(np.array([1.0, 2]), np.array([3.0, 4]), Progress(), OPTIONS))
    manifest = checkpoint.describe(path)
    assert [(region.name, region.encoding, region.size) for region in manifest.regions] == [
        ("parameters", "f64-le", 16),
        ("scaled-gradient-accumulators", "f64-le", 16),
    ]
    partitions = [(each.region, list(each.intervals())) for each in manifest.partitions]
    assert partitions == [(0, [(0, 8), (8, 16)]), (1, [(0, 8), (8, 16)])]
    assert path.read_bytes().endswith(struct.pack("<4d", 1, 2, 3, 4))
    assert path.read_bytes().count(b"cursor") == 1
    assert load_file(path)["parameters"].tolist() == [1, 2]


def test_a_version_1_file_is_still_read():
    stored = checkpoint.read(VERSION_1)
    assert bits(stored.parameters) == bits([0.1, -0.0, np.inf])
    assert bits(stored.accumulators) == bits([np.nan, 5e-324, -2.5])
    assert (stored.progress, stored.options) == (Progress(epoch=3, update=7, cursor=1), OPTIONS)


def test_a_change_to_what_is_written_needs_a_new_version(path):
    with runs_of(2):
        checkpoint.write(path, checkpoint.read(VERSION_1))
    assert safe_open(path, "numpy").metadata() == safe_open(VERSION_1, "numpy").metadata()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ((np.ones(2), np.ones((2, 2)), np.ones(2)), "3 coordinates, but the trainer has 2"),
        ((np.ones(3), np.ones((1, 3)), np.ones(1)), "cursor 1 is past the 1 rows"),
        ([np.ones(shape, np.float32) for shape in (3, (2, 3), 2)], "would be rounded in float32"),
    ],
)
def test_a_trainer_that_does_not_fit_is_left_as_it_was(arrays, cause):
    trainer = Problem(*arrays, OPTIONS).trainer(fast)
    before = everything(trainer)
    with pytest.raises(ValueError, match=cause):
        checkpoint.restore(VERSION_1, trainer)
    assert everything(trainer) == before


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    real, link, plain = tmp_path / "real", tmp_path / "latest", tmp_path / "plain"
    checkpoint.save(real, small().trainer(fast))
    plain.touch()
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    link.symlink_to(real)
    checkpoint.save(os.fspath(link), small().trainer(fast, steps=1))
    assert checkpoint.read(real).progress.update == 1
    assert real.stat().st_mode & 0o777 == 0o640
