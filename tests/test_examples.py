import runpy

import pytest
from markets import ROOT

import calibrated_sizing as cs


@pytest.mark.parametrize("path", sorted(ROOT.glob("strategies/*.py")), ids=lambda path: path.stem)
def test_example_strategies_trade(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert ("Final equity" in printed and "1,000,000" not in printed) or "2018-12-31" in printed


def test_yaml_compares_rules_on_a_users_strategy():
    comparison = cs.run(ROOT / "configs/own_strategy.yaml")
    for _, orders in comparison.orders.groupby("run"):
        assert orders["units"].cumsum().min() == 0, "its sells close its longs exactly"
    assert comparison.summary["pnl"].nunique() == len(comparison.summary)
    with pytest.raises(cs.InputError, match="did you mean 'fast'"):
        cs.run(ROOT / "configs/own_strategy.yaml", {"strategy.fats": 3})
