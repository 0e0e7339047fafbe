"""read_prices, against pandas.read_csv told the date format."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from common import market, peak_megabytes, show, side_by_side

import calibrated_sizing as cs

FORMATS = {"ISO": "%Y-%m-%d %H:%M:%S", "US": "%m/%d/%Y %H:%M", "offset": "%Y-%m-%dT%H:%M:%S%z"}


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        for bars in 5000, 200_000, 2_000_000:
            frame = market(bars).drop(columns="logit").assign(volume=1000).tz_localize("UTC")
            for name, form in FORMATS.items() if bars > 1e6 else [*FORMATS.items()][:1]:
                frame.to_csv(path, date_format=form)
                peer = partial(pd.read_csv, path, index_col=0, parse_dates=True, date_format=form)
                show(
                    f"read_prices, {bars:,} bars, {name} times",
                    *side_by_side(partial(cs.read_prices, path), peer, repeats=3),
                    "pandas",
                )
                before, after = peak_megabytes("cs.read_prices", f"cs.read_prices({str(path)!r})")
                print(f"  {after - before} MB for a file of {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
