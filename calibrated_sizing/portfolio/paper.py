"""Four paper books, which trade each symbol as a real account would and pay its costs.

The own book holds the rule's sizes at full Kelly. The three unit books hold each symbol's latest edge, in units of a
typical edge, and trade toward it at three speeds. A position's risk is its weight times one bar's volatility.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, compiled, inlined
from calibrated_sizing._support.records import Record, Records, shaped
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.outcomes.events import WILDEST_MOVE, is_blocked
from calibrated_sizing.outcomes.scores import WIDEST_SCORE
from calibrated_sizing.outcomes.trade import Trade
from calibrated_sizing.portfolio.correlation import CorrelationState, decorrelate
from calibrated_sizing.portfolio.positions import Target
from calibrated_sizing.rules.base import NO_LIMIT, Size

SPEEDS = 3
OWN, BOOKS = SPEEDS, SPEEDS + 1
RIDGE = 0.25
"""The share of the identity in the correlation that the books invert, so that no hedge is levered over four times."""

_SLIVER = 0.01  # of a typical signal's risk; lets a slow book reach zero


class Paper(Record):
    """One symbol in the paper books."""

    close: float
    time: int
    volatility: float
    strength: float
    side: float
    most: float
    """From its latest signal; see `Size`. The side is 0 for a direction signal."""
    own: float
    """The own book's risk before correlation is allowed for."""
    unit_aim: float
    own_aim: float
    """The risks that the books trade toward."""
    aim: float
    """The weight wanted: the books' sum, each at its leverage."""
    gain: float
    """Its edge over the pool's, which multiplies `strength`."""
    move: float
    exposed: float
    """Its last tradable return, in volatilities, and the strength that was held over it."""
    score: float
    information: float
    noise: float
    """Fading sums for its slope of `move` on `exposed`, and the mean square of the residual."""
    life: int
    """Bars for which `strength` still holds."""
    idle: int
    """Bars since it last traded."""
    limit: int
    """The one behind `most`."""
    is_waiting: int
    is_settled: int
    """Whether its signal came before the warm-up's end; whether it has a return in the round still open."""
    risk: Floats = shaped(BOOKS)
    weight: Floats = shaped(BOOKS)
    last_risk: Floats = shaped(BOOKS)
    last_own: float
    """As they were before this bar's signal, which another may yet replace."""
    before: Floats = shaped(BOOKS)
    """The weights held until the next fill."""


@inlined
def book_return(paper: Paper, book: int, bar: Bar, target: Target, fills_next_open: int) -> tuple[float, float]:
    """One book's return on this symbol from its last close to this bar's, and the weight that it traded."""
    most = WILDEST_MOVE * paper.volatility
    filled = bar.open if fills_next_open else paper.close
    move = _bounded(bar.close / filled - 1, most)
    gross = paper.before[book] * _bounded(filled / paper.close - 1, most) + paper.weight[book] * move
    traded = abs(paper.weight[book] - paper.before[book])
    paper.before[book] = paper.weight[book]
    if target.kept < 1:
        sold = (1 - target.kept) * paper.weight[book]
        gross += sold * (_bounded(target.exit_price / filled - 1, most) - move)
        traded += abs(sold)
        paper.weight[book] -= sold
        paper.risk[book] *= target.kept
        paper.before[book] = paper.weight[book]
    return gross, traded


@inlined
def cancel_blocked(paper: Paper, bar: Bar) -> None:
    """Undo each book's last trade, if this bar's open is locked against it."""
    for book in range(BOOKS):
        if is_blocked(bar.status, paper.weight[book] - paper.before[book]):
            paper.weight[book] = paper.before[book]
            paper.risk[book] = paper.weight[book] * paper.volatility


@inlined
def note_move(paper: Paper, bar: Bar, fills_next_open: int) -> None:
    """Keep this bar's tradable return, for `weigh_symbols`."""
    filled = bar.open if fills_next_open else paper.close
    paper.move = _bounded((bar.close / filled - 1) / paper.volatility, WILDEST_MOVE)
    paper.exposed = paper.strength


@inlined
def _bounded(value: float, most: float) -> float:
    return min(max(value, -most), most)


@inlined
def start_bar(paper: Paper, is_repeated: bool) -> None:
    """Note what is held; or, if the bar's signal is being replaced, go back to that."""
    if is_repeated:
        paper.own = paper.last_own
    paper.last_own = paper.own
    for book in range(BOOKS):
        if is_repeated:
            paper.risk[book] = paper.last_risk[book]
        paper.last_risk[book] = paper.risk[book]


