import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pandas as pd
import pytest
import yaml
from browser import look_at, needs_chromium
from commands import command
from distributed import LocalCluster
from markets import market

import calibrated_sizing as cs
from calibrated_sizing.backtest.backtester import Backtester

RULE = """
import os, pathlib, signal

class Flat:
    def __init__(self, weight, fuse=""):
        # A file named `fuse` is blown once, by the first process to reach the weight 0.5, which dies.
        if weight == 0.5 and fuse and os.path.exists(fuse):
            os.remove(fuse)
            os.kill(os.getpid(), signal.SIGKILL)
        self.weight = 1 / (1 / weight)

    def size(self, signal):
        return self.weight
"""
GRID = {"calibrators.temperature.window": [100, 200, 400], "rules.kelly.fraction": [0.1, 0.5], "label.horizon": [1, 2]}


def write(folder, **settings):
    market(700).to_csv(folder / "m.csv")
    (folder / "mine.py").write_text(RULE)
    (folder / "c.yaml").write_text(yaml.safe_dump({"prices": "m.csv", "signals": "m.csv", "sweep": GRID} | settings))
    return folder / "c.yaml"


def test_each_variant_equals_its_own_run_and_shared_work_is_done_once(tmp_path, monkeypatch):
    config, calibrations, forecast = write(tmp_path), [], Backtester.forecast
    monkeypatch.setattr(
        Backtester, "forecast", lambda self, settings: calibrations.append(settings) or forecast(self, settings)
    )
    table = cs.sweep(config, jobs=1).table
    assert (len(table), len(calibrations)) == (2 * 5 * 2, 2 * 5)
    for _, row in table.iterrows():
        alone = cs.run(config, row[list(GRID)].dropna().to_dict() | {"engine": "fast"}).summary.loc[row["run"]]
        assert row[["pnl", "ece"]].tolist() == alone[["pnl", "ece"]].tolist()


def test_the_command_writes_a_winner_that_runs(tmp_path):
    done = command("sweep", write(tmp_path), "--out", tmp_path / "out", "--jobs", 2)
    assert done.returncode == 0, done.stderr
    assert done.stdout.index("as time passed") < done.stdout.index("winner in hindsight")
    best = pd.read_csv(tmp_path / "out/sweep.csv").iloc[0]
    assert cs.run(tmp_path / "out/best.yaml").summary.at[best["run"], "pnl"] == pytest.approx(best["pnl"], abs=0.005)


@needs_chromium
def test_the_report_draws(tmp_path):
    assert len(look_at(cs.sweep(write(tmp_path)).report(), tmp_path)["marks"]) == 1 + 3 + 1 + 1


def own_rule(folder, weights):
    rule = {"type": "mine.py:Flat", "weight": 1, "fuse": str(folder / "fuse")}
    grid = {"label.horizon": [1, 2, 3], "rules.mine.weight": weights}
    return write(folder, rules={"mine": rule}, calibrators={"t": "temperature", "p": "platt"}, sweep=grid)


def test_one_failure_is_recorded_and_the_rest_go_on(tmp_path):
    result = cs.sweep(own_rule(tmp_path, [0, 0.2]))
    assert result.table.groupby("rules.mine.weight")["error"].unique().map(list).to_dict() == {
        0: ["ZeroDivisionError: division by zero"],
        0.2: [""],
    }
    assert any(note.startswith("6 failed") for note in result.notes)


def saved(folder):
    with closing(sqlite3.connect(f"file:{folder}/sweep.sqlite?mode=ro", uri=True)) as database:
        return database.execute("select count(*) from outcomes").fetchone()[0]


def test_a_killed_sweep_resumes_but_never_against_changed_inputs(tmp_path):
    config, out = own_rule(tmp_path, [0.2, 0.4]), tmp_path / "out"
    slow = config.with_name("mine.py")
    slow.write_text(
        RULE.replace("        self.weight = ", "        import time; time.sleep(0.15)\n        self.weight = ")
    )
    line = [sys.executable, "-m", "calibrated_sizing", "sweep", config, "--out", out, "--jobs", "1"]
    with subprocess.Popen(line) as process:
        while process.poll() is None and not (
            (out / "sweep.sqlite").exists() and b"log_growth" in (out / "sweep.sqlite").read_bytes()
        ):
            time.sleep(0.02)
        time.sleep(0.1)
        process.kill()
    before = saved(out)
    resumed = cs.sweep(config, out)
    assert 0 < before < 12
    assert f"Tried 12 variants, {before} of them saved earlier." in resumed.notes
    pd.testing.assert_frame_equal(resumed.table, cs.sweep(config).table)
    slow.write_text(RULE)
    assert "Tried 12 variants." in cs.sweep(config, out).notes
    market(700, seed=1).to_csv(tmp_path / "m.csv")
    assert "Tried 12 variants." in cs.sweep(config, out).notes


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_dask_with_a_worker_killed_equals_a_local_sweep(tmp_path):
    config = own_rule(tmp_path, [0.2, 0.5])
    expected = cs.sweep(config).table
    (tmp_path / "fuse").touch()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        pd.testing.assert_frame_equal(cs.sweep(config, scheduler=cluster.scheduler_address).table, expected)
    assert not (tmp_path / "fuse").exists()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "no `sweep:`"),
        ({"rules.kely.fraction": [0.1]}, "did you mean 'kelly'"),
        ({"rules.kelly.fraction": [0.1, -1]}, "rules.kelly.fraction is -1"),
        ({"rules.kelly.fraction": 0.1}, "should be a valid list"),
        ({"prices.path": ["a"]}, "cannot be swept"),
        ({f"broker.{key}": list(range(1000)) for key in ("cash", "margin", "lot_size")}, "3,000,000,000 variants"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(grid, message, tmp_path):
    with pytest.raises(cs.InputError, match=message):
        cs.sweep(write(tmp_path, sweep=grid), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_somebody_elses_database_is_left_alone(tmp_path):
    (tmp_path / "sweep.sqlite").write_text("notes " * 99)
    with pytest.raises(cs.InputError, match="another folder"):
        cs.sweep(write(tmp_path), tmp_path)
    assert (tmp_path / "sweep.sqlite").read_text() == "notes " * 99


def test_null_and_whole_mappings_can_be_swept(tmp_path):
    grid = {"calibrators.temperature.window": [None, 200], "rules.kelly": ["fixed", {"fraction": 0.1}]}
    cs.sweep(write(tmp_path, sweep=grid), tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/sweep.csv", keep_default_na=False, dtype=str)
    assert [set(table[key]) for key in grid] == [{"", "null", "200"}, {"fixed", '{"fraction": 0.1}'}]
