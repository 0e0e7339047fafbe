import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from markets import market, run

import calibrated_sizing as cs


@pytest.mark.parametrize("mode", [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}], ids=str)
@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_the_strategy_equals_the_yaml_run(mode, fill):
    frame, label = market(400, skill=2), {"horizon": 3}
    cerebro = bt.Cerebro(stdstats=False, **mode)
    cerebro.adddata(cs.SignalData(dataname=frame))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(0.0002, leverage=5)
    cerebro.broker.set_coc(fill == "close")
    cerebro.addstrategy(cs.CalibratedStrategy, **label)
    cerebro.run()
    expected = run(frame, label=label, broker={"fill": fill}).equity["temperature/kelly"].iloc[-1]
    assert cerebro.broker.getvalue() == pytest.approx(expected, abs=0.005)
    assert expected != 100_000


def test_the_feed_sorts_its_rows_and_reads_probabilities():
    frame = pd.DataFrame(
        {"Close": [3.0, 2, 1], "probability": [0.5, None, 0.731]}, pd.date_range("2020", periods=3, freq="5min")[::-1]
    )
    cerebro = bt.Cerebro()
    feed = cerebro.adddata(cs.SignalData(dataname=frame))
    cerebro.run()
    assert list(feed.open.array) == [1, 2, 3]
    np.testing.assert_allclose(feed.logit.array, [1, np.nan, 0], atol=1e-3)
    assert (feed.p.timeframe, feed.p.compression) == (bt.TimeFrame.Minutes, 5)
    assert feed.datetime.datetime(0) == pd.Timestamp("2020-01-01 00:10")
