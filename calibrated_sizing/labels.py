"""Follows each signal's trade from its fill to its exit, and says when its outcome became known."""

import math
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from calibrated_sizing.bars import FROM_PRICES, NEVER, NOT_YET
from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.outcomes import BOTH_BARRIERS, NO_BARRIER, ONE_BARRIER, OUTCOME
from calibrated_sizing.settings import Settings
from calibrated_sizing.tracking import SYMBOL, current_volatility, newly_silent, track

Fill = Literal["next_open", "close"]


class Label(Settings):
    """The trade that a signal stands for."""

    horizon: int = Field(1, ge=1, le=100_000)
    """Bars from the fill to the exit."""
    take_profit: float | None = Field(None, gt=0)
    """Distance from the fill at which the trade exits with a gain."""
    stop_loss: float | None = Field(None, gt=0)
    """Distance from the fill at which the trade exits with a loss."""
    flat: float = Field(0.0, ge=0)
    """A move smaller than this is neither a rise nor a fall: the middle one of three classes."""
    barrier_unit: Literal["price", "volatility"] = "price"
    """These distances are shares of the fill price, or multiples of one bar's volatility at the signal."""

    @property
    def bracket_horizon(self) -> int:
        """For a signal that brings its own barriers, which one bar would rarely reach."""
        return self.horizon if self.horizon > 1 else 250

    @property
    def needs_side(self) -> bool:
        """Uneven barriers differ for a long and a short, so they make every signal a trade signal."""
        return self.take_profit != self.stop_loss


TRADE = record(
    floats="logit flat flat_within side take_profit stop_loss gain_unit loss_unit entry exit outcome",
    ints="time resolves overlapping",
    **dict.fromkeys(("symbol", "row", "age", "horizon", "shares_for", "released", "barrier", "next"), (np.int32,)),
)
"""`row` and `released` are the rows of this chunk where it joined and left the position, or negative.
It has a share of the position for `shares_for` bars at most."""


_HELD, _RELEASED_EARLIER = -1, -2


class Ledger(NamedTuple):
    """What a chunk of bars did to the trades. Other arrays point into `trades`."""

    bars: Records
    volatility: Floats
    """Per row: one bar's standard deviation, a year's, and the bar's return in units of the one before it."""
    trades: Records
    """Those carried from earlier chunks, then one for each new signal."""
    carried: int
    released: Ints
    resolved: Ints
    outcomes: Records
    resolved_at: Ints
    unresolved: Ints
    retired: Ints
    """Pairs of a row and a symbol that, by that row, has been silent so long that it counts as delisted."""


class Labeler:
    def __init__(self, label: Label, fill: Fill, groups: Ints) -> None:
        """`groups` gives each symbol the number of the calibrator that it feeds."""
        in_volatility = label.barrier_unit == "volatility"
        barriers = label.take_profit or np.inf, label.stop_loss or np.inf
        self._terms = label.horizon, label.bracket_horizon, fill == "next_open", *barriers, label.flat, in_volatility
        self.symbols = np.zeros(len(groups), SYMBOL)
        self.symbols["group"], self.symbols["time"] = groups, NOT_YET
        self.resolved_counts = np.zeros(len(groups), np.int64)
        self.trades = np.empty(0, TRADE)

    def advance(self, bars: Records) -> Ledger:
        carried, room = len(self.trades), len(self.trades) + len(bars)
        trades, outcomes = np.empty(room, TRADE), np.empty(room, OUTCOME)
        volatility, lists = np.empty((len(bars), 3)), np.empty((4, room), np.int64)
        count, released, resolved, unresolved, retired = _advance(
            self.symbols, self.resolved_counts, self.trades, bars, volatility, trades, outcomes, lists, *self._terms
        )
        still_open = lists[3, :unresolved]
        self.trades = trades.take(still_open)
        return Ledger(
            bars=bars,
            volatility=volatility,
            trades=trades[:count],
            carried=carried,
            released=lists[0, :released],
            resolved=lists[1, :resolved],
            outcomes=outcomes[:resolved],
            resolved_at=lists[2, :resolved],
            unresolved=still_open,
            retired=retired,
        )


