"""Checks and audits what runs on a GPU: PyTorch's paths, Optax, CuPy and the two templates.

python -m tools.findings.gpu [TEXT]    only the commands that contain the text
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from time import monotonic

from tools.findings.rows import CLASSES

HERE = Path(__file__).parent
PATHS = ("foreach=False", "foreach=True", "fused=True", "capturable=True")
LACKING = {("rmsprop", "fused=True"), ("sgd", "capturable=True"), ("adagrad", "capturable=True")}
ON_GPU = "--device cuda --quick"
COMMANDS = [
    "steplaw init cuda --rule adamw && nvcc -O2 -arch=native kernel.cu -o kernel"
    " && steplaw check adamw -- ./kernel",
    "steplaw init triton --rule adamw"
    " && steplaw check adamw kernel.py:step --arrays torch --device cuda",
    f"steplaw check adamw optax:adamw --with jit=True {ON_GPU}",
    f"steplaw check adamw {HERE / 'gpu_kernels.py'}:adamw --arrays cupy {ON_GPU}",
    f"{sys.executable} {HERE / 'gpu_audits.py'}",
    f"steplaw check adamw torch.optim:AdamW --with fused=True --dtype bfloat16 {ON_GPU}",
    f"steplaw check muon torch.optim:Muon {ON_GPU}",
    *(
        f"steplaw check {rule} torch.optim:{name} --with {path} {ON_GPU}"
        for rule, name in CLASSES.items()
        for path in PATHS
        if (rule, path) not in LACKING
    ),
]


def run(command):
    start = monotonic()
    with tempfile.TemporaryDirectory() as directory:
        done = subprocess.run(
            command,
            shell=True,
            cwd=directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    seconds = monotonic() - start
    return done.returncode, f"$ {command}\n{done.stdout}status {done.returncode}, {seconds:.0f} s\n"


def main(text=""):
    """Prints each report as it ends. The exit status is the highest of the commands'."""
    statuses = []
    with ThreadPoolExecutor(os.cpu_count() // 3 or 1) as pool:
        for ended in as_completed(pool.submit(run, each) for each in COMMANDS if text in each):
            status, report = ended.result()
            print(report, flush=True)
            statuses.append(status)
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
