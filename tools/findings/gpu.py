"""Checks PyTorch's CUDA paths, and the CUDA and Triton templates, on this machine's GPU."""

import subprocess
import sys
import tempfile

from tools.findings.rows import CLASSES

PATHS = ("foreach=False", "foreach=True", "fused=True", "capturable=True")
LACKING = {("rmsprop", "fused=True"), ("sgd", "capturable=True"), ("adagrad", "capturable=True")}
COMMANDS = [
    *(
        f"steplaw check {rule} torch.optim:{name} --with {path} --device cuda --quick"
        for rule, name in CLASSES.items()
        for path in PATHS
        if (rule, path) not in LACKING
    ),
    "steplaw init cuda --rule adamw && nvcc -O2 -arch=native kernel.cu -o kernel"
    " && steplaw check adamw -- ./kernel",
    "steplaw init triton --rule adamw"
    " && steplaw check adamw kernel.py:step --arrays torch --device cuda",
]


def main():
    """Prints every report. The exit status is the highest of the commands'."""
    statuses = []
    with tempfile.TemporaryDirectory() as directory:
        for command in COMMANDS:
            print(f"\n$ {command}", flush=True)
            statuses.append(subprocess.run(command, shell=True, cwd=directory).returncode)
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
