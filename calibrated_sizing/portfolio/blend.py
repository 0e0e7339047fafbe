"""Several models' scores as one, weighted by their records and their correlation.

Each model is put on a unit scale and runs a paper book of its own, on one-bar returns with the symbols' correlation
taken out. A Bayesian regression on those returns gives each model a slope from 0 up, so a model that repeats another
adds nothing, and one of noise fades.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.data.bars import Bar, end_of_step
from calibrated_sizing.data.clock import YEAR
from calibrated_sizing.outcomes.events import WILDEST_MOVE
from calibrated_sizing.outcomes.label import FillTime, Label
from calibrated_sizing.outcomes.scores import UNITLESS, ScoreGuard
from calibrated_sizing.outcomes.symbols import BarRisk, Symbol, describe_risk, track
from calibrated_sizing.portfolio.correlation import Correlation, CorrelationState, LastShock, decorrelate, learn_step
from calibrated_sizing.portfolio.paper import RIDGE

# A model's yearly Sharpe ratio, and its prior: as likely none as some, which is usually under 1.
_SHARPES = np.r_[0.0, 0.3 * 1.5 ** np.arange(12)]
_PRIOR = _SHARPES / (1 + _SHARPES**2) ** 1.5
_PRIOR = np.r_[1.0, _PRIOR[1:] / _PRIOR.sum()]
_MEMORY_YEARS, _PRODUCTS_MEMORY = 40.0, 500
_LEAST_SLOPE = 1e-12  # so that models with no record yet count alike
_MEAN_MOVE = math.sqrt(2 / math.pi)  # of a normal variable, in deviations


class Blended(NamedTuple):
    """A row for each bar."""

    scores: Floats
    stated_moves: Floats
    """The mean of the returns that the models themselves state."""
    weights: Floats
    """Each model's share."""
    events: Ints


class _Model(Record):
    slope: float
    gain: float
    """The fading sum of its paper returns."""
    steps: float
    """The fading count of those on which it held anything."""


class _Clock(Record):
    first_time: int
    steps: int
    surprise: float
    expected: float
    """Fading sums of the paper returns' squares, and of what they would be if returns had unit variance."""


class Blend(Stateful):
    SAVED = (
        "guards",
        "symbols",
        "correlation",
        "clock",
        "models",
        "information",
        "products",
        "held",
        "filled",
        "lives",
    )

    def __init__(self, are_logits: Sequence[bool], symbols: int, label: Label, fill: FillTime) -> None:
        count = len(are_logits)
        self._are_logits = np.array(are_logits)
        self._settings = label.horizon, fill == "next_open", fill == "next_close"
        self.guards = [ScoreGuard(symbols, 1, UNITLESS, label.relative) for _ in are_logits]
        self.symbols = Symbol.one(borrow_fee=np.nan).repeat(symbols)
        self.correlation = Correlation(symbols)
        self.clock = _Clock.zeros(1)
        self.models = _Model.one(slope=_LEAST_SLOPE).repeat(count)
        self.information = np.zeros((count, count))
        """What each pair of books would earn together under a slope of 1."""
        self.products = np.eye(count)
        """The mean product of each pair of scores, where both are live."""
        self.held = np.zeros((symbols, count))
        self.filled = np.zeros((symbols, count))
        """Each model's live score for each symbol, and the one that the coming bar's tradable move will fall on."""
        self.lives = np.zeros((symbols, count), np.int64)

    def blend(self, bars: Records[Bar], stated: Floats) -> Blended:
        """`stated` has a column for each model, with NaN where it has no signal."""
        risks, standard, events = BarRisk.empty(len(bars)), np.empty_like(stated), np.zeros(len(bars), np.int64)
        for number, guard in enumerate(self.guards):
            standard[:, number] = guard.guard(bars, stated[:, number], risks)["score"]
            events |= risks["events"]
        blended = Blended(np.empty(len(bars)), np.empty(len(bars)), np.empty(stated.shape, np.float32), events)
        state = (
            self.symbols,
            self.clock,
            self.models,
            self.information,
            self.products,
            self.held,
            self.filled,
            self.lives,
        )
        _blend_steps(
            *state, *self.correlation.arrays, *self._settings, bars, risks, standard, blended.scores, blended.weights
        )
        spreads = _MEAN_MOVE * math.sqrt(self._settings[0]) * risks["volatility"][:, None]
        moves = np.where(self._are_logits, np.tanh(stated / 2) * spreads, stated)
        with np.errstate(invalid="ignore"):
            blended.stated_moves[:] = np.nansum(moves, axis=1) / (~np.isnan(moves)).sum(axis=1)
        return blended

    @property
    def skills(self) -> list[float]:
        """Each model's record, in standard errors."""
        clock = self.clock[0]
        variances = self.information.diagonal() * (clock.surprise / clock.expected if clock.expected else 0.0)
        return [
            gain / math.sqrt(one) if one > 0 else 0.0 for gain, one in zip(self.models["gain"], variances, strict=True)
        ]

    @property
    def weights(self) -> Floats:
        slopes = self.models["slope"]
        return np.asarray(slopes / slopes.sum())