@compiled
def _advance(
    symbols: Records,
    resolved_counts: Ints,
    carried: Records,
    bars: Records,
    volatility: Floats,
    trades: Records,
    outcomes: Records,
    lists: Ints,
    horizon: int,
    bracket_horizon: int,
    next_open: bool,
    take_profit: float,
    stop_loss: float,
    flat: float,
    in_volatility: bool,
) -> tuple[int, int, int, int, Ints]:
    # Each symbol's open trades form a linked list, oldest first.
    first = np.full(len(symbols), -1)
    for t in range(len(carried) - 1, -1, -1):
        trades[t] = carried[t]
        trade = trades[t]
        trade.row, trade.next, first[trade.symbol] = -1, first[trade.symbol], t
        trade.released = _HELD if trade.released == _HELD else _RELEASED_EARLIER
    count, released, resolved = len(carried), 0, 0
    retired = [0 for _ in range(0)]

    for row in range(len(bars)):
        bar = bars[row]
        if len(symbols) > 1 and (row == 0 or bar.time != bars[row - 1].time):
            for number in newly_silent(symbols, bars, row):
                retired.extend([row, number])
                while first[number] >= 0:
                    if trades[first[number]].released == _HELD:
                        trades[first[number]].released, lists[0, released] = row, first[number]
                        released += 1
                    first[number] = trades[first[number]].next

        symbol = symbols[bar.symbol]
        replacing = bar.time == symbol.time
        volatility[row, 2] = np.nan
        if not replacing:
            volatility[row, 2] = (bar.close / symbol.close - 1) / current_volatility(symbol)[0]
            track(symbol, bar)
        volatility[row, 0], volatility[row, 1] = current_volatility(symbol)
        last, t = -1, first[bar.symbol]
        while t >= 0:
            trade = trades[t]
            if replacing:
                learned, dropped = False, trade.age == 0
            else:
                learned, dropped = _follow(trade, bar, next_open, resolved_counts[symbol.group])
            if trade.released == _HELD and (dropped or not math.isnan(trade.exit) or trade.age >= trade.shares_for):
                trade.released, lists[0, released] = row, t
                released += 1
            if learned:
                _score(trade, outcomes[resolved], resolved_counts[symbol.group])
                lists[1, resolved], lists[2, resolved] = t, bar.time
                resolved += 1
                resolved_counts[symbol.group] += 1
            if not (learned or dropped):
                last = t
            elif last < 0:
                first[bar.symbol] = trade.next
            else:
                trades[last].next = trade.next
            t = trade.next

        scale = volatility[row, 0] if in_volatility else 1.0
        if _open(trades[count], bar, take_profit * scale, stop_loss * scale):
            trade = trades[count]
            trade.row, trade.overlapping = row, resolved_counts[symbol.group]
            trade.flat, trade.flat_within = bar.flat, flat * scale if flat else 0.0
            bracketed = not math.isnan(bar.stop_loss)
            trade.horizon, trade.shares_for = (bracket_horizon, 1) if bracketed else (horizon, horizon)
            _set_units(trade, volatility[row, 0] * math.sqrt(trade.horizon))
            if last < 0:
                first[bar.symbol] = count
            else:
                trades[last].next = count
            count += 1

    unresolved = 0
    for t in first:
        while t >= 0:
            lists[3, unresolved], t = t, trades[t].next
            unresolved += 1
    return count, released, resolved, unresolved, np.array(retired).reshape(-1, 2)


@inlined
def _open(trade: Record, bar: Record, take_profit: float, stop_loss: float) -> bool:
    """Start a trade on this bar's signal; False if there is none, or its barriers are not known yet."""
    trade.take_profit = take_profit if math.isnan(bar.take_profit) else bar.take_profit
    trade.stop_loss = stop_loss if math.isnan(bar.stop_loss) else bar.stop_loss
    if math.isnan(bar.logit + trade.take_profit + trade.stop_loss):
        return False
    trade.logit, trade.side = bar.logit, bar.side
    if bar.side == 0 and trade.take_profit != trade.stop_loss:
        if bar.logit == 0:
            return False
        trade.logit, trade.side = abs(bar.logit), math.copysign(1.0, bar.logit)
    trade.time, trade.symbol, trade.outcome, trade.resolves = bar.time, bar.symbol, bar.outcome, bar.resolves
    trade.entry, trade.exit, trade.barrier = bar.close, np.nan, NO_BARRIER
    trade.age, trade.released, trade.next = 0, _HELD, -1
    return True


@inlined
def _set_units(trade: Record, spread: float) -> None:
    """The units in which past payoffs carry over to this trade: volatility, unless its barriers bind."""
    between, odds = math.sqrt(trade.take_profit * trade.stop_loss), 1.0
    if math.isfinite(between):
        odds = math.sqrt(trade.take_profit / trade.stop_loss)
    unit = between if between < spread else spread
    trade.gain_unit, trade.loss_unit = unit * odds, unit / odds


@inlined
def _follow(trade: Record, bar: Record, next_open: bool, resolved_count: int) -> tuple[bool, bool]:
    """Take a trade through one bar. Returns whether it can now be learned from, and whether it never can."""
    trade.age += 1
    if next_open and trade.age == 1:
        trade.entry, trade.overlapping = bar.open, resolved_count
    supplied = trade.resolves != FROM_PRICES and trade.resolves <= bar.time
    if math.isnan(trade.exit):
        _find_exit(trade, bar, next_open, supplied)
    exited = not math.isnan(trade.exit)
    return exited and (supplied or trade.resolves == FROM_PRICES), exited and trade.resolves == NEVER


@inlined
def _find_exit(trade: Record, bar: Record, next_open: bool, supplied: bool) -> None:
    if trade.age > trade.horizon:
        trade.exit = bar.open
        return
    side = trade.side if trade.side != 0 else math.copysign(1.0, trade.logit)
    stop, target = trade.entry * (1 - side * trade.stop_loss), trade.entry * (1 + side * trade.take_profit)
    high, low = max(bar.high, bar.open, bar.close), min(bar.low, bar.open, bar.close)
    stopped, reached = (low <= stop, high >= target) if side > 0 else (high >= stop, low <= target)
    if side * (bar.open - stop) <= 0 or side * (bar.open - target) >= 0:
        trade.exit, trade.barrier = bar.open, ONE_BARRIER
    elif stopped:
        trade.exit, trade.barrier = stop, BOTH_BARRIERS if reached else ONE_BARRIER
    elif reached:
        trade.exit, trade.barrier = target, ONE_BARRIER
    elif supplied or (trade.age == trade.horizon and not next_open):
        trade.exit = bar.close


@inlined
def _score(trade: Record, outcome: Record, resolved_count: int) -> None:
    move = (trade.exit / trade.entry - 1) * (trade.side if trade.side != 0 else 1.0)
    sign = 0.0 if abs(move) < trade.flat_within * (1 - 1e-9) else np.sign(move)
    outcome.logit, outcome.flat = trade.logit, trade.flat
    outcome.outcome = (1 + sign) / 2 if trade.resolves == FROM_PRICES else trade.outcome
    outcome.move = move
    outcome.scaled_move = move / (trade.gain_unit if move > 0 else trade.loss_unit)
    outcome.overlapping = resolved_count - trade.overlapping
