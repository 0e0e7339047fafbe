"""Levers the whole portfolio on its own out-of-sample record, so that its symbols' errors are not taken for edges.

At each step the paper books are settled, judged and traded. The aim is then their sum, each at its leverage.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.data.bars import NOT_YET, Bar
from calibrated_sizing.data.clock import YEAR
from calibrated_sizing.outcomes.events import IS_REBORN, IS_REPEATED, IS_SHUT
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.outcomes.trade import Trade
from calibrated_sizing.portfolio.beliefs import (
    Beliefs,
    forget_record,
    judge_round,
    prior_beliefs,
    record_sharpe,
    set_leverages,
    set_scale,
)
from calibrated_sizing.portfolio.carry import Rates, borrow_rate
from calibrated_sizing.portfolio.correlation import CorrelationState
from calibrated_sizing.portfolio.paper import (
    BOOKS,
    OWN,
    Paper,
    book_return,
    cancel_blocked,
    note_move,
    read_position,
    read_signal,
    start_bar,
    trade_book,
)
from calibrated_sizing.portfolio.pooling import weigh_symbols
from calibrated_sizing.portfolio.positions import Target
from calibrated_sizing.rules.base import NO_LIMIT, Size

_NO_RETURN = IS_REPEATED | IS_SHUT
_PERSISTENCE_MEMORY, _LONGEST_LIFE = 1000, 250  # bars


class TrackSettings(Record):
    fraction: float
    prior_sharpe: float
    persistence: float
    """The least share of an aim that lasts to the next bar: that of independent signals, averaged over a horizon."""
    holds_drift: int
    fills_next_open: int
    long_only: int
    is_neutral: int


class TrackRecord(Stateful):
    SAVED = ("beliefs", "papers")

    def __init__(self, settings: Records[TrackSettings], symbols: int, horizon: int, are_trades: bool) -> None:
        """With no `symbols` there is no record, and sizes are taken as they are."""
        self.settings = settings
        self.beliefs = prior_beliefs(horizon, settings[0].prior_sharpe, are_trades)
        self.papers = Paper.one(gain=1.0, noise=1.0, most=np.inf).repeat(symbols)


@inlined
def ends_round(
    beliefs: Beliefs, papers: Records[Paper], bars: Records[Bar], risks: Records[BarRisk], start: int, end: int
) -> bool:
    """Whether the step in rows `start` to `end` brings a symbol's second return in this round, or follows a pause
    of half a round.

    A round waits for every symbol, or until then. So symbols that close at different times are still judged as one
    portfolio.
    """
    is_second = False
    for row in range(start, end):
        is_second |= papers[bars[row].symbol].is_settled != 0 and not risks[row].events & _NO_RETURN
    return is_second or (beliefs.settled > 0 and bars[start].time - beliefs.time > beliefs.round_years * YEAR / 2 > 0)


@inlined
def settle_step(
    settings: TrackSettings,
    rates: Records[Rates],
    beliefs: Beliefs,
    papers: Records[Paper],
    bars: Records[Bar],
    risks: Records[BarRisk],
    targets: Records[Target],
    start: int,
    end: int,
) -> bool:
    """Add the returns of the step in rows `start` to `end` to the round. Returns whether every symbol now has one."""
    beliefs.time = bars[start].time
    if beliefs.first_time == NOT_YET:
        beliefs.first_time = beliefs.time
    for row in range(start, end):
        bar, paper = bars[row], papers[bars[row].symbol]
        if risks[row].events & _NO_RETURN or paper.close == 0:
            continue
        paper.is_settled = True
        beliefs.settled += 1
        if paper.volatility > 0:
            if bar.status and settings.fills_next_open:
                cancel_blocked(paper, bar)
            note_move(paper, bar, settings.fills_next_open)
            years = (bar.time - paper.time) / YEAR
            rate, is_hedged = rates[bar.symbol], paper.side == 0 and not settings.holds_drift
            either_way = (0.0 if math.isnan(bar.funding) else bar.funding) + (0.0 if is_hedged else rate.cash * years)
            on_longs = either_way + (rate.financing * years if beliefs.long > 1 else 0.0)  # what one more would pay
            on_shorts = either_way - borrow_rate(rate.borrow, risks[row]) * years
            for book in range(BOOKS):
                gross, traded = book_return(paper, book, bar, targets[row], settings.fills_next_open)
                beliefs.gross[book] += gross
                holding = paper.weight[book] * (on_longs if paper.weight[book] > 0 else on_shorts)
                beliefs.net[book] += gross - bar.cost * traded - holding
                if paper.life > 0 and is_hedged:
                    beliefs.drift[book] += beliefs.hedge[book] * paper.move
    listed = 0
    for number in range(len(papers)):
        listed += papers[number].close != 0
    return 0 < listed <= beliefs.settled


@inlined
def close_round(
    beliefs: Beliefs,
    papers: Records[Paper],
    state: Records[CorrelationState],
    products: Floats,
    is_joint: bool,
    may_solve: bool | None,
) -> None:
    """Judge the books, and each symbol, on the round's returns. See `allocate` for `may_solve`."""
    judge_round(beliefs)
    if may_solve is not None and len(papers) > 1:
        weigh_symbols(papers, state, products, is_joint)
    beliefs.settled = 0
    for number in range(len(papers)):
        papers[number].is_settled = False