@compiled
def _blend_steps(
    symbols: Records[Symbol],
    clocks: Records[_Clock],
    models: Records[_Model],
    information: Floats,
    products: Floats,
    held: Floats,
    filled: Floats,
    lives: Ints,
    correlation_state: Records[CorrelationState],
    correlation_products: Floats,
    shocks: Records[LastShock],
    horizon: int,
    fills_next_open: bool,
    fills_next_close: bool,
    bars: Records[Bar],
    risks: Records[BarRisk],
    standard: Floats,
    scores: Floats,
    weights: Floats,
) -> None:
    """At each step, learn from the scores `filled` since the last, then blend the `standard` ones of its close."""
    clock = clocks[0]
    start = 0
    while start < len(bars):
        end = end_of_step(bars, start)
        moves = np.zeros(end - start)
        for row in range(start, end):
            bar, symbol = bars[row], symbols[bars[row].symbol]
            describe_risk(symbol, risks[row])
            move = (bar.close / (bar.open if fills_next_open else symbol.close) - 1) / risks[row].volatility
            risks[row].events = 0
            risks[row].shock = np.nan
            if symbol.bars == 0 or bar.time != symbol.time:
                track(symbol, bar, risks[row])
            describe_risk(symbol, risks[row])
            moves[row - start] = np.nan if math.isnan(risks[row].shock) else min(max(move, -WILDEST_MOVE), WILDEST_MOVE)
        clock.first_time = clock.first_time if clock.steps else bars[start].time
        years = (bars[start].time - clock.first_time) / YEAR / max(clock.steps, 1)
        clock.steps += 1
        rows = np.array(
            [i for i in range(end - start) if filled[bars[start + i].symbol].any() and not math.isnan(moves[i])]
        )
        if len(rows):
            numbers = np.array([bars[start + i].symbol for i in rows])
            books = filled[numbers].T.copy()
            decorrelate(correlation_state, correlation_products, numbers, RIDGE, books)
            _learn_books(clock, models, information, filled[numbers], moves[rows], books, years / _MEMORY_YEARS)
            _set_slopes(clock, models, information, years)
        if len(symbols) > 1:
            learn_step(correlation_state, correlation_products, shocks, bars[start:end], risks[start:end])
        for row in range(start, end if fills_next_close else start):
            filled[bars[row].symbol] = held[bars[row].symbol]
        _blend_step(
            models, products, held, lives, horizon, clock.steps, bars[start:end], standard[start:end], scores[start:end]
        )
        for row in range(start, start if fills_next_close else end):
            filled[bars[row].symbol] = held[bars[row].symbol]
        total = models["slope"].sum()
        for m in range(len(models)):
            weights[start:end, m] = models[m].slope / total
        start = end


@compiled
def _learn_books(
    clock: _Clock, models: Records[_Model], information: Floats, held: Floats, moves: Floats, books: Floats, fade: float
) -> None:
    """Add one step's paper returns. `held` has a row for each of the `moves`, which are in volatilities.

    `books` has a row for each model: what it held, decorrelated.
    """
    clock.surprise *= 1 - fade
    clock.expected *= 1 - fade
    for m in range(len(models)):
        book = books[m]
        gain = (book * moves).sum()
        models[m].gain += gain - fade * models[m].gain
        models[m].steps += book.any() - fade * models[m].steps
        for k in range(len(models)):
            information[m, k] += (book * held[:, k]).sum() - fade * information[m, k]
        clock.surprise += gain * gain
        clock.expected += (book * held[:, m]).sum()


@inlined
def _set_slopes(clock: _Clock, models: Records[_Model], information: Floats, years: float) -> None:
    """One sweep: each slope goes to its posterior mean, given the others'. A step lasts `years`."""
    variance = clock.surprise / clock.expected
    for m in range(len(models)):
        own = information[m, m]
        if not own * variance * years > 0:
            models[m].slope = _LEAST_SLOPE
            continue
        left = models[m].gain
        for k in range(len(models)):
            left -= information[m, k] * models[k].slope * (k != m)
        slopes = _SHARPES * math.sqrt(years * variance * models[m].steps / own)
        likelihoods = (slopes * left - slopes * slopes * own / 2) / variance
        odds = _PRIOR * np.exp(likelihoods - likelihoods.max())
        models[m].slope = max((odds * slopes).sum() / odds.sum(), _LEAST_SLOPE)


@inlined
def _blend_step(
    models: Records[_Model],
    products: Floats,
    held: Floats,
    lives: Ints,
    horizon: int,
    steps: int,
    bars: Records[Bar],
    standard: Floats,
    scores: Floats,
) -> None:
    """A bar on which any model speaks gets a score from all those that still hold.

    It has unit variance when all are live, and is smaller by the share of those that are silent.
    """
    seen, counts = np.zeros_like(products), np.zeros_like(products)
    for row in range(len(bars)):
        symbol = bars[row].symbol
        scores[row] = np.nan
        for m in range(len(models)):
            lives[symbol, m] -= 1
            if not math.isnan(standard[row, m]):
                held[symbol, m] = standard[row, m]
                lives[symbol, m] = horizon
                scores[row] = 0.0
            elif lives[symbol, m] <= 0:
                held[symbol, m] = 0.0
        if scores[row] == 0:
            for m in range(len(models)):
                scores[row] += models[m].slope * held[symbol, m]
                for k in range(len(models)):
                    seen[m, k] += held[symbol, m] * held[symbol, k]
                    counts[m, k] += lives[symbol, m] > 0 and lives[symbol, k] > 0
    variance = 0.0
    for m in range(len(models)):
        for k in range(len(models)):
            if counts[m, k]:
                products[m, k] += (seen[m, k] / counts[m, k] - products[m, k]) / min(steps + 1, _PRODUCTS_MEMORY)
            variance += models[m].slope * models[k].slope * products[m, k]
    if variance > 0:
        scores /= math.sqrt(variance)
