"""Turns LLVM's assembly into machine code for this processor.

Only this module imports llvmlite. One thread uses it at a time.
"""

from functools import cache
from hashlib import sha256

import llvmlite
from llvmlite import binding as llvm

from steplaw.fast.compiled import code_cache

OLDEST_LLVMLITE = 0, 45  # an older LLVM cannot read the loops


def address_of(assembly: str) -> int:
    """That of the module's function `run`, which lasts as long as the process.

    Raises where it cannot be made, or could not be run.
    """
    machine, engine, origin = _compiler()
    name = "run_" + sha256(f"{origin}\n{assembly}".encode()).hexdigest()
    if not engine.get_function_address(name):
        llvm.check_jit_execution()  # each time, since a process can give up that right
        if (code := code_cache.read(name)) is None:
            code = _compiled(machine, assembly.replace("@run(", f"@{name}("))
            code_cache.write(name, code)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    if not (address := engine.get_function_address(name)):
        raise RuntimeError("the machine code lacks its function")
    return int(address)


@cache
def _compiler() -> tuple[llvm.TargetMachine, llvm.ExecutionEngine, str]:
    """What writes code, what owns the memory that it runs in, and all that the code depends on."""
    if tuple(map(int, llvmlite.__version__.split(".")[:2])) < OLDEST_LLVMLITE:
        raise RuntimeError(f"llvmlite {llvmlite.__version__} is older than 0.45")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, processor = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features()
    # Without instructions for fma and float16, the code would need a runtime library.
    has_them = all(features.get(name) for name in ("avx2", "fma", "f16c"))
    if not (has_them if triple.startswith("x86_64") else triple.startswith(("aarch64", "arm64"))):
        raise RuntimeError("the processor is neither x86-64 with AVX2 nor ARM64")
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(processor, features.flatten(), jit=True)
    origin = llvmlite.__version__, llvm.llvm_version_info, triple, processor, features.flatten()
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine), repr(origin)


def _compiled(machine: llvm.TargetMachine, assembly: str) -> bytes:
    """The loops are already in vectors, so LLVM's optimizer has nothing to add but time."""
    module = llvm.parse_assembly(assembly)
    module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
    module.verify()
    return bytes(machine.emit_object(module))
