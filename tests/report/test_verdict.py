import numpy as np
from markets import FREE, ROOT, market, panel, raw_fixed, run, typed

import calibrated_sizing as cs


def test_the_gain_is_found_where_there_is_one():
    comparison = cs.run(ROOT / "configs/simulated.yaml", {"engine": "fast"})
    assert (comparison.summary["log_growth_diff_low"][1:] > 0).all()
    assert "Calibration raised growth in 2 of 2" in comparison.verdict
    assert comparison.recommendation in ("temperature/kelly", "adaptive/kelly")


def test_the_verdict_names_what_clouds_the_result():
    costly = {"rules": {"fixed": "fixed"}, "broker": {"commission": 0.003}, "engine": "fast"}
    assert "osts ate the edge of raw/fixed" in run(market(1500), **costly).verdict
    verdict = run(market(1500, skill=-0.02), engine="fast").verdict
    assert "no skill" in verdict
    assert "limits hid the probabilities" in verdict
    assert "too short" in run(market(130)).verdict
    assert "no raw run to compare with" in run(market(300), **raw_fixed()).verdict


def test_ruin_is_the_verdict_and_the_report_still_renders():
    frame = market(400, skill=-0.3)
    frame.iloc[300:, :4] *= 0.5
    frame.loc[frame.index[297:299], "logit"] = 9
    comparison = run(frame, limits={"max_weight": 5}, broker=FREE)
    assert "Calibration prevented ruin. raw/kelly lost everything" in comparison.verdict
    assert not comparison.summary.at["raw/kelly", "in_confidence_set"]
    assert "lost everything" in comparison.report()
    assert "raw/fixed" in run(typed([[1, 1, 1, 1, 1]] * 3), **raw_fixed()).report()


def test_drift_is_not_taken_for_skill():
    frames = panel(4, 3000, drift=0.1)
    rules = {"kelly": {"hold_drift": True}, "fixed": {}}
    comparison = run(frames, rules=rules, limits={"long_only": True}, engine="fast")
    best = comparison.summary.loc[comparison.summary["log_growth"].idxmax()]
    assert best["sharpe"] > 1.5 > 0.7 > best["skill_sharpe"]
    assert best["drift_growth"] > 0.8 * best["log_growth"]
    assert comparison.recommendation is None
    assert "betting better" not in comparison.verdict
    assert [line.split("? ")[1][:13] for line in comparison.verdict.splitlines()[::2]] == [
        "It shows no s",
        "Trade nothing",
    ]


def test_markets_without_skill_are_rarely_recommended_and_those_with_it_usually_are():
    def share(edge, seeds):
        markets = (panel(3, 16 * 365, seed, edge=edge, drift=0.04 * (seed % 2), correlation=0) for seed in seeds)
        settings = {"label": {"horizon": 5}, "broker": FREE, "calibrators": {"raw": "none", "t": "temperature"}}
        return np.mean([run(one, **settings, engine="fast").recommendation is not None for one in markets])

    assert share(0, range(30)) <= 0.1
    assert share(1.1 / (3 * 365) ** 0.5, range(14)) >= 0.85


def test_leverage_wins_no_recommendation_and_is_scaled_down():
    def with_weights(*weights):
        rules = {weight: {"type": "fixed", "weight": weight} for weight in weights}
        settings = {"calibrators": {"raw": "none"}, "limits": {"max_weight": 20}, "broker": FREE, "engine": "fast"}
        return run(panel(1, 3000, edge=0.12), rules=rules, **settings)

    assert with_weights(4, 1, 2).recommendation == "raw/1"
    assert "of the size tested" in with_weights(8).verdict


def test_a_short_history_says_how_much_more_is_needed():
    verdicts = [run(panel(1, 500, seed, edge=0.07), **raw_fixed(), engine="fast").verdict for seed in range(6)]
    assert any("too little history" in one and "more years are needed" in one for one in verdicts)


def test_forecasting_volatility_is_no_skill_under_unequal_barriers():
    def shows_skill(seed):
        rng = np.random.default_rng(seed)
        is_wild = np.arange(4000) // 100 % 2
        closes = 100 * np.cumprod(1 + rng.normal(size=4000) * np.where(is_wild, 0.02, 0.003))
        frame = typed([[close] * 4 + [-0.5 - wild] for close, wild in zip(closes, is_wild, strict=True)])
        label = {"horizon": 5, "take_profit": 0.03, "stop_loss": 0.01}
        frame["side"] = rng.choice([-1, 1], 4000)
        settings = {"signals": {"side": "side"}, "label": label, "broker": FREE | {"fill": "close"}, "engine": "fast"}
        return "no skill" not in run(frame, calibrators={"p": "platt"}, **settings).verdict

    assert sum(map(shows_skill, range(8))) <= 2


def test_advice_that_rests_on_limits_says_so():
    settings = {"calibrators": {"raw": "none"}, "engine": "fast", "broker": FREE}
    assert "Keep its limits, which set its size on 9" in run(market(3000, skill=1), **settings).verdict
    assert "Keep its limits" not in run(market(3000, skill=1), **raw_fixed(), broker=FREE, engine="fast").verdict


def test_a_score_has_a_raw_run_only_if_one_is_asked_for():
    frame = market(300).rename(columns={"logit": "score"})
    assert list(run(frame, engine="fast").runs) == ["temperature/kelly", "adaptive/kelly"]
    assert list(run(frame, calibrators={"raw": "none"}, engine="fast").runs) == ["raw/kelly"]


def test_a_setting_in_a_note_is_shown_as_code_and_a_name_as_text():
    page = run({"<b>`<i>`": market(300).drop(columns=["open", "high", "low"])}, engine="fast").report()
    assert "<code>broker.fill</code>" in page
    assert "&lt;b&gt;<code>&lt;i&gt;</code>" in page