@inlined
def read_step(
    settings: TrackSettings,
    beliefs: Beliefs,
    papers: Records[Paper],
    bars: Records[Bar],
    risks: Records[BarRisk],
    targets: Records[Target],
    signals: Records[Trade],
    sizes: Records[Size],
    new: int,
    start: int,
    end: int,
) -> int:
    """Take in the step's closes and signals, which begin at number `new`, and set each symbol's aims as if alone.

    Returns the number of the next signal.
    """
    for row in range(start, end):
        bar, paper = bars[row], papers[bars[row].symbol]
        if bar.status & IS_SHUT:
            continue
        start_bar(paper, risks[row].events & IS_REPEATED != 0)
        last_strength = paper.strength
        paper.close = bar.close
        paper.time = bar.time
        paper.volatility = risks[row].volatility
        paper.life -= not risks[row].events & IS_REPEATED
        if risks[row].events & IS_REBORN:
            paper.score = paper.information = 0.0
            if len(papers) == 1:
                forget_record(beliefs)
        if new < len(signals) and signals[new].row == row:
            believed = settings.prior_sharpe * math.sqrt(beliefs.round_years) * paper.volatility * signals[new].horizon
            read_signal(paper, signals[new], sizes[new], believed, bar.cost)
            new += 1
        read_position(paper, targets[row], settings.fraction)
        if not risks[row].events & IS_REPEATED:
            fade = 1 / (_PERSISTENCE_MEMORY * len(papers))
            beliefs.lasting += paper.strength * last_strength - fade * beliefs.lasting
            beliefs.earlier += last_strength * last_strength - fade * beliefs.earlier
    for number in range(len(papers)):
        papers[number].unit_aim = papers[number].strength * papers[number].gain
        papers[number].own_aim = papers[number].own
    return new


@inlined
def aim_step(
    settings: TrackSettings,
    rates: Records[Rates],
    beliefs: Beliefs,
    papers: Records[Paper],
    bars: Records[Bar],
    targets: Records[Target],
    start: int,
    end: int,
) -> None:
    """Trade the step's symbols in each book, lever the books, and set the targets' aims to their sum."""
    is_open = False
    for row in range(start, end):
        paper = papers[bars[row].symbol]
        is_open |= not bars[row].status & IS_SHUT
        if targets[row].holds or (bars[row].status and not settings.fills_next_open):
            paper.idle += not bars[row].status & IS_SHUT
            continue
        for book in range(BOOKS):
            trade_book(paper, book, beliefs.rate[book], settings.long_only)
        paper.idle = 0
    own_sharpe, live = _measure_books(beliefs, papers, is_open)
    believed = set_leverages(beliefs, own_sharpe, settings.prior_sharpe, live)
    leverage = beliefs.long = 0.0
    for number in range(len(papers)):
        aim = papers[number].aim = _blend(beliefs, papers[number], settings.fraction)
        leverage += abs(aim)
        beliefs.long += max(aim, 0.0) if rates[number].financing > 0 else 0.0
    sharpe = record_sharpe(beliefs)
    # The variance that a unit of one symbol's risk adds to the book: under 1 where it is hedged.
    added = beliefs.variance[0] / beliefs.bulk[0] if beliefs.scale[0] > 0 else 1.0
    persistence = min(beliefs.lasting / beliefs.earlier, 1 - 1 / _LONGEST_LIFE) if beliefs.earlier > 0 else 0.0
    for row in range(start, end):
        paper, target = papers[bars[row].symbol], targets[row]
        target.aim = paper.aim
        target.stiffness *= added
        target.persistence = max(persistence, settings.persistence)
        target.most = paper.most
        target.band = 0.0
        target.limit = paper.limit if abs(target.aim) > paper.most else NO_LIMIT
        if target.aim != 0 and not target.risk > 0:
            target.risk = paper.volatility * math.sqrt(max(paper.life, 1))
        target.record_sharpe = sharpe
        target.evidence = beliefs.evidence
        target.believed_sharpe = believed
        target.leverage = leverage


@inlined
def _measure_books(beliefs: Beliefs, papers: Records[Paper], is_open: bool) -> tuple[float, int]:
    """Note each book's size and tilt as it now stands, if any market `is_open`.

    Returns the yearly Sharpe ratio that the own book claims, and how many symbols have a live signal.
    """
    active = live = 0
    own_square = 0.0
    for number in range(len(papers)):
        active += papers[number].strength != 0
        live += papers[number].life > 0
        own_square += papers[number].own * papers[number].risk[OWN]
    beliefs.tilted += active > 0 and is_open
    for book in range(BOOKS if is_open else 0):
        bulk = total = gross = 0.0
        for number in range(len(papers)):
            bulk += papers[number].risk[book] ** 2
            total += papers[number].risk[book]
            gross += abs(papers[number].risk[book])
        if active:
            beliefs.tilt[book] += (total / live - beliefs.tilt[book]) / beliefs.tilted
        beliefs.hedge[book] = math.copysign(min(abs(beliefs.tilt[book]), gross / max(live, 1)), beliefs.tilt[book])
        if book != OWN:
            set_scale(beliefs, book, bulk, active)
    is_measured = own_square > 0 and beliefs.round_years > 0
    return math.sqrt(own_square / beliefs.round_years) if is_measured else 0.0, live


@inlined
def _blend(beliefs: Beliefs, paper: Paper, fraction: float) -> float:
    """The symbol's weight before limits."""
    weight = 0.0
    for book in range(BOOKS):
        weight += beliefs.leverage[book] * paper.weight[book]
    return 0.0 if paper.is_waiting and paper.own == 0 else fraction * weight