@inlined
def read_signal(paper: Paper, signal: Trade, size: Size, believed_move: float, cost: float) -> None:
    """Take a new signal's strength, unless even the largest edge possible could not pay for a round trip.

    `believed_move` is a typical signal's return under the user's prior.
    """
    typical = believed_move if believed_move > size.typical else size.typical
    paper.strength = size.strength if WIDEST_SCORE * typical > 2 * cost else 0.0
    paper.life = signal.shares_for
    paper.side = signal.side
    paper.most = size.most
    paper.limit = size.limit
    # The books hold a strategy's bracket for one bar, so their record can doubt its size, but cannot vouch for more.
    if signal.shares_for < signal.horizon and abs(size.size) < size.most and not believed_move > 0:
        paper.most = abs(size.size)
        paper.limit = NO_LIMIT
    paper.is_waiting = math.isnan(size.size)


@inlined
def read_position(paper: Paper, target: Target, fraction: float) -> None:
    """Move the own book into its no-trade band, and end what has expired. The rule's sizes are at `fraction`."""
    risk_per_weight = paper.volatility / fraction
    side = np.sign(target.average)
    most = abs(target.average) * risk_per_weight
    held = side * paper.own * target.kept
    paper.own = side * min(max(held, most - target.band * risk_per_weight, 0.0), most)
    if not paper.volatility > 0:
        paper.own = 0.0
    if paper.life <= 0 or not paper.volatility > 0 or (target.kept < 1 and target.active == 0):
        paper.life = 0
        paper.strength = 0.0


@compiled
def aim_together(
    papers: Records[Paper], state: Records[CorrelationState], products: Floats, is_joint: bool, is_neutral: bool
) -> None:
    """Replace the books' aims by those of greatest growth, given how the symbols move together if `is_joint`.

    If `is_neutral`, they are the best of those whose weights sum to zero.
    """
    live = np.array([i for i in range(len(papers)) if papers[i].strength != 0 or papers[i].own != 0], np.int64)
    if len(live) < (1 if is_neutral else 2):
        return
    aims, weight_per_risk = np.empty((2 + is_neutral, len(live))), np.empty(len(live))
    unit_aims, own_aims, hedge = aims[0], aims[1], aims[2] if is_neutral else weight_per_risk
    for j in range(len(live)):
        hedge[j] = weight_per_risk[j] = 1 / papers[live[j]].volatility
        unit_aims[j] = papers[live[j]].unit_aim
        own_aims[j] = papers[live[j]].own_aim
    if is_joint:
        decorrelate(state, products, live, RIDGE, aims)
    if is_neutral:
        _cancel_net(unit_aims, hedge, weight_per_risk)
        _cancel_net(own_aims, hedge, weight_per_risk)
    for j in range(len(live)):
        papers[live[j]].unit_aim = unit_aims[j]
        papers[live[j]].own_aim = own_aims[j]


@inlined
def _cancel_net(aims: Floats, hedge: Floats, weight_per_risk: Floats) -> None:
    """Take from `aims` as much of `hedge`, the least risky way to hold a net weight, as leaves them none."""
    net = hedge_net = 0.0
    for j in range(len(aims)):
        net += aims[j] * weight_per_risk[j]
        hedge_net += hedge[j] * weight_per_risk[j]
    for j in range(len(aims)):
        aims[j] = aims[j] - net / hedge_net * hedge[j] if len(aims) > 1 else 0.0


@inlined
def trade_book(paper: Paper, book: int, rate: float, long_only: int) -> None:
    """Go the share `rate` a bar of the way to the book's aim. A trade signal is never held against its side."""
    aim = paper.own_aim if book == OWN else paper.unit_aim
    alone = paper.own if book == OWN else paper.strength
    if (long_only and aim < 0) or (paper.side != 0 and aim * alone <= 0):
        aim = 0.0
    if paper.idle:
        rate = 1 - (1 - rate) ** (paper.idle + 1)
    risk = paper.risk[book] + rate * (aim - paper.risk[book])
    is_open = (paper.life > 0 or alone != 0) and (aim != 0 or abs(risk) > _SLIVER)
    paper.risk[book] = risk if is_open else 0.0
    paper.weight[book] = risk / paper.volatility if is_open else 0.0


@inlined
def close_paper(paper: Paper) -> None:
    """For a symbol that was delisted."""
    paper.life = 0
    paper.strength = paper.own = paper.close = 0.0
    for book in range(BOOKS):
        paper.risk[book] = paper.weight[book] = paper.before[book] = 0.0
