import json
import subprocess
import sys

import jsonschema
import pandas as pd
import pytest
from commands import command
from markets import ROOT, STORED

import calibrated_sizing as cs
from calibrated_sizing._support.yaml_text import read_yaml


def test_init_writes_the_examples_and_never_over_an_edit(tmp_path):
    assert [command("init", tmp_path).returncode for _ in range(2)] == [0, 0]
    assert (tmp_path / "data/nasdaq.csv").read_bytes() == (ROOT / "data/nasdaq.csv").read_bytes()
    (tmp_path / "configs/sweep.yaml").write_text("mine")
    assert command("init", tmp_path).returncode == 2
    assert (tmp_path / "configs/sweep.yaml").read_text() == "mine"


def test_the_schema_accepts_the_configs_and_catches_typos():
    validator = jsonschema.Draft202012Validator(json.loads(command("schema").stdout))
    for path in [*ROOT.glob("configs/*.yaml"), STORED / "config-1.yaml"]:
        validator.validate(read_yaml(path))
    least = {"prices": {"A": "a.csv"}, "signals": "s.csv"}
    assert validator.is_valid(least | {"rules": {"a": "fixed", "b": {"type": "mine.py:Capped", "cap": 1}}})
    for typo in {"lable": {}}, {"rules": {"a": "fixd"}}, {"calibrators": {"a": {"type": "platt", "windw": 9}}}:
        assert not validator.is_valid(least | typo)


def test_the_run_command(tmp_path):
    done = command("run", "configs/nasdaq.yaml", "--out", tmp_path, "--set", "rules.kelly.fraction=0.1")
    assert done.returncode == 0, done.stderr
    assert "temperature/kelly" in done.stdout
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)
    again = cs.run(tmp_path / "config.yaml")
    assert again.config.rules["kelly"].fraction == 0.1
    assert again.summary["pnl"].to_dict() == pytest.approx(summary["pnl"].to_dict())
    assert {"equity.csv", "decisions.csv", "orders.csv"} < {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("broker.comission=0", "broker: unknown key 'comission'; did you mean 'commission'?"),
        ("rules.kelly.type=kely", "unknown type 'kely'; did you mean 'kelly'?"),
        ("calibrators.temperature.window=-3", "calibrators.temperature.window: it is -3"),
        ("prices=nowhere.csv", "nowhere.csv"),
    ],
)
def test_a_mistake_exits_with_status_two(setting, message, tmp_path):
    done = command("run", "configs/nasdaq.yaml", "--out", tmp_path / "out", "--set", setting)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert not (tmp_path / "out").exists()


def test_help_loads_nothing_heavy():
    code = "import sys, calibrated_sizing.cli; print({'numba', 'pandas', 'backtrader'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
