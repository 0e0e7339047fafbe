import shutil

import numpy as np
import pandas as pd
import pytest
from markets import SHARED, STORED
from stored_states import CASES, COLUMNS, FOLLOWING, schema, schema_file

import calibrated_sizing as cs
from calibrated_sizing.pipeline.state import FORMAT

RELEASED = SHARED.parent / "stored"


def test_the_saved_schema_is_that_of_its_format():
    assert schema().splitlines() == schema_file(FORMAT).read_text().splitlines(), (
        "What a state file holds has changed. Raise FORMAT in pipeline/state.py, add a migration to "
        "pipeline/migrations.py, and then run: python tests/helpers/stored_states.py"
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("state_format", range(1, FORMAT + 1))
def test_a_stored_state_continues_as_an_unbroken_run_did(state_format, case, tmp_path):
    folder = STORED / f"format-{state_format}"
    expected = pd.read_csv(folder / "next_decisions.csv").query("case == @case")[COLUMNS]
    shutil.copy(folder / f"{case}.npz", tmp_path / "state")
    decisions = CASES[case](tmp_path / "state", -FOLLOWING, None)
    np.testing.assert_allclose(decisions[COLUMNS], expected, rtol=0, atol=1e-9)
    assert expected["probability"].nunique() > 1
    assert expected["target_weight"].any()


@pytest.mark.skipif(not RELEASED.exists(), reason="the releases' stored files are absent")
def test_what_each_release_stored_continues_as_it_did():
    paths = sorted(RELEASED.glob("*/*.npz"))
    assert paths
    for path in paths:
        bars = pd.read_csv(path.with_name("bars.csv"), index_col="time", parse_dates=True)
        expected = pd.read_csv(path.with_name("next_decisions.csv"), parse_dates=["time"]).query("file == @path.name")
        bars = bars[bars["symbol"].isin(expected["symbol"])].loc[: expected["time"].max()]
        # The file with a drawdown limit was continued 30% below its peak of a million.
        decisions, columns = cs.Pipeline.load(path).update(bars, equity=700_000), ["probability", "target_weight"]
        assert decisions["time"].tolist() == expected["time"].tolist(), path
        np.testing.assert_allclose(decisions[columns], expected[columns], rtol=0, atol=1e-8, err_msg=str(path))
