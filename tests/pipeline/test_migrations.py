import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from cerebros import play
from markets import SHARED, STORED, stacked
from stored_states import CASES, COLUMNS, FOLLOWING, FRAMES, SINCE_FORMAT_2, schema, schema_file

import calibrated_sizing as cs
from calibrated_sizing.pipeline.state import FORMAT

RELEASED = SHARED.parent / "stored"
AFRESH = "The record starts afresh"
WITHOUT_RECORD = "base_rate", "own_rule", "fitted_rule"


def stored(state_format, case, folder):
    """Copy the case's file to `state` in the folder, and return the decisions that followed it."""
    shutil.copy(STORED / f"format-{state_format}/{case}.npz", folder / "state")
    return pd.read_csv(STORED / f"format-{state_format}/next_decisions.csv").query("case == @case")[COLUMNS]


def test_the_saved_schema_is_that_of_its_format():
    assert schema().splitlines() == schema_file(FORMAT).read_text().splitlines(), (
        "What a state file holds has changed. Raise FORMAT in pipeline/state.py, add a migration to "
        "pipeline/migrations.py, and then run: python tests/helpers/stored_states.py"
    )


@pytest.mark.parametrize(
    ("state_format", "case"),
    [(number, case) for case in CASES for number in range(2 if case in SINCE_FORMAT_2 else 1, FORMAT + 1)],
)
def test_a_stored_state_continues_as_an_unbroken_run_did(state_format, case, tmp_path):
    expected, starts_afresh = stored(state_format, case, tmp_path), state_format == 1 and case not in WITHOUT_RECORD
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        decisions = CASES[case](tmp_path / "state", -FOLLOWING, None)
    assert any(AFRESH in str(one.message) for one in caught) == starts_afresh
    columns = COLUMNS[:2] if starts_afresh else COLUMNS
    np.testing.assert_allclose(decisions[columns], expected[columns], rtol=0, atol=1e-9)
    assert expected["probability"].nunique() > 1
    assert expected["target_weight"].any()
    assert decisions["target_weight"].any()


@pytest.mark.parametrize("interface", ["Pipeline", "sizer"])
def test_a_file_of_format_1_loads_under_todays_defaults_and_warns_once(interface, tmp_path):
    def decide(start, end):
        frame = FRAMES["A"][start:end]
        if interface == "sizer":
            sizing = {"state": path, "max_weight": 50} | settings
            return play(frame, {}, sizing, fees={"commission": 0.0002}).analyzers.decisions.get_analysis()
        pipeline = cs.Pipeline.load(path, **settings)
        decisions = pipeline.update(frame)
        pipeline.save(path)
        return decisions

    # Its window was not today's `auto`, and it was not pooled.
    settings = {"calibrator": cs.Temperature(refit_every=7), "horizon": 3}
    expected, path = stored(1, "temperature", tmp_path), tmp_path / "state"
    with pytest.warns(cs.SizingWarning, match=AFRESH):
        first = decide(-FOLLOWING, -10)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", f".*{AFRESH}")
        second = decide(-10, None)
    np.testing.assert_allclose(pd.concat([first, second])["probability"], expected["probability"], rtol=0, atol=1e-9)


def test_a_file_of_format_1_loads_with_its_calibrator_named(tmp_path):
    expected = stored(1, "pooled", tmp_path)
    with pytest.warns(cs.SizingWarning, match=AFRESH):
        decisions = cs.Pipeline.load(tmp_path / "state", calibrator="temperature").update(stacked(FRAMES))
    np.testing.assert_allclose(decisions["probability"], expected["probability"], rtol=0, atol=1e-9)


@pytest.mark.skipif(not RELEASED.exists(), reason="the releases' stored files are absent")
def test_what_each_release_stored_continues_as_it_did():
    paths = sorted(RELEASED.glob("*/*.npz"))
    assert paths
    for path in paths:
        bars = pd.read_csv(path.with_name("bars.csv"), index_col="time", parse_dates=True)
        expected = pd.read_csv(path.with_name("next_decisions.csv"), parse_dates=["time"]).query("file == @path.name")
        bars = bars[bars["symbol"].isin(expected["symbol"])].loc[: expected["time"].max()]
        # The file with a drawdown limit was continued 30% below its peak of a million.
        pipeline = cs.Pipeline.load(path)
        decisions = pipeline.update(bars, equity=700_000)
        columns = ["probability"] if pipeline.settings.has_track_record else ["probability", "target_weight"]
        assert decisions["time"].tolist() == expected["time"].tolist(), path
        np.testing.assert_allclose(decisions[columns], expected[columns], rtol=0, atol=1e-8, err_msg=str(path))
