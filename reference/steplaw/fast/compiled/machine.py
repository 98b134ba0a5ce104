"""Turns LLVM's assembly into machine code for this processor, and keeps that on disk.

Only this module imports llvmlite. One thread uses it at a time.
"""

import os
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from steplaw.atomic import replacing

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_TRIPLE, _PROCESSOR = llvm.get_process_triple(), llvm.get_host_cpu_name()
_FEATURES = llvm.get_host_cpu_features()
_DIGEST_BYTES = sha256().digest_size
_NO_CACHE = (OSError, RuntimeError)  # the second where the user has no home


def is_supported() -> bool:
    """Without instructions for fma and float16, the code would need a runtime library."""
    if _TRIPLE.startswith("x86_64"):
        return all(_FEATURES.get(name) for name in ("avx2", "fma", "f16c"))
    return bool(_TRIPLE.startswith(("aarch64", "arm64")))


def address_of(assembly: str) -> int:
    """That of the module's function `run`, which lasts as long as the process."""
    origin = (
        llvmlite.__version__,
        llvm.llvm_version_info,
        _TRIPLE,
        _PROCESSOR,
        _FEATURES.flatten(),
    )
    name = "run_" + sha256(repr((origin, assembly)).encode()).hexdigest()
    machine, engine = _machine_and_engine()
    if not engine.get_function_address(name):
        if (code := _cached(name)) is None:
            code = _compiled(machine, assembly.replace("@run(", f"@{name}("))
            _keep(name, code)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return int(engine.get_function_address(name))


@cache
def _machine_and_engine() -> tuple[Any, Any]:
    """The one writes code, and the other owns the memory that it runs in."""
    target = llvm.Target.from_triple(_TRIPLE)
    machine = target.create_target_machine(_PROCESSOR, _FEATURES.flatten(), jit=True)
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def _compiled(machine: Any, assembly: str) -> bytes:
    """The loops are already in vectors, so LLVM's optimizer has nothing to add but time."""
    module = llvm.parse_assembly(assembly)
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    module.verify()
    return bytes(machine.emit_object(module))


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steplaw", "loops-1")


def _cached(name: str) -> bytes | None:
    """A file starts with the digest of the rest, so that damaged code is never run."""
    with suppress(*_NO_CACHE):
        content = (_folder() / name).read_bytes()
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if digest == sha256(code).digest():
            return code
    return None


def _keep(name: str, code: bytes) -> None:
    with suppress(*_NO_CACHE):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(_folder() / name) as draft:
            draft.write_bytes(sha256(code).digest() + code)
