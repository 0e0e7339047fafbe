"""Money paid into or taken out of an account, which is neither profit nor drawdown."""

import math
import warnings

from calibrated_sizing._support.errors import SizingWarning
from calibrated_sizing.bt.holdings import Holdings

_LEAST_SHARE = 0.02
_FADING = 0.9
_CASH_TOLERANCE = 0.2


class Transfers:
    def __init__(self, holdings: Holdings) -> None:
        self._holdings, self._broker = holdings, holdings.broker
        self._shares = self._doubt = self._slipped = 0.0
        self._equity = self._cash = math.nan
        self._held: list[tuple[float, float]] = []

    def growth(self, equity: float) -> float:
        """The factor by which they have multiplied the equity since the last call."""
        if self._holdings.is_real:
            return self._inferred(equity)
        shares, self._shares = self._shares, float(self._broker.fundshares)
        return self._shares / shares if shares else 1.0

    def _inferred(self, equity: float) -> float:
        """A real broker reports none. One shows as a step in both equity and cash that no price or trade explains.

        Its figures may lag the feeds, so a step must also be larger than the recent profits and losses together.
        """
        holdings = self._holdings
        try:
            cash = float(self._broker.getcash())
        except Exception:  # brokers raise their own kinds, and positions may be open
            return 1.0
        held = [(holdings.position(feed), holdings.price(feed) * holdings.multiplier(feed)) for feed in holdings.feeds]
        profit = spent = 0.0
        moved, self._slipped = holdings.slipped - self._slipped, holdings.slipped
        for feed, (units, worth), (units_before, worth_before) in zip(
            holdings.feeds, held, self._held or held, strict=True
        ):
            if (units or units_before) and not math.isnan(change := worth - worth_before):
                profit += units_before * change
                spent += (units - units_before) * worth
                moved += max(abs(units), abs(units_before)) * abs(change)
                if units != units_before and (reach := feed.high[0] - feed.low[0]) > 0:  # the fill may not be reported
                    moved += abs(units - units_before) * reach * holdings.multiplier(feed)
        if moved or held != self._held:
            self._doubt = self._doubt * _FADING + moved
        step, cash_step = equity - self._equity - profit, cash - self._cash
        self._equity, self._cash, self._held = equity, cash, held
        # Stocks are paid for, and futures settle their profit in cash.
        is_in_cash = min(abs(cash_step + spent - step), abs(cash_step - profit - step)) < _CASH_TOLERANCE * abs(step)
        if not (is_in_cash and abs(step) > _LEAST_SHARE * equity + self._doubt and step < equity):
            return 1.0
        kind = "deposit" if step > 0 else "withdrawal"
        message = f"Equity and cash both moved by {step:+,.2f}; max_drawdown takes that for a {kind}, and leaves it out"
        warnings.warn(message, SizingWarning, stacklevel=2)
        return equity / (equity - step)
