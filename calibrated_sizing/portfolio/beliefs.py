"""How far to trust the paper books, from their own returns after costs.

A hypothesis is cash, or one book at one leverage. Its belief grows as its wealth would have, which is Bayes' rule for
normal returns. All share one posterior, so books that make the same bets are never counted twice.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, inlined, summing
from calibrated_sizing._support.records import Record, Records, shaped
from calibrated_sizing.data.bars import NOT_YET
from calibrated_sizing.data.clock import YEAR
from calibrated_sizing.portfolio.paper import BOOKS, OWN, SPEEDS

_GRID = 8
_SHARPES = 0.3 * 1.6 ** np.arange(_GRID)  # a step of 1.6 loses at most a twentieth of growth
_MULTIPLES = 2 ** (np.arange(_GRID) / 2 - 2)
# Prior beliefs in cash and in the own book as it is. Without skill that book shrinks itself, so both doubt the model.
_USUAL_PRIOR, _INFORMED_PRIOR = (0.15, 0.65), (0.02, 0.08)
_DOUBT = 1.25  # above 1, noise must look a little better than even before it is traded at the prior's size
_LIFETIME = 80.0  # years, or nats of evidence if those come sooner, over which beliefs are drawn anew
_OWN_AT_FIRST = 0.5  # of its leverage; on slow noise it is too small and too idle for the record to catch it out
_CREDIBLE_SHARPE = 2.0  # a year, with no evidence; few real strategies pass it
_SLOWEST = 16  # bars; leaves a slow book even at a horizon of 1
_RISK_MEMORY, _LEAST_ROUNDS, _LARGEST_RESULT = 250, 20, 5.0


class Beliefs(Record):
    """Arrays run over the books, then over the grid. In a round, no symbol has more than one return."""

    cash: float
    prior_cash: float
    evidence: float
    """Nats for the beliefs, as they stood before each round, against cash alone."""
    round_years: float
    """The mean length of a round."""
    first_time: int
    time: int
    rounds: int
    settled: int
    """How many symbols have a return in the round still open."""
    net: Floats = shaped(BOOKS)
    gross: Floats = shaped(BOOKS)
    """Returns in that round, after and before costs."""
    drift: Floats = shaped(BOOKS)
    """The part of those that its usual tilt toward longs or shorts would have earned."""
    tilt: Floats = shaped(BOOKS)
    tilted: float
    """Its usual risk in a symbol, with its sign, and the steps behind that."""
    hedge: Floats = shaped(BOOKS)
    """That tilt, but no more than it now holds, so that an idle book earns nothing."""
    long: float
    """The sum of the long aims."""
    lasting: float
    earlier: float
    """Fading sums of each strength times its symbol's last one, and of that one's square."""
    rate: Floats = shaped(BOOKS)
    measured: Floats = shaped(BOOKS)
    variance: Floats = shaped(BOOKS)
    """Rounds with a position, and the mean square return in those."""
    bulk: Floats = shaped(BOOKS)
    """The usual sum of its squared risks."""
    scale: Floats = shaped(BOOKS)
    """What brings a unit book's return to unit variance."""
    total: Floats = shaped(BOOKS)
    square: Floats = shaped(BOOKS)
    judged: Floats = shaped(BOOKS)
    """Sums of its scaled returns and their squares, and the rounds since the first."""
    leverage: Floats = shaped(BOOKS)
    grid: Floats = shaped(BOOKS, _GRID)
    """A unit book's yearly Sharpe ratio, or a multiple of the own book."""
    prior: Floats = shaped(BOOKS, _GRID)
    belief: Floats = shaped(BOOKS, _GRID)


def prior_beliefs(horizon: int, prior_sharpe: float, are_trades: bool) -> Records[Beliefs]:
    """Signals that `are_trades` have their own sides or exits, which a book that smooths them would not keep to."""
    rows = Beliefs.zeros(1)
    beliefs = rows[0]
    cash, own = _INFORMED_PRIOR if prior_sharpe else _USUAL_PRIOR
    rest = 1 - cash - own
    odds = _SHARPES / (1 + _SHARPES**2) ** 1.5  # skill is usually near 1, with a heavy tail
    odds /= odds.sum()
    beliefs.grid[:SPEEDS] = _SHARPES * (prior_sharpe / (rest * odds @ _SHARPES) if prior_sharpe else 1.0)
    beliefs.grid[OWN] = _MULTIPLES
    if not are_trades:
        beliefs.prior[:SPEEDS] = rest * odds / SPEEDS
    elif prior_sharpe:
        beliefs.prior[0] = rest * odds
    else:
        near_one = np.exp(-(np.log(_MULTIPLES) ** 2))
        beliefs.prior[OWN] = rest * near_one / near_one.sum()
    beliefs.prior[OWN, _MULTIPLES == 1] += own
    beliefs.belief[:] = beliefs.prior
    beliefs.cash = beliefs.prior_cash = cash
    beliefs.rate[:] = max(horizon, _SLOWEST) ** -np.array([0, 0.5, 1, 0])
    beliefs.scale[OWN] = 1.0
    beliefs.first_time = beliefs.time = NOT_YET
    return rows


@inlined
def forget_record(beliefs: Beliefs) -> None:
    """Go back to the prior."""
    beliefs.cash = beliefs.prior_cash
    beliefs.evidence = 0.0
    for book in range(BOOKS):
        beliefs.total[book] = beliefs.square[book] = beliefs.judged[book] = 0.0
        for k in range(_GRID):
            beliefs.belief[book, k] = beliefs.prior[book, k]


