"""Sets up .venv beside this file, then runs the quickstart (no arguments) or the tests (`test`)."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def main(arguments):
    if arguments[:1] == ["test"]:
        package, command = (
            ".[test]",
            ["pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal", *arguments[1:]],
        )
    else:
        package, command = ".", ["calibrated_sizing", "run", "configs/quickstart.yaml", *arguments]
    if not PYTHON.exists():
        print("Setting up .venv; this takes a minute, once.", flush=True)
        venv.create(ROOT / ".venv", with_pip=True)
    install = ["pip", "install", "--quiet", "--disable-pip-version-check", "--editable", package]
    return run_module(install) or run_module(command)


def run_module(arguments):
    return subprocess.call([PYTHON, "-m", *arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
