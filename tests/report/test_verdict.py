from markets import FREE, ROOT, market, raw_fixed, run, typed

import calibrated_sizing as cs


def test_the_gain_is_found_where_there_is_one():
    comparison = cs.run(ROOT / "configs/simulated.yaml", {"engine": "fast"})
    assert (comparison.summary["log_growth_diff_low"][1:] > 0).all()
    assert comparison.verdict.startswith("Calibration raised growth in 2 of 2")


def test_the_verdict_names_what_clouds_the_result():
    costly = {"rules": {"fixed": "fixed"}, "broker": {"commission": 0.003}, "engine": "fast"}
    assert "osts ate the edge of raw/fixed" in run(market(1500), **costly).verdict
    verdict = run(market(1500, skill=-0.02), engine="fast").verdict
    assert "no skill" in verdict
    assert "limits hid the probabilities" in verdict
    assert "too short" in run(market(130)).verdict
    assert "type none beside another" in run(market(300), **raw_fixed()).verdict


def test_ruin_is_the_verdict_and_the_report_still_renders():
    frame = market(400, skill=-0.3)
    frame.iloc[300:, :4] *= 0.5
    frame.loc[frame.index[297:299], "logit"] = 9
    comparison = run(frame, limits={"max_weight": 5}, broker=FREE)
    assert comparison.verdict.startswith("Calibration prevented ruin. raw/kelly lost everything")
    assert not comparison.summary.at["raw/kelly", "in_confidence_set"]
    assert "lost everything" in comparison.report()
    assert "raw/fixed" in run(typed([[1, 1, 1, 1, 1]] * 3), **raw_fixed()).report()
