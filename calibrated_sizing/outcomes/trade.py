"""One signal's trade: how it opens, how it exits, and what it is scored as."""

import math

import numpy as np

from calibrated_sizing._support.compiled import inlined
from calibrated_sizing._support.records import Int32, Record
from calibrated_sizing.data.bars import FROM_PRICES, Bar
from calibrated_sizing.outcomes.benchmark import Benchmark
from calibrated_sizing.outcomes.events import WILDEST_MOVE
from calibrated_sizing.outcomes.scores import GuardedScore

NO_BARRIER, ONE_BARRIER, BOTH_BARRIERS = range(3)
"""What the bar that ended a trade touched, if the trade still had a share of the position."""
HELD, RELEASED_EARLIER = -1, -2
NOBODY = -1

_REACH = 10  # standard deviations over the horizon


class Trade(Record):
    """Followed for every signal, whether or not money was put on it. Distances are shares of the entry price."""

    score: float
    flat_score: float
    flat_within: float
    """A smaller move is a tie."""
    side: float
    """0 for a direction signal."""
    take_profit: float
    stop_loss: float
    trailing_stop: float
    """Infinite for none. `stop_loss` is no further off than a trailing stop starts."""
    trailed: float
    """The price that the trailing stop has moved to, or 0."""
    gain_unit: float
    loss_unit: float
    """The returns in which past payoffs carry over to this trade."""
    volatility: float
    """One bar's, at its signal."""
    entry: float
    exit: float
    """NaN while it is open."""
    benchmark: float
    benchmark_move: float
    """For a relative label: the benchmark's level at the entry, and its return to the exit."""
    outcome: float
    time: int
    resolves: int
    resolved_before: int
    """How many outcomes its group had when it was filled."""
    cut_short: int
    """The bars that a locked limit took off its horizon. That stays as it was, since sizing reads it."""
    symbol: Int32
    row: Int32
    """Its signal's row in this chunk, or -1 if that was in an earlier one."""
    age: Int32
    """Bars since its signal."""
    horizon: Int32
    shares_for: Int32
    """The most bars for which it has a share of the position."""
    released: Int32
    """The row of this chunk at which it gave up that share; or HELD, or RELEASED_EARLIER."""
    barrier: Int32
    next: Int32
    """The symbol's next unresolved trade, or NOBODY."""


class Outcome(Record):
    """A resolved signal."""

    score: float
    flat_score: float
    outcome: float
    """1 for a win, 0 for a loss, 0.5 for a tie."""
    move: float
    """The return on the signal's side (long, for a direction signal), before costs."""
    scaled_move: float
    """That, in the trade's gain or loss unit, and no more than a wild move."""
    slope_overlap: float
    level_overlap: float
    """How many outcomes make one independent one, about a slope and about a base rate."""
    overlapping: int
    """How many of the outcomes just before it had trades that overlap its own."""


class TradePlan(Record):
    """A label and a fill time, as kernels take them."""

    take_profit: float
    stop_loss: float
    trailing_stop: float
    flat: float
    horizon: int
    bracket_horizon: int
    in_volatility: int
    fills_next_open: int
    is_relative: int


@inlined
def open_trade(trade: Trade, bar: Bar, guarded: GuardedScore, plan: TradePlan, volatility: float) -> bool:
    """Start a trade on this bar's signal; False if there is none, or its barriers are not known yet.

    `volatility` is one bar's, as known at this close.
    """
    unit = volatility if plan.in_volatility else 1.0
    trade.take_profit = plan.take_profit * unit if math.isnan(bar.take_profit) else bar.take_profit
    trade.stop_loss = plan.stop_loss * unit if math.isnan(bar.stop_loss) else bar.stop_loss
    trade.trailing_stop = plan.trailing_stop * unit if math.isnan(bar.trailing_stop) else bar.trailing_stop
    if math.isnan(bar.score + trade.take_profit + trade.stop_loss + trade.trailing_stop):
        return False
    trade.stop_loss = min(trade.stop_loss, trade.trailing_stop)
    trade.trailed = 0.0
    trade.score = guarded.score
    trade.side = bar.side
    if bar.side == 0 and (trade.take_profit != trade.stop_loss or math.isfinite(trade.trailing_stop)):
        if bar.score == 0:
            return False
        trade.score = abs(guarded.score)
        trade.side = math.copysign(1.0, bar.score)
    trade.flat_score = guarded.flat_score
    trade.flat_within = plan.flat * unit if plan.flat else 0.0
    trade.time = bar.time
    trade.symbol = bar.symbol
    trade.outcome = bar.outcome
    trade.resolves = bar.resolves
    trade.volatility = volatility
    trade.entry = bar.close
    trade.exit = np.nan
    trade.benchmark_move = 0.0
    trade.barrier = NO_BARRIER
    trade.age = trade.cut_short = 0
    trade.released = HELD
    trade.next = NOBODY
    is_bracket = not math.isnan(bar.stop_loss)
    trade.horizon = plan.bracket_horizon if is_bracket else plan.horizon
    trade.shares_for = 1 if is_bracket else plan.horizon
    _set_units(trade, volatility * math.sqrt(trade.horizon))
    return True


