"""Each way for a file to be wrong gets an error that names it."""

import hashlib
import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from steplaw import checkpoint
from steplaw.checkpoint import CheckpointError
from tests.regression.test_checkpoint import VERSION_1

GOOD = VERSION_1.read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bad.safetensors"


def rewrite(path, edit=lambda manifest: None, tensors=(), **changes):
    """The good file as a faulty writer would make it: with a checksum that matches."""
    metadata = safe_open(VERSION_1, "numpy").metadata()
    manifest = json.loads(metadata["manifest"])
    edit(manifest)
    text = json.dumps(manifest)
    metadata |= {"manifest": text, "checksum": hashlib.sha256(text.encode()).hexdigest()}
    save_file(load_file(VERSION_1) | dict(tensors), path, metadata | changes)


def runs(manifest):
    """[0, 16) and [16, 24) of the parameters."""
    return manifest["partitions"][0]["runs"]


def test_another_writer_of_the_documented_format_is_accepted(path):
    rewrite(path)
    assert checkpoint.read(path).parameters[0] == 0.1


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: runs(m)[1].update(start=8), r"overlap: bytes \[8, 24\) of parameters"),
        (lambda m: runs(m).append(runs(m)[1]), "intervals overlap"),
        (lambda m: runs(m)[0].update(stop=8), r"missing: bytes \[8, 16\) of parameters"),
        (lambda m: runs(m).pop(), r"missing: bytes \[16, 24\)"),
        (lambda m: runs(m).pop(0), r"missing: bytes \[0, 16\)"),
        (lambda m: runs(m)[0].update(stop=12), "cut through a coordinate"),
        (lambda m: runs(m)[1].update(stop=32), "no part of its 24 bytes"),
        (lambda m: m["regions"][1].update(size=16), "wrong region size: scaled-.* has 16 bytes"),
        (lambda m: m.update(coordinates=4), "wrong region size: .* 4 coordinates need 32"),
        (lambda m: m["regions"][0].update(encoding="f64-be"), "the regions are .*f64-be"),
        (lambda m: m["regions"].reverse(), "the regions are"),
        (lambda m: m["partitions"].pop(), "each region needs one partition"),
        (lambda m: m["prefix"].pop("cursor"), "lacks its cursor"),
        (lambda m: m["prefix"].update(epoch=-1), "epoch must be a whole number"),
        (lambda m: m["options"].update(lr="-0x1p0"), "lr must not be below zero"),
        (lambda m: m.pop("regions"), "malformed: KeyError..regions"),
        (lambda m: m.update(coordinates="3"), "'3' is not a whole number"),
    ],
)
def test_a_wrong_manifest(path, edit, cause):
    rewrite(path, edit)
    with pytest.raises(CheckpointError, match=f"bad.safetensors: .*{cause}"):
        checkpoint.read(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": "2"}, "version '2' is newer; steplaw reads 1"),
        ({"version": "2", "manifest": "in another syntax"}, "is newer"),
        ({"version": "0"}, "version '0' is unknown"),
        ({"format": "pt"}, "does not name the format"),
        ({"checksum": "0" * 64}, "manifest does not match its checksum"),
        ({"tensors": {"parameters": np.zeros(2)}}, r"wrong region size: .* shape \[2\]"),
        ({"tensors": {"parameters": np.zeros(3, np.int64)}}, "stored as I64"),
        ({"tensors": {"parameters": np.zeros(3)}}, r"\[0, 16\) of parameters .* altered"),
        ({"tensors": {"bias": np.zeros(3)}}, "its tensors are .*bias"),
    ],
)
def test_a_wrong_container(path, changes, cause):
    rewrite(path, **changes)
    with pytest.raises(CheckpointError, match=cause):
        checkpoint.read(path)


def test_a_file_cut_at_any_byte(path):
    for length in range(len(GOOD)):
        path.write_bytes(GOOD[:length])
        with pytest.raises(CheckpointError, match="truncated"):
            checkpoint.read(path)


@pytest.mark.parametrize(
    "content",
    [GOOD + b"\n", b"\xef\xbb\xbf" + GOOD, GOOD.decode(errors="replace").encode()],
    ids=["final newline", "byte order mark", "decoded as UTF-8"],
)
def test_a_file_that_was_handled_as_text(path, content):
    path.write_bytes(content)
    with pytest.raises(CheckpointError, match="not a safetensors file"):
        checkpoint.read(path)


def test_a_bit_flipped_in_any_byte(path):
    for position in range(len(GOOD)):
        altered = bytearray(GOOD)
        altered[position] ^= 1 << position % 8
        path.write_bytes(altered)
        with pytest.raises(CheckpointError):
            checkpoint.read(path)


def test_a_path_that_is_no_file_gets_the_systems_error(path):
    with pytest.raises(FileNotFoundError):
        checkpoint.read(path)
    with pytest.raises(IsADirectoryError):
        checkpoint.read(path.parent)
