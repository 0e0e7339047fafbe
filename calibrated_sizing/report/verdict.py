"""Three questions about a comparison, and a plain answer to each."""

import math
from typing import Any

import pandas as pd

from calibrated_sizing._support.errors import listed
from calibrated_sizing.evaluation.advice import LEVEL, Advice

QUESTIONS = "Does the model have skill?", "Did calibration help?", "What should I trade?"
_HIDING_LIMITS = [
    "at_worst_move",
    "at_max_risk",
    "at_max_weight",
    "at_max_gross",
    "at_max_volatility",
    "at_margin",
    "at_group_gross",
    "at_group_net",
]
_NOTABLE_SCALE, _NOTABLE_RISK = 0.9, 0.1
_LONGEST_WAIT = 20  # years


def headline_run(summary: pd.DataFrame) -> str:
    """The calibrated run that differs from its raw run most surely; or, with no such pair, the best."""
    paired = summary[summary["baseline"].notna()]
    if paired.empty:
        return str(summary["log_growth"].idxmax())
    by_ruin = paired["log_growth_diff"].abs() == float("inf")
    return str(paired["skill_growth_diff_p"].fillna(1).mask(by_ruin, 0).idxmin())


def verdict(
    summary: pd.DataFrame, skill_p_value: float, advice: Advice, drawdowns: tuple[float, float], alarm: str
) -> str:
    """`alarm` is a sentence if the model's skill looks gone."""
    answers = (
        model_skill(skill_p_value, advice, alarm),
        _calibration(summary),
        what_to_trade(summary, advice, drawdowns, skill_p_value < LEVEL, bool(alarm)),
    )
    return "\n".join(f"{question} {answer}" for question, answer in zip(QUESTIONS, answers, strict=True))


def model_skill(p_value: float, advice: Advice, alarm: str) -> str:
    if alarm:
        return f"It had. {alarm}"
    if p_value < LEVEL:
        return f"Yes: higher scores did better, by more than luck explains ({_p(p_value)})."
    if advice.is_proven:
        return "Yes: trading on it earned more than drift and luck explain."
    if math.isnan(p_value):
        return "The history is too short to say."
    return f"It shows no skill ({_p(p_value)}), so any profit may be luck or the market's drift."


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def _share(value: float) -> str:
    return f"{value:.0%}" if value >= 0.095 else f"{100 * value:.2g}%"


def _calibration(summary: pd.DataFrame) -> str:
    if summary["baseline"].isna().all():
        return "There is no raw run to compare with; one is a calibrator of type none."
    name = headline_run(summary)
    run, raw, pairs = summary.loc[name], summary.loc[summary.at[name, "baseline"]], int(summary["baseline"].count())
    if run["ruined"] and raw["ruined"]:
        return f"Calibration did not prevent ruin. Both {raw.name} and {name} lost everything."
    if run["ruined"] or raw["ruined"]:
        finding, lost, left = ("prevented", raw, run) if raw["ruined"] else ("led to", run, raw)
        grew = f"{left.name} grew {left['log_growth']:+z.1%} a year"
        return f"Calibration {finding} ruin. {lost.name} lost everything, while {grew}."
    return f"{_growth(summary, run, pairs)} {_risk(run, raw)}{_hidden_by_limits(summary)}"


def _growth(summary: pd.DataFrame, run: Any, pairs: int) -> str:
    gain = run["skill_growth_diff"]
    compared = (
        f"drift aside, {run.name} grew {abs(gain):.1%} a year {'more' if gain >= 0 else 'less'} than {run['baseline']}"
    )
    if pd.isna(run["skill_growth_diff_p"]):
        return f"The backtest is too short to tell calibration from luck: {compared}."
    # The surest of several comparisons must clear a higher bar (Bonferroni).
    clear = summary["skill_growth_diff"][summary["skill_growth_diff_p"] < LEVEL / pairs]
    counts = {"raised": int((clear > 0).sum()), "lowered": int((clear < 0).sum())}
    interval = f"(95% interval {run['skill_growth_diff_low']:+z.1%} to {run['skill_growth_diff_high']:+z.1%})"
    if clear.empty:
        return f"Calibration made no detectable difference to growth: {compared} {interval}."
    among = [f"{verb} growth" + f" in {count}" * (pairs > 1) for verb, count in counts.items() if count]
    size = "less" if run["exposure"] <= summary.at[run["baseline"], "exposure"] else "more"
    is_timing = run["skill_bet_better_p"] < LEVEL / pairs and run["skill_bet_better"] * gain > 0
    saved = run["cost_growth"] - summary.at[run["baseline"], "cost_growth"]
    how = f"partly by betting {'better' if gain > 0 else 'worse'}" if is_timing else f"which betting {size} explains"
    how = "mostly by the costs that it saved" if saved > gain / 2 > 0 else how
    return f"Calibration {' and '.join(among)}{f' of {pairs} comparisons' * (pairs > 1)}: {compared} {interval}, {how}."