@inlined
def _set_units(trade: Trade, spread: float) -> None:
    """The units are `spread`, the volatility over the trade's horizon, unless its barriers are nearer."""
    target, stop = _within_reach(trade.take_profit, spread), _within_reach(trade.stop_loss, spread)
    between = math.sqrt(target * stop)
    odds = math.sqrt(target / stop) if math.isfinite(between) else 1.0
    if math.isinf(between) and trade.trailing_stop > 0:
        between = trade.trailing_stop
    unit = between if between < spread else spread
    trade.gain_unit = unit * odds
    trade.loss_unit = unit / odds


@inlined
def _within_reach(distance: float, spread: float) -> float:
    """A barrier that no trade comes near says nothing of the size of its moves, however far off it is."""
    return _REACH * spread if 0 < _REACH * spread < distance < np.inf else distance


@inlined
def last_age(trade: Trade) -> int:
    return int(trade.horizon - trade.cut_short)


@inlined
def follow_trade(trade: Trade, bar: Bar, fills_next_open: int, resolved_count: int) -> bool:
    """Take a trade through one later bar. Returns whether its outcome is known at that bar's close."""
    trade.age += 1
    if fills_next_open and trade.age == 1:
        trade.entry = bar.open
        trade.resolved_before = resolved_count
    is_supplied = trade.resolves != FROM_PRICES and trade.resolves <= bar.time
    if math.isnan(trade.exit):
        _find_exit(trade, bar, is_supplied or (trade.age == last_age(trade) and not fills_next_open))
        if trade.released != HELD:
            trade.barrier = NO_BARRIER
    return not math.isnan(trade.exit) and (is_supplied or trade.resolves == FROM_PRICES)


@inlined
def wait_out_lock(trade: Trade, bar: Bar) -> None:
    """No trade starts or ends at a locked price. One that it takes past a barrier ends at the first open after."""
    move = (bar.close / trade.entry - 1) * (trade.side if trade.side != 0 else math.copysign(1.0, trade.score))
    if trade.age > 0 and not -trade.stop_loss < move < trade.take_profit:
        trade.cut_short = trade.horizon - trade.age


@inlined
def follow_benchmark(trade: Trade, benchmark: Benchmark, fills_next_open: int) -> None:
    """For a trade that was open before the bar that `follow_trade` has just taken it through."""
    if fills_next_open and trade.age == 1:
        trade.benchmark = benchmark.open
    trade.benchmark_move = (benchmark.open if trade.age > last_age(trade) else benchmark.close) / trade.benchmark - 1


@inlined
def _find_exit(trade: Trade, bar: Bar, ends_at_close: bool) -> None:
    """Set `exit` and `barrier` if the trade ends in this bar. A bar that touches both barriers ends at the stop."""
    if trade.age > last_age(trade):
        trade.exit = bar.open
        return
    side = trade.side if trade.side != 0 else math.copysign(1.0, trade.score)
    stop = trade.entry * (1 - side * trade.stop_loss)
    if trade.trailed and side * (trade.trailed - stop) > 0:
        stop = trade.trailed
    target = trade.entry * (1 + side * trade.take_profit)
    high = max(bar.high, bar.open, bar.close)
    low = min(bar.low, bar.open, bar.close)
    is_stopped = low <= stop if side > 0 else high >= stop
    is_reached = high >= target if side > 0 else low <= target
    if side * (bar.open - stop) <= 0 or side * (bar.open - target) >= 0:
        trade.exit = bar.open
        trade.barrier = ONE_BARRIER
    elif is_stopped:
        trade.exit = stop
        trade.barrier = BOTH_BARRIERS if is_reached else ONE_BARRIER
    elif is_reached:
        trade.exit = target
        trade.barrier = ONE_BARRIER
    elif ends_at_close:
        trade.exit = bar.close
    elif 0 < trade.trailing_stop < np.inf:
        trade.trailed = side * max(side * stop, side * bar.close - bar.close * trade.trailing_stop)


@inlined
def score_trade(trade: Trade, outcome: Outcome, resolved_count: int) -> None:
    """Fill in `outcome` from a trade that has exited, when its group has `resolved_count` outcomes already."""
    move = (trade.exit / trade.entry - 1 - trade.benchmark_move) * (trade.side if trade.side != 0 else 1.0)
    sign = 0.0 if abs(move) < trade.flat_within * (1 - 1e-9) else np.sign(move)
    outcome.score = trade.score
    outcome.flat_score = trade.flat_score
    outcome.outcome = (1 + sign) / 2 if trade.resolves == FROM_PRICES else trade.outcome
    outcome.move = move
    unit = trade.gain_unit if move > 0 else trade.loss_unit
    wildest = WILDEST_MOVE * max(unit, trade.volatility * math.sqrt(min(trade.age, last_age(trade))))
    outcome.scaled_move = (math.copysign(wildest, move) if abs(move) > wildest else move) / unit
    outcome.overlapping = resolved_count - trade.resolved_before
