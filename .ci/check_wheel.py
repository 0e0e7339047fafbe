"""Builds the wheel, and runs an example from it: outside the checkout, read-only, with warnings as errors."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, Path(__file__).parents[1]], check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        names = wheel.namelist()
        wheel.extractall(folder / "site")
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"calibrated_sizing"}
    assert "calibrated_sizing/py.typed" in names
    assert any(name.endswith("licenses/LICENSE") for name in names)

    # Permissions do not stop root, but a file in each cache folder's place stops anyone.
    for package in (folder / "site").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    environment = os.environ | {"PYTHONPATH": str(folder / "site"), "XDG_CACHE_HOME": os.devnull}
    command = [sys.executable, "-W", "error", "-m", "calibrated_sizing"]
    subprocess.run([*command, "init", "."], cwd=folder, env=environment, check=True)
    example = "run", "configs/nasdaq.yaml", "--engine", "fast"
    subprocess.run([*command, *example], cwd=folder, env=environment, check=True)
    assert (folder / "results/nasdaq/report.html").exists()
