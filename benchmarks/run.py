"""Runs every benchmark, or those named."""

import subprocess
import sys
from pathlib import Path

ALL = "calibrators", "rules", "reading", "backtests", "engines", "peers", "sweeps", "commands", "growth"

for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
