"""Runs every benchmark in this folder, each in a process of its own."""

import pkgutil
import subprocess
import sys
from pathlib import Path

failed = False
for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name not in ("__main__", "timing", "fine_tuning"):
        print(f"\n== {module.name}", flush=True)
        program = f"from {__package__}.{module.name} import main; raise SystemExit(main())"
        failed |= subprocess.run([sys.executable, "-c", program]).returncode != 0
sys.exit(failed)
