import json
import re
import shutil

import pandas as pd
from commands import command
from markets import ROOT, STORED, market

import calibrated_sizing as cs
from calibrated_sizing.backtest.sweeps.store import open_store


def test_the_manual_lists_every_setting_and_public_name():
    manual = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    schema = json.loads(command("schema").stdout)
    settings = {name for model in (schema, *schema["$defs"].values()) for name in model.get("properties", ())}
    assert [name for name in settings if f"`{name}`" not in manual] == []
    assert [name for name in cs.__all__ if not re.search(rf"cs\.{name}\b", manual)] == []


def test_what_format_1_stored_still_opens(tmp_path):
    pipeline = cs.Pipeline.load(STORED / "state-1.npz")
    unbroken = cs.Pipeline(horizon=3).update(market(200, skill=1))[150:].reset_index(drop=True)
    continued = pipeline.update(market(200, skill=1))
    pd.testing.assert_frame_equal(continued.loc[:, :"loss"], unbroken.loc[:, :"loss"])
    # Its track record starts afresh, and the scores' centre is taken from those that had resolved.
    pd.testing.assert_series_equal(continued["edge"], unbroken["edge"], atol=1e-4)
    changes = {"prices.path": market(300), "signals.path": market(300)}
    assert list(cs.run(STORED / "config-1.yaml", changes).summary.index) == ["raw/kelly", "temperature/kelly"]
    with open_store(shutil.copy(STORED / "sweep-1.sqlite", tmp_path / "sweep.sqlite")) as store:
        outcomes = store.read(store.finished()).values()
    assert [json.loads(one.figures)["bars"] for one in outcomes] == [198] * 4
