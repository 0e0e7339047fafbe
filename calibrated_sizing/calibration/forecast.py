"""The one thing that calibration hands to sizing: what a signal is expected to earn, and at what risk."""

from calibrated_sizing._support.compiled import compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing.calibration.base import Calibrated
from calibrated_sizing.outcomes.payoffs import Payoff
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.outcomes.trade import Trade


class Forecast(Record):
    """Returns are of the whole trade, on `side`, before costs. What is not known at the signal's close is NaN."""

    side: float
    """The only side on which the signal may be traded; 0 for none."""
    expected_move: float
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
    """The mean win and loss, their second moments, and the worst loss on record; all positive."""
    probability: float
    probability_error: float
    slope: float
    intercept: float
    """The calibrator's own answer, for the trace."""


@compiled
def fill_forecasts(
    signals: Records[Trade],
    risks: Records[BarRisk],
    payoffs: Records[Payoff],
    answers: Records[Calibrated],
    forecasts: Records[Forecast],
) -> None:
    """Join each signal's calibrated probability to its payoffs. `risks` has a row for each bar."""
    for i in range(len(signals)):
        forecast, payoff, answer = forecasts[i], payoffs[i], answers[i]
        p = answer.probability
        forecast.probability = p
        forecast.probability_error = answer.error
        forecast.slope = answer.slope
        forecast.intercept = answer.intercept
        forecast.yearly_volatility = risks[signals[i].row].yearly_volatility
        forecast.second_moment = p * payoff.win_square + (1 - p) * payoff.loss_square
        if signals[i].side != 0:
            _forecast_trade(forecast, signals[i].side, payoff, answer)
        else:
            _forecast_direction(forecast, payoff, answer)


@inlined
def _forecast_trade(forecast: Forecast, side: float, payoff: Payoff, answer: Calibrated) -> None:
    """For a signal with its own side, whose probability is that the trade pays."""
    p = answer.probability
    forecast.side = side
    forecast.confidence = p
    _copy_payoff(forecast, payoff, False)
    forecast.expected_move = p * payoff.win - (1 - p) * payoff.loss
    from_payoffs = p**2 * payoff.win_variance + (1 - p) ** 2 * payoff.loss_variance
    _set_uncertainty(forecast, payoff, answer, from_payoffs)


@inlined
def _forecast_direction(forecast: Forecast, payoff: Payoff, answer: Calibrated) -> None:
    """For a signal whose probability is that the price rises."""
    p = answer.probability
    forecast.side = 1.0 if p > 0.5 else -1.0 if p < 0.5 else 0.0
    forecast.confidence = 1 - p if p < 0.5 else p
    _copy_payoff(forecast, payoff, forecast.side < 0)
    variance = payoff.win_variance + payoff.loss_variance
    # Lopsided moves count against a direction signal but never for it: they are not the model's skill.
    headwind = discount(forecast.side * (payoff.loss - payoff.win), variance) / 2
    forecast.expected_move = abs(p - 0.5) * (payoff.win + payoff.loss) - headwind
    _set_uncertainty(forecast, payoff, answer, (p - 0.5) ** 2 * variance)


@inlined
def _set_uncertainty(forecast: Forecast, payoff: Payoff, answer: Calibrated, from_payoffs: float) -> None:
    """`from_payoffs` is the variance that the mean win and loss bring. Where wins pay no more than losses,
    the probability says nothing of the move."""
    spread = payoff.win + payoff.loss
    forecast.estimate_variance = (answer.undiscounted_error * spread) ** 2 + from_payoffs
    if spread <= 0:
        forecast.expected_move = 0.0


@inlined
def _copy_payoff(forecast: Forecast, payoff: Payoff, is_mirrored: bool) -> None:
    """A short on a direction signal wins what a long would lose."""
    forecast.win = payoff.loss if is_mirrored else payoff.win
    forecast.loss = payoff.win if is_mirrored else payoff.loss
    forecast.win_square = payoff.loss_square if is_mirrored else payoff.win_square
    forecast.loss_square = payoff.win_square if is_mirrored else payoff.loss_square
    forecast.worst_loss = payoff.best if is_mirrored else payoff.worst


@inlined
def discount(estimate: float, variance: float) -> float:
    """Positive-part James-Stein: nothing of an estimate within one standard error of zero."""
    return max(estimate - variance / estimate, 0.0) if estimate > 0 else 0.0
