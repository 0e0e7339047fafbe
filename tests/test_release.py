import json
import shutil
import subprocess
import sys

import jsonschema
import numpy as np
import pandas as pd
import pytest
from markets import ROOT, market
from test_run import command

import calibrated_sizing as cs
from calibrated_sizing._support.yaml_text import read_yaml
from calibrated_sizing.backtest.sweeps.store import open_store

STORED = ROOT / "tests/stored"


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


def test_the_manual_lists_every_setting_and_public_name():
    manual = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    schema = json.loads(command("schema").stdout)
    settings = {name for model in (schema, *schema["$defs"].values()) for name in model.get("properties", ())}
    assert [name for name in settings if f"`{name}`" not in manual] == []
    assert [name for name in cs.__all__ if f"cs.{name}" not in manual] == []


def test_training_labels_are_those_that_signals_are_scored_on():
    frame = market(50)
    both = pd.concat([frame.assign(symbol="A"), frame[10:].assign(symbol="B")])[::-1]
    labels = cs.label_trades(both, horizon=3)[(both["symbol"] == "A").to_numpy()][::-1]
    moves = frame["open"].shift(-4) / frame["open"].shift(-1) - 1
    np.testing.assert_allclose(labels["move"], moves)
    np.testing.assert_array_equal(labels["outcome"], (moves > 0).where(moves.notna()).astype(float))
    assert labels["resolved_at"].dropna().tolist() == frame.index[4:].tolist()


def test_a_configs_run_becomes_a_pipelines_settings():
    frame = market()
    config = {"prices": frame, "signals": frame, "label": {"horizon": 2}, "calibrators": {"r": "none", "a": "adaptive"}}
    expected = cs.run(config).decisions.query("run == 'a/kelly'")["target_weight"]
    np.testing.assert_array_equal(cs.Pipeline(**cs.sizer_settings(config)).update(frame)["target_weight"], expected)
    with pytest.raises(cs.InputError, match="did you mean 'a/kelly'"):
        cs.sizer_settings(config, "a/kely")


def test_what_format_1_stored_still_opens(tmp_path):
    pipeline = cs.Pipeline.load(STORED / "state-1.npz")
    unbroken = cs.Pipeline(horizon=3).update(market(200, skill=1))[150:].reset_index(drop=True)
    pd.testing.assert_frame_equal(pipeline.update(market(200, skill=1)), unbroken)
    changes = {"prices.path": market(300), "signals.path": market(300)}
    assert list(cs.run(STORED / "config-1.yaml", changes).summary.index) == ["raw/kelly", "temperature/kelly"]
    with open_store(shutil.copy(STORED / "sweep-1.sqlite", tmp_path / "sweep.sqlite")) as store:
        outcomes = store.read(store.finished()).values()
    assert [json.loads(one.figures)["bars"] for one in outcomes] == [198] * 4


def test_compiled_code_for_two_record_types_never_shares_a_name():
    code = "import numba, calibrated_sizing.compiled as c; print(numba.from_dtype(c.record('{}')).mangling_args)"
    names = [subprocess.check_output([sys.executable, "-c", code.format(field)]) for field in "ab"]
    assert names[0] != names[1]
