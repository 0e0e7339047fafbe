"""The account that a run trades in: its settings, and its book of what is held."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.settings import Settings
from calibrated_sizing.outcomes.label import FillTime


class Instrument(Settings):
    """How one symbol trades."""

    multiplier: float = Field(1.0, gt=0)
    """Money gained by one unit when the price rises by 1."""
    margin: float = Field(0.0, ge=0)
    """Money set aside for each unit held. The total may not exceed equity."""
    lot_size: float = Field(1.0, ge=0)
    """Positions are whole multiples of this; 0 allows any fraction."""
    min_order: float = Field(0.0, ge=0)
    """Orders for fewer units are not sent, unless they close the position."""
    commission: float = Field(0.0002, ge=0, le=0.05)
    """Share of the traded value: 0.0002 is two basis points."""
    fee_per_unit: float = Field(0.0, ge=0)
    """Money for each unit traded, on top of `commission`."""


class Broker(Instrument):
    """A margin account, marked to market at every close, and the settings of any symbol without its own."""

    cash: float = Field(100_000, gt=0, le=1e15)
    slippage: float = Field(0.0, ge=0, le=0.05)
    """Share of the price by which every fill is worse."""
    fill: FillTime = "next_open"
    borrow_rate: float = Field(0.0, ge=0, le=2)
    """Yearly rate on the value of short positions."""
    financing_rate: float = Field(0.0, ge=0, le=2)
    """Yearly rate on the value of long positions beyond equity."""


class Holding(Record):
    """One symbol in the book. The first fields are its settings, by their names; costs.py reads the rates."""

    multiplier: float
    margin: float
    lot_size: float
    min_order: float
    commission: float
    fee_per_unit: float
    slippage: float
    borrow_rate: float
    financing_rate: float
    units: float
    price: float
    """Its last close."""
    marked: float
    """The price at which its gain was last counted."""
    order: float
    """The units to trade at the next fill."""
    too_small: int
    """Bars at which a position was wanted but came to less than a lot."""


class Account(Settings):
    """A config's `broker` and `instruments`."""

    broker: Broker = Broker()
    instruments: dict[str, Instrument] = Field(default_factory=dict)

    def instrument(self, symbol: str) -> Instrument:
        """The symbol's own settings, with the broker's for those that it lacks."""
        usual = self.broker.model_dump(include=set(Instrument.model_fields))
        own = self.instruments[symbol].model_dump(exclude_unset=True) if symbol in self.instruments else {}
        return Instrument.model_construct(**usual | own)

    def resolved(self) -> Self:
        """With every instrument's settings written out."""
        return self.changed(instruments={name: self.instrument(name) for name in self.instruments})

    def book(self, symbols: Sequence[str]) -> Records[Holding]:
        """With nothing held."""
        book = Holding.one(**{name: value for name, value in self.broker if name in Holding.FIELDS}).repeat(
            len(symbols)
        )
        for number, symbol in enumerate(symbols):
            if symbol in self.instruments:
                for name, value in self.instrument(symbol):
                    book[name][number] = value
        return book