@summing
def judge_round(beliefs: Beliefs) -> None:
    """Close the round: each hypothesis gains belief as it would have gained wealth, and some belief is drawn anew.

    The market's drift is not the model's doing, so a book gets no credit for it, though it bears its risk.
    """
    beliefs.rounds += 1
    beliefs.round_years = (beliefs.time - beliefs.first_time) / YEAR / beliefs.rounds
    root_years = math.sqrt(beliefs.round_years)
    total = beliefs.cash
    held = 0.0
    for book in range(BOOKS):
        result = _scaled(beliefs, book, beliefs.net[book] - beliefs.drift[book], root_years)
        risked = _scaled(beliefs, book, beliefs.net[book], root_years)
        held += beliefs.leverage[book] * beliefs.net[book]
        for k in range(_GRID):
            growth = beliefs.grid[book, k] * result - (beliefs.grid[book, k] * risked) ** 2 / 2
            beliefs.belief[book, k] /= 1 - growth + growth * growth / 2  # times exp(growth), but mild on a disaster
            total += beliefs.belief[book, k]
        _measure_book(beliefs, book, result, risked)
    beliefs.evidence += math.log(total)
    redrawn = min((beliefs.round_years + held * held) / _LIFETIME, 0.5)
    kept = (1 - redrawn) / total
    beliefs.cash = kept * beliefs.cash + redrawn * beliefs.prior_cash
    for book in range(BOOKS):
        for k in range(_GRID):
            beliefs.belief[book, k] = kept * beliefs.belief[book, k] + redrawn * beliefs.prior[book, k]


@inlined
def _scaled(beliefs: Beliefs, book: int, result: float, root_years: float) -> float:
    """A book's return at 1 on its grid."""
    if book == OWN:
        return result
    return root_years * min(max(result * beliefs.scale[book], -_LARGEST_RESULT), _LARGEST_RESULT)


@inlined
def _measure_book(beliefs: Beliefs, book: int, result: float, risked: float) -> None:
    """Add the round's scaled `result` to the book's record and its return to its variance, and start another round."""
    beliefs.total[book] += result
    beliefs.square[book] += risked * risked
    beliefs.judged[book] += beliefs.square[book] > 0
    if beliefs.gross[book] != 0:
        beliefs.measured[book] += 1
        square = beliefs.gross[book] ** 2
        if beliefs.measured[book] > _LEAST_ROUNDS:
            square = min(square, _LARGEST_RESULT**2 * beliefs.variance[book])
        beliefs.variance[book] += (square - beliefs.variance[book]) / min(beliefs.measured[book], _RISK_MEMORY)
    beliefs.net[book] = beliefs.gross[book] = beliefs.drift[book] = 0.0


@inlined
def set_scale(beliefs: Beliefs, book: int, bulk: float, active: int) -> None:
    """For a unit book whose `active` symbols' squared risks now sum to `bulk`.

    Its past variance is raised if it is larger than chance would make it, as when many symbols join.
    """
    if active:
        beliefs.bulk[book] += (bulk - beliefs.bulk[book]) / min(beliefs.measured[book] + 1, _RISK_MEMORY)
    usual = beliefs.bulk[book] * (1 + 3 / math.sqrt(max(active, 1))) ** 2
    variance = beliefs.variance[book] * (bulk / usual if bulk > usual else 1.0)
    beliefs.scale[book] = 1 / math.sqrt(variance) if beliefs.measured[book] >= _LEAST_ROUNDS else 0.0


@summing
def set_leverages(beliefs: Beliefs, own_sharpe: float, prior_sharpe: float, symbols: int) -> float:
    """Each book's full-Kelly leverage is its mean under the beliefs, or nothing once cash is about as likely as not.

    `own_sharpe` is the yearly Sharpe ratio that the own book's positions claim. On fast bars mere noise claims a huge
    one, so it is believed only as far as there is evidence. Its `symbols` share one slope's error, so at first all
    together get the risk of one. Returns the Sharpe ratio that all the books are levered for.
    """
    trust = max(1 - _DOUBT * beliefs.cash / (1 - beliefs.cash), 0.0)
    sharpe = 0.0
    for book in range(BOOKS):
        mean = 0.0
        for k in range(_GRID):
            mean += beliefs.belief[book, k] * beliefs.grid[book, k]
        beliefs.leverage[book] = trust * mean
        if book == OWN:
            nats = max(beliefs.evidence, 0.0)
            credible = max(_CREDIBLE_SHARPE, prior_sharpe) + nats**2
            beliefs.leverage[book] *= min(_OWN_AT_FIRST / math.sqrt(max(symbols, 1)) + nats, 1.0)
            beliefs.leverage[book] *= credible / own_sharpe if own_sharpe > credible else 1.0
            sharpe += beliefs.leverage[book] * own_sharpe
        else:
            sharpe += trust * mean * (beliefs.scale[book] > 0)
            beliefs.leverage[book] *= beliefs.scale[book] * math.sqrt(beliefs.round_years)
    return sharpe


@inlined
def record_sharpe(beliefs: Beliefs) -> float:
    """The yearly Sharpe ratio after costs of the best book so far; NaN until one has a record."""
    best = np.nan
    for book in range(BOOKS):
        if beliefs.judged[book] >= _LEAST_ROUNDS and beliefs.prior[book, _GRID // 2] > 0:
            sharpe = beliefs.total[book] / math.sqrt(beliefs.square[book] * beliefs.judged[book] * beliefs.round_years)
            best = best if best > sharpe else sharpe
    return best
