"""backtrader's fills, replayed in compiled code.

The arithmetic is the broker's, in the broker's order, so that no rounding can tip an order by a lot.
"""

import math

import numpy as np

from calibrated_sizing.bars import end_of_step
from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined
from calibrated_sizing.engines.account import BARRIER, DELISTED, FILL, REBALANCE, Broker, Execution, financing_charge
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.sizing.limits import throttle
from calibrated_sizing.sizing.orders import barrier_order, plan_orders


def replay(decisions: Decisions, book: Records, terms: Broker, max_drawdown: float) -> Execution:
    """Trade the decisions' targets. Limits that depend on equity are written back into them."""
    ledger = decisions.observation.ledger
    equity, fills = np.empty(len(ledger.bars)), np.empty(2 * len(ledger.bars) + len(ledger.retired), FILL)
    rates = terms.slippage, terms.borrow_rate, terms.financing_rate, max_drawdown
    steps, filled, financing, rejected = _replay(
        book,
        ledger.bars,
        decisions.targets,
        ledger.retired,
        equity,
        fills,
        float(terms.cash),
        terms.fill == "close",
        *rates,
    )
    return Execution(equity[:steps], fills[:filled], financing, int(book["too_small"].sum()), rejected)


@compiled
def _replay(
    book: Records,
    bars: Records,
    targets: Records,
    retired: Ints,
    equity: Floats,
    fills: Records,
    cash: float,
    at_close: bool,
    slippage: float,
    borrow_rate: float,
    financing_rate: float,
    max_drawdown: float,
) -> tuple[int, int, float, int]:
    peak, is_financed = np.zeros(1), borrow_rate > 0 or financing_rate > 0
    start = step = filled = rejected = gone = 0
    financing, last_time = 0.0, bars[0].time
    while start < len(bars):
        end, time, opening, charge = end_of_step(bars, start), bars[start].time, cash, 0.0
        if is_financed and not at_close:
            charge = financing_charge(book, opening, time - last_time, borrow_rate, financing_rate)
        for waiting in range(len(book)) if at_close else range(start, end):
            symbol = waiting if at_close else bars[waiting].symbol
            holding, units = book[symbol], book[symbol].order
            if units != 0:
                price = _slipped(holding.price if at_close else bars[waiting].open, units, slippage)
                cash, is_whole = _fill(holding, fills[filled], cash, units, price)
                filled += _log(fills[filled], last_time if at_close else time, symbol, REBALANCE)
                holding.order, rejected = 0.0, rejected + (not is_whole)
        if is_financed and at_close:
            charge = financing_charge(book, opening, time - last_time, borrow_rate, financing_rate)
        for row in range(start, end):
            book[bars[row].symbol].price = bars[row].close
        for symbol in range(len(book)):
            holding = book[symbol]
            cash += holding.units * ((holding.price - holding.marked) * holding.multiplier)
            holding.marked = holding.price
        if is_financed:
            cash, financing = cash - charge, financing + charge

        while gone < len(retired) and retired[gone, 0] == start:
            holding = book[retired[gone, 1]]
            holding.order, price = 0.0, _slipped(holding.price, -holding.units, slippage)
            cash, _ = _fill(holding, fills[filled], cash, -holding.units, price)
            filled, gone = filled + _log(fills[filled], time, retired[gone, 1], DELISTED), gone + 1
        for row in range(start, end):
            if targets[row].kept < 1:
                holding = book[bars[row].symbol]
                units = barrier_order(holding, targets[row].kept)
                cash, _ = _fill(holding, fills[filled], cash, units, _slipped(targets[row].exit_price, units, slippage))
                filled += _log(fills[filled], time, bars[row].symbol, BARRIER)
        equity[step], step = cash, step + 1
        if cash <= 0:
            break
        plan_orders(book, bars, targets, start, end, cash, throttle(peak, cash, max_drawdown))
        start, last_time = end, time
    return step, filled, financing, rejected


@inlined
def _slipped(price: float, units: float, slippage: float) -> float:
    return price * (1 + math.copysign(slippage, units)) if slippage else price


@inlined
def _fill(holding: Record, fill: Record, cash: float, units: float, price: float) -> tuple[float, bool]:
    """The part that opens is refused if closing and fees leave no cash."""
    held = holding.units
    closed = min(max(units, min(-held, 0.0)), max(-held, 0.0))
    opened, fee = units - closed, price * (holding.commission * holding.multiplier) + holding.fee_per_unit
    gain = (price - holding.marked) * holding.multiplier
    cash = cash - abs(closed) * fee - closed * gain
    is_whole = cash - abs(opened) * fee >= 0 or opened == 0
    if opened != 0 and is_whole:
        cash, holding.marked = cash - abs(opened) * fee + (held + units - opened) * gain, price
    fill.units, fill.price = closed + opened * is_whole, price
    holding.units, fill.commission = held + fill.units, abs(fill.units) * fee
    return cash, is_whole


@inlined
def _log(fill: Record, time: int, symbol: int, reason: int) -> int:
    fill.time, fill.symbol, fill.reason = time, symbol, reason
    return int(fill.units != 0)
