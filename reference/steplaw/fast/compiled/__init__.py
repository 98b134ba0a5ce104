"""With the extra `steplaw[jit]`, a step becomes one loop of machine code. No rule is stated here.

`tracing` runs a rule's NumPy step on symbols. `loops` and `instructions` write what it did as
LLVM's assembly, `machine` compiles that, `code_cache` keeps it, and `passes` calls it. `library`
decides when it pays.
"""
