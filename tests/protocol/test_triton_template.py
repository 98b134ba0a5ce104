"""What `steplaw init triton` writes. It is compiled for a GPU, but runs only in the interpreter."""

import importlib.util

import pytest

from steplaw import check
from tests.protocol.templates import failures, runs_of_the_manual, written

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton"),
]
DEEP = pytest.mark.slow


def checked(directory, rule, dtype="float32", edits=(), **how):
    source = written(directory, "kernel.py", "triton", "--rule", rule, edits=edits)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        return check(rule, f"{source}:step", dtype=dtype, arrays="torch", quick=True, **how)


def test_the_manual_without_a_device(tmp_path):
    on_a_gpu, interpreted = runs_of_the_manual(tmp_path, "triton")
    assert on_a_gpu.returncode == 2 and "no device cuda" in on_a_gpu.stderr
    assert interpreted.returncode == 0, interpreted.stdout
    assert "options not offered" not in interpreted.stdout


@DEEP
@pytest.mark.parametrize(("rule", "dtype"), [("sgd", "float32"), ("adam", "float16")])
def test_the_kernel_is_right(tmp_path, rule, dtype):
    report = checked(tmp_path, rule, dtype)
    assert report, str(report)


@DEEP
def test_in_bfloat16_only_the_truncation_of_the_interpreter_fails(tmp_path):
    assert list(failures(checked(tmp_path, "adamw", "bfloat16"))) == ["store-truncates"]


@pytest.mark.parametrize(
    ("right", "wrong", "case", "finding"),
    [
        ("tl.sqrt(v) / root + eps", "(tl.sqrt(v) + eps) / root", "rule", "eps-before-correction"),
        ("i < size", "i <= size", "behaviour/sizes", "out-of-bounds"),
    ],
    ids=["formula", "mask"],
)
def test_a_planted_fault_is_named(tmp_path, right, wrong, case, finding):
    report = checked(tmp_path, "adam", edits={right: wrong}, case=case, device="cpu", shrink=False)
    assert list(failures(report)) == [finding]


@pytest.mark.parametrize(
    ("rule", "cell"),
    [
        ("adam", "fp32"),
        ("sgd", "bf16"),
        pytest.param("adamw", "fp16", marks=DEEP),
    ],
)
def test_it_compiles_for_a_gpu(tmp_path, monkeypatch, rule, cell):
    """The interpreter runs Python that the compiler may refuse."""
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    source = written(tmp_path, "kernel.py", "triton", "--rule", rule)
    spec = importlib.util.spec_from_file_location("kernel", source)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    kernel = module.sgd if rule == "sgd" else module.adam

    names = kernel.arg_names
    constants = {name: name != "FIRST" for name in names if name.isupper()} | {
        "BLOCK": module.BLOCK
    }
    types = dict.fromkeys(names, "fp32") | dict.fromkeys(constants, "constexpr") | {"size": "i32"}
    types |= dict.fromkeys(names[: names.index("size")], f"*{cell}")
    program = triton.compiler.ASTSource(kernel, types, constants)
    assert triton.compile(program, target=GPUTarget("cuda", 80, 32)).asm["cubin"]
