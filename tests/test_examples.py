import re
import runpy

import pytest
from markets import ROOT

import calibrated_sizing as cs


@pytest.mark.parametrize("path", sorted(ROOT.glob("strategies/*.py")), ids=lambda path: path.stem)
def test_example_strategies_trade(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    if path.stem == "live_model":
        decided = re.findall(r"(\d{4}-\d\d-\d\d) +0\.\d+ +-?\d\.\d+", printed)
        assert decided == ["2018-12-27", "2018-12-28", "2018-12-31"], "only the bars after the restart, with numbers"
    else:
        equity = int(re.fullmatch(r"Final equity.*: ([\d,]+)\n", printed)[1].replace(",", ""))
        assert 500_000 < equity != 1_000_000


def test_yaml_compares_rules_on_a_users_strategy():
    comparison = cs.run(ROOT / "configs/own_strategy.yaml")
    assert set(comparison.orders["run"]) == set(comparison.summary.index)
    for _, orders in comparison.orders.groupby("run"):
        assert orders["units"].cumsum().min() == 0, "its sells close its longs exactly"
    # A finite temperature keeps the raw model's sides, and so its fixed sizes.
    assert comparison.summary["pnl"].drop("temperature/fixed").is_unique
    with pytest.raises(cs.InputError, match="did you mean 'fast'"):
        cs.run(ROOT / "configs/own_strategy.yaml", {"strategy.fats": 3})
