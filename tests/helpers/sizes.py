"""What a rule makes of one signal, and of a whole market."""

import numpy as np
from markets import as_bars

from calibrated_sizing.calibration.forecast import Forecast, fill_forecasts
from calibrated_sizing.calibration.probes import Reply
from calibrated_sizing.outcomes.payoffs import Payoff
from calibrated_sizing.outcomes.scores import GuardedScore
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.outcomes.trade import Trade
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.portfolio.limits import limit_signals
from calibrated_sizing.rules.base import Size, note_sides

EVEN = {"win": 0.01, "loss": 0.01, "win_square": 2e-4, "loss_square": 2e-4, "best": 0.03, "worst": 0.03}


def sized(rule, probability, uncertainty=0.0, side=0.0, volatility=0.0, cost=0.0, **payoff):
    signals, risks = Trade.one(side=side), BarRisk.one(yearly_volatility=volatility)
    answers = Reply.one(probability=probability, low=np.nan, high=np.nan, undiscounted_error=uncertainty)
    forecasts, sizes = Forecast.zeros(1), Size.zeros(1)
    fill_forecasts(signals, risks, GuardedScore.zeros(1), Payoff.one(**EVEN | payoff), answers, 0.0, forecasts)
    note_sides(forecasts, sizes)
    rule.size(forecasts, np.array([cost]), sizes)
    limit_signals(signals, risks, sizes, 0.0, True)
    return sizes[0]


def traced(frame, **settings):
    return Stream(RunSettings(**settings), ["asset"]).decide(as_bars(frame))[1]