def _risk(run: Any, raw: Any) -> str:
    if not raw["orders"]:
        return f"{raw.name} never traded."
    ratio = run["volatility"] / raw["volatility"] if raw["volatility"] else 1.0
    change = "cut" if ratio < 1 - _NOTABLE_RISK else "raised" if ratio > 1 + _NOTABLE_RISK else "barely changed"
    return (
        f"It {change} risk: volatility {_share(run['volatility'])} against {_share(raw['volatility'])}, "
        f"worst drawdown {_share(run['max_drawdown'])} against {_share(raw['max_drawdown'])}."
    )


def _hidden_by_limits(summary: pd.DataFrame) -> str:
    bound = summary[_HIDING_LIMITS].sum(axis=1)
    hidden = summary.index[bound > 0.5]
    return f" But limits hid the probabilities on up to {bound.max():.0%} of bars in {listed(hidden, 3)}." * len(
        hidden[:1]
    )


def _rests_on_limits(run: Any) -> str:
    bound = run.reindex(_HIDING_LIMITS).sum()
    return f" Keep its limits, which set its size on {bound:.0%} of bars." if bound > 0.5 else ""


def what_to_trade(
    summary: pd.DataFrame, advice: Advice, drawdowns: tuple[float, float], has_skill: bool, is_gone: bool = False
) -> str:
    """`drawdowns` are the usual one and the one-in-twenty, at the size advised, over a history as long again."""
    run, tried = summary.iloc[advice.best], f", allowing for the {len(summary):,} tried" * (len(summary) > 1)
    if is_gone:
        return "Trade nothing until the model is mended."
    if advice.is_proven:
        scale = advice.scale if advice.scale < _NOTABLE_SCALE else 1.0
        lost = " and lost money" * bool(run["log_growth"] < 0)
        size = "as tested" if scale == 1 else f"at {scale:.0%} of the size tested, which was beyond half Kelly{lost}"
        return (
            f"Trade {run.name} {size}: about {_share(scale * run['exposure'])} of equity invested, and "
            f"{_share(scale * run['volatility'])} volatility. Its skill earns a Sharpe ratio of about "
            f"{advice.sharpe:.1f} after costs{tried}. Over as long again, expect a drawdown of "
            f"{_share(drawdowns[0])}, and one time in twenty {_share(drawdowns[1])}."
        ) + (" For that size, give it that share of your equity." * (scale < 1) + _rests_on_limits(run))
    if summary["skill_p"].isna().all():
        return "Trade nothing yet: there is too little history, and at least a year more is needed."
    if 0 < advice.years_needed < _LONGEST_WAIT:
        return (
            f"Trade nothing yet: there is too little history. The skill of {run.name} earned a Sharpe ratio of "
            f"{advice.sharpe:.1f} after costs, which luck could explain{tried}; at that pace about "
            f"{advice.years_needed:.{1 if advice.years_needed < 3 else 0}f} more years are needed."
        )
    eaten = summary.index[(summary["skill_growth"] > 0) & (-summary["cost_growth"] > 0.8 * summary["skill_growth"])]
    if has_skill and len(eaten):
        return f"Trade nothing: costs ate the edge of {listed(eaten, 3)}."
    drift = f" {run.name} grew {run['log_growth']:+.1%} a year, of which {run['drift_growth']:+z.1%} was drift."
    is_drift = run["drift_growth"] > 0.5 * run["log_growth"] > 0.005
    return "Trade nothing: no run earned more after costs than drift and luck explain." + drift * bool(is_drift)
