"""Does this score rank the returns that follow it?"""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.evaluation.panel import Panel
from calibrated_sizing.evaluation.ranks import (
    Estimate,
    Ranked,
    estimate_mean,
    paired,
    ratio,
    row_correlations,
    slow_error,
)

Verdict = Literal["skill", "no skill", "reversed", "too few dates"]

_HORIZONS = 1, 2, 5, 10, 20
_LAGS = 0, 1, 2, 5, 10, 20
_TOO_GOOD = 0.3  # real edges are about a tenth of this
_SLOW_COSINES = 3
_TOO_SLOW = 0.15  # the variance of the score's mean over its own: under seven independent values


@dataclass(frozen=True)
class ScoreAudit:
    """What `audit` found of a `score`: a `verdict`, and the figures behind it.

    Parameters
    ----------
    verdict, explanation : str
        One of skill, no skill, reversed and too few dates; and the same in words.
    correlation, error, low, high, p_value : float
        The mean of each date's rank correlation, or for one symbol the rank correlation over time; its standard
        error, 95% interval and two-sided p-value.
    rows, dates, symbols : int
        How many were scored.
    skipped, skipped_dates : int
        How many rows and dates were not. `notes` says why.
    overlap : float
        How many dates in a row share a part of their returns, as stated or as measured, whichever is more.
    by_date : DataFrame
        Each date's correlation and number of symbols. Empty for one symbol.
    decay : DataFrame
        The correlation at each `horizon`; or, without prices, with the return of `lag` dates later.
    quantiles : DataFrame
        From the lowest scores up: the mean return less the date's mean, or for one symbol less its own mean.
        The last row is the top less the bottom.
    notes : tuple of str
        What was read and dropped, and any cautions.

    Examples
    --------
    >>> found = cs.audit("data/futures_logits.csv.gz", score="logit", prices="data/futures.csv.gz", horizon=20)
    >>> found.verdict, found.symbols
    ('skill', 34)
    """

    verdict: Verdict
    explanation: str
    correlation: float
    error: float
    low: float
    high: float
    p_value: float
    rows: int
    dates: int
    symbols: int
    skipped: int
    skipped_dates: int
    overlap: float
    notes: tuple[str, ...]
    decay: pd.DataFrame
    quantiles: pd.DataFrame
    by_date: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """Plain values, with None for what is undefined."""
        figures = {
            name: value.reset_index().to_dict("records") if isinstance(value, pd.DataFrame) else value
            for name, value in vars(self).items()
        }
        return dict(json.loads(json.dumps(figures, default=pd.Timestamp.isoformat), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        tables = (table.to_string(float_format="{:.4f}".format) for table in (self.decay, self.quantiles))
        return "\n".join([f"{self.verdict.capitalize()}. {self.explanation}", *self.notes, *tables])


def audit_scores(panel: Panel, horizon: int, quantiles: int) -> ScoreAudit:
    has_both = ~np.isnan(panel.scores) & ~np.isnan(panel.returns)
    is_alone = bool(has_both.any(axis=0).sum() == 1)
    kind = _OverTime(int(has_both.any(axis=0).argmax())) if is_alone else _ByDate()
    all_scores, all_returns = kind.rank(panel.scores), kind.rank(panel.returns)
    scores, returns = paired(all_scores, all_returns)
    terms = kind.terms(scores, returns)
    used = ~np.isnan(terms)
    if not used.any():
        raise InputError(_why_nothing_is_ranked(panel, has_both, is_alone))
    overlap = max(panel.overlap, kind.overlap(returns))
    found = kind.estimate(scores, returns, overlap)

    decay = {}
    if panel.over:
        for length in sorted({*_HORIZONS, horizon, 2 * horizon}):
            moves, stated = panel.over(length)
            pair = paired(all_scores, kind.rank(moves))
            decay[length] = kind.estimate(*pair, max(stated, kind.overlap(pair[1])))
    else:
        for lag in _LAGS:
            if lag < len(panel.times):
                decay[lag] = kind.estimate(*paired(*kind.lagged(all_scores, all_returns, lag)), overlap)
    by_horizon = pd.DataFrame.from_dict({key: one.row("correlation") for key, one in decay.items()}, "index")

    counts = has_both.sum(axis=1)
    rows, dates, symbols = int(counts[used].sum()), int(used.sum()), int(has_both[used].any(axis=0).sum())
    by_date = pd.DataFrame({"correlation": terms, "symbols": counts}, panel.times)[used & (not is_alone)]
    notes = [*panel.notes, _account(panel, has_both, rows, dates, symbols), *kind.cautions(scores)]
    if max(found.low, -found.high) > _TOO_GOOD:
        notes.append("Real scores are seldom this close to returns. Check that each return starts after its score.")
    verdict, explanation = _judge(found, kind.measure, dates, overlap)
    return ScoreAudit(
        verdict=verdict,
        explanation=explanation,
        correlation=found.mean,
        error=found.error,
        low=found.low,
        high=found.high,
        p_value=found.p_value,
        rows=rows,
        dates=dates,
        symbols=symbols,
        skipped=panel.rows_read - rows,
        skipped_dates=len(used) - dates,
        overlap=float(overlap),
        notes=tuple(notes),
        decay=by_horizon.dropna(subset="correlation").rename_axis("horizon" if panel.over else "lag"),
        quantiles=_quantile_table(kind.quantile_terms(scores, returns, quantiles), overlap),
        by_date=by_date,
    )


class _ByDate:
    """Many symbols, ranked against each other on each date."""

    measure = "The mean rank correlation by date"

    def rank(self, table: Floats) -> Ranked:
        return Ranked.of(table)

    def lagged(self, scores: Ranked, returns: Ranked, lag: int) -> tuple[Ranked, Ranked]:
        return scores.rows(slice(-lag or None)), returns.rows(slice(lag, None))

    def terms(self, scores: Ranked, returns: Ranked) -> Floats:
        """A number for each date, whose mean is the correlation; NaN for a date that is not used."""
        return row_correlations(scores.ranks, returns.ranks)

    def overlap(self, returns: Ranked) -> float:
        return _measure_overlap(returns.ranks)

    def estimate(self, scores: Ranked, returns: Ranked, overlap: float) -> Estimate:
        return estimate_mean(self.terms(scores, returns), overlap)

    def quantile_terms(self, scores: Ranked, returns: Ranked, quantiles: int) -> Floats:
        """A column for each quantile, whose mean over dates is its excess return."""
        present = scores.present & ~np.isnan(self.terms(scores, returns))[:, None]
        cells = (_quantile_of(scores, quantiles) + quantiles * np.arange(len(present))[:, None])[present]
        sums, counts = (
            np.bincount(cells, weights, len(present) * quantiles).reshape(-1, quantiles).astype(float)
            for weights in (returns.values[present], None)
        )
        return ratio(sums, counts) - ratio(sums.sum(axis=1), counts.sum(axis=1))[:, None]

    def cautions(self, scores: Ranked) -> list[str]:
        return []


class _OverTime:
    """One symbol, whose dates are ranked against each other. Its tables have one row, which runs through time."""

    measure = "The rank correlation over time"

    def __init__(self, symbol: int) -> None:
        self.symbol = symbol

    def rank(self, table: Floats) -> Ranked:
        return Ranked.of(table[None, :, self.symbol])

    def lagged(self, scores: Ranked, returns: Ranked, lag: int) -> tuple[Ranked, Ranked]:
        return Ranked.of(scores.values[:, : -lag or None]), Ranked.of(returns.values[:, lag:])

    def terms(self, scores: Ranked, returns: Ranked) -> Floats:
        return _standardised(scores) * _standardised(returns)

    def overlap(self, returns: Ranked) -> float:
        return _measure_overlap(returns.ranks[returns.present][:, None])

    def estimate(self, scores: Ranked, returns: Ranked, overlap: float) -> Estimate:
        found = estimate_mean(self.terms(scores, returns), overlap)
        if not found.freedom:
            return found
        # A slow score made from past returns is centred on a mean that later returns moved (Stambaugh, 1999).
        # That bias is at most the product of the two means' errors, and the interval is widened by it.
        bias = self._level_error(scores) * estimate_mean(_standardised(returns), overlap).error
        return found._replace(error=found.error + bias / found.reach)

    def quantile_terms(self, scores: Ranked, returns: Ranked, quantiles: int) -> Floats:
        """Each date's influence on a quantile's mean less the overall mean, around that difference."""
        moves = returns.values[returns.present]
        excess = (moves - moves.mean())[:, None]
        is_in = _quantile_of(scores, quantiles)[scores.present][:, None] == np.arange(quantiles)
        weights = ratio(is_in, is_in.mean(axis=0))
        means = (weights * excess).mean(axis=0)
        return np.asarray(means + weights * (excess - means) - excess)

    def cautions(self, scores: Ranked) -> list[str]:
        if scores.present.sum() <= 10 * _SLOW_COSINES or self._level_error(scores) ** 2 < _TOO_SLOW:
            return []
        return [
            "The score moves as slowly as a price, so its correlation may be luck whatever the interval says. "
            "If it is a predicted price, divide it by the close."
        ]

    def _level_error(self, scores: Ranked) -> float:
        return slow_error(_standardised(scores)[scores.present[0]], _SLOW_COSINES)


def _standardised(row: Ranked) -> Floats:
    """The ranks of a table with one row, with a variance of one; NaN where missing."""
    spread = np.sqrt((row.ranks**2).sum(axis=1) / max(row.present.sum(), 1))
    return np.where(row.present[0], ratio(row.ranks[0], spread), np.nan)


def _measure_overlap(ranks: Floats) -> float:
    """Returns over n dates have a correlation of 1 - 1/n with the next date's, so a horizon need not be stated."""
    earlier, later = ranks[:-1], ranks[1:]
    shared = (earlier != 0) & (later != 0)
    scale = math.sqrt(np.vdot(earlier * shared, earlier) * np.vdot(later * shared, later))
    correlation = float(np.vdot(earlier, later)) / scale if scale else 0.0
    return 1 / max(1 - correlation, 1 / max(len(ranks), 1))


def _quantile_of(scores: Ranked, quantiles: int) -> Any:
    """From 0. Without ties these are the bins of `pandas.qcut`; tied scores stay together, at their mean rank."""
    top = np.maximum(scores.present.sum(axis=1, keepdims=True) - 1, 1)
    return np.maximum(np.ceil((scores.ranks + top / 2) * quantiles / top).astype(np.int64) - 1, 0)


def _quantile_table(terms: Floats, overlap: float) -> pd.DataFrame:
    used = np.flatnonzero(~np.isnan(terms).all(axis=0))
    series = {str(number + 1): terms[:, number] for number in used}
    if len(used) > 1:
        series["top - bottom"] = terms[:, used[-1]] - terms[:, used[0]]
    rows = {name: estimate_mean(one, overlap).row("excess_return") for name, one in series.items()}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("quantile")


def _judge(found: Estimate, measure: str, dates: int, overlap: float) -> tuple[Verdict, str]:
    figure = f"{measure} is {found.mean:+.4f}"
    if not found.freedom:
        apart = f", whose returns overlap about {overlap:.0f} at a time," * (overlap >= 1.5)
        return (
            "too few dates",
            f"{figure}, but {dates:,} dates{apart} cannot tell that from luck. Give a longer history.",
        )
    figure += f" (95% interval {found.low:+.4f} to {found.high:+.4f})."
    if found.low > 0:
        return (
            "skill",
            f"{figure} Higher scores were followed by higher returns, more than luck explains, before costs.",
        )
    if found.high < 0:
        return "reversed", (
            f"{figure} Higher scores were followed by lower returns, more than luck explains. Check whether the "
            "column's sign is the wrong way round, as with a rank in which 1 is best."
        )
    return "no skill", f"{figure} Luck explains that, so these rows give no reason to size on it."


def _account(panel: Panel, has_both: Any, rows: int, dates: int, symbols: int) -> str:
    """What was scored, and why the rest was not."""
    scored, paired_rows = int((~np.isnan(panel.scores)).sum()), int(has_both.sum())
    reasons = {
        "with no score or no bar of their own" if panel.over else "with no score, or repeated": panel.rows_read
        - scored,
        "with no return" + " (the prices end too soon)" * bool(panel.over): scored - paired_rows,
        "on dates with one symbol, or with scores or returns all equal": paired_rows - rows,
    }
    why = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    return (
        f"Scored {rows:,} rows of {symbols:,} symbol{'s' * (symbols > 1)} on {dates:,} dates. "
        f"Dropped {len(panel.times) - dates:,} dates and {panel.rows_read - rows:,} rows{': ' * bool(why)}{why}."
    )


def _why_nothing_is_ranked(panel: Panel, has_both: Any, is_alone: bool) -> str:
    if has_both.sum() < 2:
        fix = "give later prices, or a shorter `horizon`" if panel.over else "check the columns"
        return f"{panel.file} has {has_both.sum()} rows with both a score and a return; {fix}"
    if is_alone:
        return f"{panel.file}: the scores or the returns are all equal, so they cannot be ranked; check the columns"
    return (
        f"{panel.file} has no date on which two symbols differ in both score and return, so they cannot be ranked; "
        "check the columns, or audit one symbol at a time"
    )
