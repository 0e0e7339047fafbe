"""The one thing that calibration hands to sizing: what a signal is expected to earn, and at what risk."""

import math

import numpy as np

from calibrated_sizing._support.compiled import compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing.calibration.probes import Reply
from calibrated_sizing.outcomes.payoffs import Payoff
from calibrated_sizing.outcomes.scores import GuardedScore
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.outcomes.trade import Trade
from calibrated_sizing.signals.logits import to_probability

_ROUNDING = 1e-12
_LOGIT_PER_DEVIATION = 4 / math.sqrt(2 * math.pi)


class Forecast(Record):
    """Returns are of the whole trade, before costs. What is not known at the signal's close is NaN."""

    side: float
    """The side that the probability favours, or a trade signal's own; 0 for none."""
    expected_move: float
    """What the model adds to a long's return. A trade signal's is never against its side."""
    drift: float
    """What the calibrator expects of a long without the model's help."""
    typical_move: float
    """How large `expected_move` is for a score one deviation from the centre."""
    standard_score: float
    """The score, in those deviations; for a trade signal, its side."""
    estimate_variance: float
    """Its uncertainty: the square of its standard error."""
    second_moment: float
    """Its risk: the mean square return."""
    yearly_volatility: float
    """The symbol's."""
    confidence: float
    """The probability that the trade on `side` wins."""
    win: float
    loss: float
    win_square: float
    loss_square: float
    worst_loss: float
    best_win: float
    """On `side`: the mean win and loss, their second moments, and the extremes on record; all positive."""
    probability: float
    probability_error: float
    slope: float
    intercept: float
    """The calibrator's own answer, for the trace."""


@compiled
def fill_forecasts(
    signals: Records[Trade],
    risks: Records[BarRisk],
    scores: Records[GuardedScore],
    payoffs: Records[Payoff],
    answers: Records[Reply],
    span: float,
    forecasts: Records[Forecast],
) -> None:
    """Join each signal's calibrated probability to its payoffs. `risks` and `scores` have a row for each bar.

    `span` is 0, or for a score the one that its outcomes were softened by.
    """
    for i in range(len(signals)):
        forecast, payoff, answer = forecasts[i], payoffs[i], answers[i]
        p = answer.probability
        forecast.probability = p
        forecast.probability_error = answer.error
        forecast.slope = answer.slope
        forecast.intercept = answer.intercept
        spread = payoff.win + payoff.loss
        if span:
            p = _describe_score(forecast, answer, span)
            spread = 2 * span * signals[i].gain_unit
        forecast.yearly_volatility = risks[signals[i].row].yearly_volatility
        forecast.second_moment = p * payoff.win_square + (1 - p) * payoff.loss_square
        if signals[i].side != 0:
            _forecast_trade(forecast, signals[i].side, payoff, answer)
        else:
            guarded = scores[signals[i].row]
            forecast.standard_score = (guarded.score - guarded.centre) / guarded.deviation if guarded.deviation else 0.0
            _forecast_direction(forecast, payoff, answer, spread)


@inlined
def _describe_score(forecast: Forecast, answer: Reply, span: float) -> float:
    """Restate a softened answer as a line in deviations, and return the chance of a rise if moves are normal."""
    forecast.probability = to_probability(_LOGIT_PER_DEVIATION * 2 * span * (answer.probability - 0.5))
    forecast.probability_error = _LOGIT_PER_DEVIATION * span / 2 * answer.error
    forecast.slope = answer.slope * span / 2
    forecast.intercept = answer.intercept * span / 2
    if math.isnan(answer.probability):
        forecast.probability = np.nan
    return forecast.probability


@inlined
def _forecast_trade(forecast: Forecast, side: float, payoff: Payoff, answer: Reply) -> None:
    """For a signal with its own side, whose probability is that the trade pays."""
    p = answer.probability
    forecast.side = side
    forecast.confidence = p
    _copy_payoff(forecast, payoff, False)
    move = p * payoff.win - (1 - p) * payoff.loss
    forecast.expected_move = 0.0 if move < 0 else side * move
    forecast.drift = forecast.typical_move = 0.0
    forecast.standard_score = side
    from_payoffs = p**2 * payoff.win_variance + (1 - p) ** 2 * payoff.loss_variance
    _set_uncertainty(forecast, payoff.win + payoff.loss, answer, from_payoffs)


@inlined
def _forecast_direction(forecast: Forecast, payoff: Payoff, answer: Reply, spread: float) -> None:
    """For a signal about the price's rising, whose expected move goes up by `spread` as its answer goes from 0 to 1."""
    p = answer.probability
    forecast.side = 1.0 if p > 0.5 else -1.0 if p < 0.5 else 0.0
    forecast.confidence = 1 - forecast.probability if p < 0.5 else forecast.probability
    _copy_payoff(forecast, payoff, forecast.side < 0)
    variance = payoff.win_variance + payoff.loss_variance
    if math.isnan(answer.low):
        # Lopsided moves count against a model that is taken at its word, but never for it: they are not its skill.
        headwind = discount(forecast.side * (payoff.loss - payoff.win), variance) / 2
        move = abs(p - 0.5) * spread - headwind
        forecast.expected_move = 0.0 if move < 0 else forecast.side * move
        forecast.drift = forecast.typical_move = 0.0
        base = 0.5
    else:
        base = (answer.low + answer.high) / 2
        forecast.expected_move = (p - base) * spread if abs(p - base) > _ROUNDING else 0.0
        forecast.drift = (base - 0.5) * spread
        forecast.typical_move = abs(answer.high - base) * spread
    _set_uncertainty(forecast, spread, answer, (p - base) ** 2 * variance)


@inlined
def _set_uncertainty(forecast: Forecast, spread: float, answer: Reply, from_payoffs: float) -> None:
    """`from_payoffs` is the variance that the mean win and loss bring. Where wins pay no more than losses,
    the probability says nothing of the move."""
    forecast.estimate_variance = (answer.undiscounted_error * spread) ** 2 + from_payoffs
    if spread <= 0:
        forecast.expected_move = forecast.drift = forecast.typical_move = 0.0


@inlined
def _copy_payoff(forecast: Forecast, payoff: Payoff, is_mirrored: bool) -> None:
    """A short on a direction signal wins what a long would lose."""
    forecast.win = payoff.loss if is_mirrored else payoff.win
    forecast.loss = payoff.win if is_mirrored else payoff.loss
    forecast.win_square = payoff.loss_square if is_mirrored else payoff.win_square
    forecast.loss_square = payoff.win_square if is_mirrored else payoff.loss_square
    forecast.worst_loss = payoff.best if is_mirrored else payoff.worst
    forecast.best_win = payoff.worst if is_mirrored else payoff.best


@inlined
def discount(estimate: float, variance: float) -> float:
    """Positive-part James-Stein: nothing of an estimate within one standard error of zero."""
    return max(estimate - variance / estimate, 0.0) if estimate > 0 else 0.0
