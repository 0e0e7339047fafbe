"""The command line, as a process of its own."""

import subprocess
import sys

from markets import ROOT


def command(*arguments, cwd=ROOT):
    line = [sys.executable, "-m", "calibrated_sizing", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, cwd=cwd, check=False)
