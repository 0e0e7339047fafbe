"""The settings that say where prices and signals are, and how to read them."""

import codecs
from collections.abc import Mapping
from datetime import date, datetime
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import (
    BaseModel,
    Field,
    InstanceOf,
    PositiveFloat,
    TypeAdapter,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from calibrated_sizing.settings import FilePath, Settings

Role = Literal["time", "clock", "symbol", "open", "high", "low", "close", "adj_close", "volume"]


class Source(Settings):
    """A table: a delimited text file (plain or .gz), a Parquet file, or from Python a DataFrame."""

    path: FilePath | None = None
    frame: SkipJsonSchema[InstanceOf[pd.DataFrame] | None] = Field(None, exclude=True, repr=False)
    columns: dict[Role, int | str] = Field(default_factory=dict)
    """The column for a role, by name or by position from 0, where it cannot be recognised."""
    date_format: str | None = None
    """Such as %d/%m/%Y, where the order of day and month cannot be told."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where it cannot be told from a thousands mark."""
    timezone: str | None = None
    """The market's zone, such as America/New_York. Times without an offset are taken to be in it."""
    encoding: str = "utf-8-sig"
    """Such as cp1252 or utf-16."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, Source):
            return given
        settings = dict(given) if isinstance(given, Mapping) else {"path": given}
        if isinstance(settings.get("path"), pd.DataFrame):
            settings["frame"] = settings.pop("path")
        return settings

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.path is None and self.frame is None:
            raise ValueError("`path` is missing; name the file")
        return self

    @field_validator("timezone", "encoding")
    @classmethod
    def _is_known(cls, name: str | None, info: ValidationInfo) -> str | None:
        look_up, example = (
            (ZoneInfo, "America/New_York") if info.field_name == "timezone" else (codecs.lookup, "cp1252")
        )
        try:
            if name is not None:
                look_up(name)
        except (LookupError, ValueError, OSError):
            raise ValueError(f"{name!r} is not known; use a name such as {example}") from None
        return name


class PriceSource(Source):
    adjust: bool = True
    """Scale the bars by the adjusted close, if there is one, so that splits and dividends are not P&L."""
    start: date | datetime | None = None
    """Leave out earlier bars."""
    end: date | datetime | None = None
    """Leave out later bars. A date includes that whole day."""


class SignalSource(Source):
    """With neither `logit` nor `probability`, the column of exactly that name is read."""

    logit: str | Annotated[list[str], Field(min_length=2, max_length=3)] | None = None
    """The column of logits, or the class logits [down, up] or [down, flat, up]."""
    probability: str | None = None
    """The column of probabilities."""
    ensemble: Annotated[list[str] | dict[str, PositiveFloat], Field(min_length=1)] | None = None
    """Several models' columns of logits, to be averaged; or a mapping of each to its weight."""
    side: str | None = None
    """For trade signals: the column of sides (1, -1, long, short; 0 for none), or `long` or `short`."""
    outcome: str | None = None
    """The column of your own outcomes (1, 0, or 0.5 for a tie), in place of the prices' verdict."""
    resolved_at: str | None = None
    """The column of times at which each `outcome` became known."""

    @property
    def classes(self) -> int:
        return len(self.logit) if isinstance(self.logit, list) else 2

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(given := [name for name in ("logit", "probability", "ensemble") if getattr(self, name)]) > 1:
            raise ValueError(f"both `{given[0]}` and `{given[1]}` are given; keep one")
        if (self.outcome is None) != (self.resolved_at is None):
            raise ValueError("`outcome` and `resolved_at` go together, or outcomes would leak; give both")
        return self


Kind = TypeVar("Kind", bound=BaseModel)


def one_or_by_symbol(kind: type[Source]) -> WrapValidator:
    """Validates one source or a mapping of symbols to sources, with the errors of the form that was meant."""

    one, several = cache(lambda: TypeAdapter(kind)), cache(lambda: TypeAdapter(dict[str, kind]))  # type: ignore[valid-type]

    def validate(given: Any, _: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping) or not given or given.keys() & kind.model_fields.keys():
            return one().validate_python(given, context=info.context)
        return several().validate_python({str(name): source for name, source in given.items()}, context=info.context)

    return WrapValidator(validate, json_schema_input_type=str | kind | dict[str, str | kind])  # type: ignore[valid-type]


Prices = Annotated[PriceSource | dict[str, PriceSource], one_or_by_symbol(PriceSource)]
Signals = Annotated[SignalSource | dict[str, SignalSource], one_or_by_symbol(SignalSource)]


def by_symbol(sources: Kind | dict[str, Kind]) -> Mapping[str | None, Kind]:
    """Each source by the symbol that the config gives it, if any."""
    return dict(sources.items()) if isinstance(sources, dict) else {None: sources}
