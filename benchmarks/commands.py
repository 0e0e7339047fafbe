"""Each command as a whole process."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from common import ROOT, command, predictions, seconds, show, side_by_side
from scipy.special import expit


def main():
    imports = partial(subprocess.run, [sys.executable, "-c", "import pandas, backtrader"], check=True)
    show("--help", *side_by_side(partial(command, "--help"), imports), "importing pandas and backtrader")
    with tempfile.TemporaryDirectory() as folder:
        show("init", seconds(partial(command, "init", folder)))
        show("schema", seconds(partial(command, "schema")))
        for engine in "backtrader", "fast":
            line = "run", ROOT / "configs/quickstart.yaml", "--out", Path(folder, "out"), "--engine", engine
            show(f"run the quickstart, {engine}", seconds(partial(command, *line), 2))
        for rows in 5000, 200_000:
            logits, outcomes = predictions(rows)
            pd.DataFrame({"p": expit(logits), "y": outcomes}).to_csv(Path(folder, "p.csv"), index=False)
            line = "audit", Path(folder, "p.csv"), "--probability", "p", "--outcome", "y"
            show(f"audit, {rows:,} rows", seconds(partial(command, *line), 1))


if __name__ == "__main__":
    main()
