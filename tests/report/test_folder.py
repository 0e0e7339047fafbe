import pandas as pd
import pytest
from markets import market, raw_fixed, run

import calibrated_sizing as cs


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_names_stay_text_and_figures_survive(tmp_path):
    comparison = run({"=1+1": market(30)}, calibrators={"@sum": "none"}, rules={"f": "fixed"})
    comparison.save(tmp_path)
    decisions = pd.read_csv(tmp_path / "decisions.csv")
    assert decisions.iloc[0, :3].tolist() == ["2010-01-04", "'@sum/f", "'=1+1"]
    assert pd.read_csv(tmp_path / "equity.csv")["'@sum/f"].tolist() == pytest.approx(
        comparison.equity["@sum/f"].tolist()
    )


def test_only_our_own_unedited_files_are_replaced(tmp_path):
    comparison = run(market(30), **raw_fixed())
    (tmp_path / "notes.txt").write_text("mine")
    comparison.save(tmp_path)
    comparison.save(tmp_path)
    (tmp_path / "config.yaml").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(cs.InputError, match=r"config.yaml is not an earlier result"):
        comparison.save(tmp_path)
    assert contents(tmp_path) == before
    assert before["notes.txt"] == b"mine"


def test_inputs_are_never_replaced(tmp_path):
    market(30).to_csv(tmp_path / "orders.csv")
    comparison = cs.run({"prices": tmp_path / "orders.csv", "signals": tmp_path / "orders.csv"} | raw_fixed())
    with pytest.raises(cs.InputError, match="one of this run's inputs"):
        comparison.save(tmp_path)


def test_a_failure_midway_leaves_the_old_results(tmp_path, monkeypatch):
    run(market(30), **raw_fixed()).save(tmp_path)
    before, second = contents(tmp_path), run(market(40), **raw_fixed())

    def full_disk():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(second, "decisions_in_parts", full_disk)
    with pytest.raises(cs.InputError, match="No space left"):
        second.save(tmp_path)
    assert contents(tmp_path) == before
