"""Times as microseconds since 1970, in UTC where they have a zone."""

from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Ints

SECOND = 1_000_000
DAY = 86_400 * SECOND
YEAR = 365.25 * DAY


def to_microseconds(times: Any) -> Ints:
    return np.asarray(pd.DatetimeIndex(times).as_unit("us").asi8)


def to_index(microseconds: Ints, zone: Any = None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(microseconds.astype("datetime64[us]"), name="time")
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)


def show_time(time: Any) -> str:
    """A time as people write it, from a timestamp or from microseconds."""
    stamp = pd.Timestamp(int(time), unit="us") if isinstance(time, int | np.integer) else pd.Timestamp(time)
    return str(stamp).removesuffix(" 00:00:00")
