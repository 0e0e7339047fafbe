"""A comparison's summary in two or three plain sentences."""

from typing import Any

import pandas as pd

from calibrated_sizing._support.errors import listed

_LEVEL = 0.05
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


def headline_run(summary: pd.DataFrame) -> str:
    """The calibrated run that differs from its raw run most surely; or, with no such pair, the best."""
    paired = summary[summary["baseline"].notna()]
    if paired.empty:
        return str(summary["log_growth"].idxmax())
    by_ruin = paired["log_growth_diff"].abs() == float("inf")
    return str(paired["log_growth_diff_p"].fillna(1).mask(by_ruin, 0).idxmin())


def verdict(summary: pd.DataFrame, skill_p_value: float) -> str:
    name = headline_run(summary)
    compared = _against_raw(summary, name) if summary["baseline"].notna().any() else _without_raw(summary, name)
    return " ".join([*compared, *_conditions(summary, skill_p_value)])


def _against_raw(summary: pd.DataFrame, name: str) -> list[str]:
    run, pairs = summary.loc[name], int(summary["baseline"].count())
    raw, gain = run["baseline"], run["log_growth_diff"]
    if ruined := [one for one in (raw, name) if summary.at[one, "ruined"]]:
        if len(ruined) == 2:
            return ["Calibration did not prevent ruin.", f"Both {raw} and {name} lost everything."]
        survivor, finding = (
            (name, "Calibration prevented ruin.") if ruined == [raw] else (raw, "Calibration led to ruin.")
        )
        return [
            finding,
            f"{ruined[0]} lost everything, while {survivor} grew {summary.at[survivor, 'log_growth']:+z.1%} a year.",
        ]
    compared = f"{name} grew {abs(gain):.1%} a year {'more' if gain >= 0 else 'less'} than {raw}"
    if pd.isna(run["log_growth_diff_p"]):
        return ["The backtest is too short to tell calibration from luck.", f"{compared}."]

    # The surest of several comparisons must clear a higher bar (Bonferroni).
    clear = summary["log_growth_diff"][summary["log_growth_diff_p"] < _LEVEL / pairs]
    raised, lowered = int((clear > 0).sum()), int((clear < 0).sum())
    if clear.empty:
        finding = "Calibration made no detectable difference to growth" + f" across {pairs} comparisons" * (pairs > 1)
    elif pairs == 1:
        finding = f"Calibration {'raised' if raised else 'lowered'} growth by more than luck explains"
    else:
        counts = [f"{verb} growth in {count}" for verb, count in (("raised", raised), ("lowered", lowered)) if count]
        finding = f"Calibration {' and '.join(counts)} of {pairs} comparisons, by more than luck explains"
    size = "less" if run["exposure"] <= summary.at[raw, "exposure"] else "more"
    luck = "which is more than luck" if run["bet_better_p"] < _LEVEL / pairs else "which could be luck"
    return [
        f"{finding}: {compared} ({_interval(run, 'log_growth_diff')}).",
        f"Of that, {run['bet_less']:+z.1%} came from betting {size} and {run['bet_better']:+z.1%} from betting "
        f"{'better' if run['bet_better'] >= 0 else 'worse'}, {luck}.",
    ]


def _interval(run: Any, column: str) -> str:
    return f"95% interval {run[f'{column}_low']:+z.1%} to {run[f'{column}_high']:+z.1%}"


def _without_raw(summary: pd.DataFrame, name: str) -> list[str]:
    rivals = summary["in_confidence_set"].drop(name).sum()
    ranking = f", and {rivals} of the other {len(summary) - 1} cannot be told from the best" * (len(summary) > 1)
    return [
        f"{name} grew {summary.at[name, 'log_growth']:+z.1%} a year{ranking}.",
        "To measure what calibration is worth, run a calibrator of type none beside another.",
    ]


def _conditions(summary: pd.DataFrame, skill_p_value: float) -> list[str]:
    conditions = []
    if skill_p_value > _LEVEL:
        conditions.append(f"the model shows no skill (p = {skill_p_value:.2f}), so any profit may be luck or drift")
    bound = summary[_HIDING_LIMITS].sum(axis=1)
    if len(hidden := summary.index[bound > 0.5]):
        conditions.append(f"limits hid the probabilities on up to {bound.max():.0%} of bars in {listed(hidden, 3)}")
    before_costs = summary["log_growth"] + summary["cost_drag"]
    if len(eaten := summary.index[(before_costs > 0) & (summary["cost_drag"] > 0.8 * before_costs)]):
        conditions.append(f"costs ate the edge of {listed(eaten, 3)}")
    sentence = "; ".join(conditions)
    return [f"{sentence[0].upper()}{sentence[1:]}."] if conditions else []
