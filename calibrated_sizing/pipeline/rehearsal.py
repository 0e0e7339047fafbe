"""A few made-up bars through the stages, which shows what a first run will have to compile."""

import numpy as np

from calibrated_sizing.calibration.logistic import Uncalibrated
from calibrated_sizing.data.bars import build_bars
from calibrated_sizing.data.clock import DAY
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions, ForecastStage, OutcomeStage, WeightStage
from calibrated_sizing.pipeline.watch import Watch
from calibrated_sizing.rules.kelly import Kelly

_STEPS = 4


def rehearse(settings: RunSettings, symbols: int) -> Decisions:
    """Users' own classes are left out, since they would see it."""
    names = ["A", "B"][:symbols]
    stand_ins = {"calibrator": Uncalibrated(), "rule": Kelly()}
    changes = {key: stand_ins[key] for key in settings.users_own}
    settings = settings.model_copy(update=changes | {"groups": {}, "account": None})
    steps, numbers = np.divmod(np.arange(_STEPS * len(names)), len(names))
    columns = {"time": steps * DAY, "symbol": numbers, "close": 100.0 + steps % 2, "score": 1.0, "flat_score": 0.0}
    bars = build_bars(columns | ({"side": 1.0} if settings.kind.has_side else {}), names)
    models = np.ones((len(bars), len(settings.models))) if settings.models else None
    observation = OutcomeStage(settings, len(names)).observe(bars, models)
    forecasts = ForecastStage(settings, len(names)).forecast(observation)
    decisions = WeightStage(settings, names).weigh(observation, forecasts)
    Watch(len(names), 1).follow(decisions)
    return decisions
