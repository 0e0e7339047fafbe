"""Each form of a model's output is sized alike however it is run."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from cerebros import cerebro_for, play
from markets import by_symbol, panel, stacked
from outputs import FORMS, LOOSE, in_every_form, label_for

import calibrated_sizing as cs

FRAMES = in_every_form(dict(zip("ABC", panel(3, 220, edge=0.4).values(), strict=True)))
BARS = stacked(FRAMES).sort_index(kind="stable")
PRICES = ["open", "high", "low", "close"]
every_mode = pytest.mark.parametrize("mode", [{}, {"preload": False}], ids=["preloaded", "streamed"])


def config_for(frames, keys, **settings):
    signals = {name: {"path": frame} | keys for name, frame in frames.items()}
    return {"prices": frames, "signals": signals, "calibrators": {"t": "temperature"}, "limits": LOOSE} | settings


def settings_for(config, form):
    return cs.sizer_settings(config) | (FORMS[form] if form == "probability" else {})


@pytest.mark.parametrize("keys", [{"logit": "raw"}, FORMS["probability"]], ids=str)
def test_a_configs_column_reaches_a_pipeline(keys):
    pipeline = cs.Pipeline(list(FRAMES), **cs.sizer_settings(config_for(FRAMES, keys)))
    assert pipeline.update(BARS)["target_weight"].any()


class Case:
    def __init__(self, form):
        self.keys = FORMS[form]
        config = config_for(FRAMES, self.keys, label=label_for(form), engine="fast")
        self.config, self.comparison, self.settings = config, cs.run(config), settings_for(config, form)
        self.plain = {"calibrator": "temperature"} | label_for(form) | LOOSE
        assert self.comparison.decisions["target_weight"].abs().max() > 1

    def given(self, way):
        if way == "config":
            return self.settings
        if way == "columns":
            return self.plain | self.keys
        return self.plain | as_functions(self.keys) | {"classes": self.settings["classes"]}

    def check(self, decisions):
        for column in "probability", "target_weight":
            expected = by_symbol(self.comparison.decisions, column)
            np.testing.assert_allclose(by_symbol(decisions, column), expected, atol=1e-9, err_msg=column)


def as_functions(keys):
    ((key, columns),) = keys.items()
    if key == "models":
        return {key: {name: as_functions(model) for name, model in columns.items()}}
    values = {name: frame[columns].to_numpy() for name, frame in FRAMES.items()}
    return {key: lambda feed: values[feed._name][len(feed) - 1]}


@pytest.fixture(scope="module", params=FORMS)
def case(request):
    return Case(request.param)


@pytest.mark.parametrize("way", ["config", "columns"])
def test_a_pipeline(case, way):
    case.check(cs.Pipeline(list(FRAMES), **case.given(way)).update(BARS))


def test_a_pipeline_that_is_saved_and_loaded(case, tmp_path):
    cs.Pipeline(list(FRAMES), **case.settings).save(tmp_path / "state")
    parts = []
    for end in 1, 40, 61, 150, 151, 220:
        pipeline = cs.Pipeline.load(tmp_path / "state")
        parts.append(pipeline.update(BARS[: 3 * end]))
        pipeline.save(tmp_path / "state")
    case.check(pd.concat(parts))


@pytest.mark.parametrize("form", FORMS)
def test_a_bar_at_a_time(form):
    frame, ((key, columns),) = FRAMES["A"], FORMS[form].items()
    config = config_for({"A": frame}, FORMS[form], label=label_for(form), engine="fast")
    expected, settings = cs.run(config).decisions["target_weight"], settings_for(config, form)
    assert expected.any()
    names = [name for model in cs.Pipeline(**settings).settings.each_model for name in model.names]
    ways = [lambda bar: bar[names]] + ([] if key == "models" else [lambda bar: {key: bar[columns]}])
    for outputs in ways:
        pipeline = cs.Pipeline(**settings)
        steps = [pipeline.step(time, **bar[PRICES], **outputs(bar)) for time, bar in frame.iterrows()]
        np.testing.assert_allclose([step.target_weight for step in steps], expected, atol=1e-9)


@every_mode
@pytest.mark.parametrize("way", ["config", "columns", "functions"])
def test_the_sizer(case, way, mode):
    cerebro = cerebro_for(*FRAMES.values(), fees={"commission": 0.0002}, **mode)
    case.check(play(cerebro, {}, case.given(way)).analyzers.decisions.get_analysis())


@every_mode
@pytest.mark.parametrize("way", ["config", "columns", "functions"])
def test_the_strategy(case, way, mode):
    cerebro = cerebro_for(*FRAMES.values(), cash=100_000, fees={"commission": 0.0002, "leverage": 1000}, **mode)
    cerebro.addstrategy(cs.CalibratedStrategy, **case.given(way))
    cerebro.run()
    assert cerebro.broker.getvalue() == pytest.approx(case.comparison.equity["t/kelly"].iloc[-1], abs=0.005)


def test_the_backtrader_engine(case):
    slow = cs.run(case.config, {"engine": "backtrader"})
    np.testing.assert_array_equal(slow.equity, case.comparison.equity)


def test_a_configs_own_strategy(case):
    case.check(cs.run(case.config, {"strategy": "cerebros:Targeting"}).decisions)


@pytest.mark.parametrize("key", ["score", "predicted_price", "probability"])
def test_a_column_named_for_its_form_needs_no_key(key):
    frame = FRAMES["A"][PRICES].assign(**{key: FRAMES["A"][FORMS[key][key]]})
    expected = cs.Pipeline(**FORMS[key]).update(FRAMES["A"])["target_weight"]
    assert expected.any()
    pipeline, comparison = cs.Pipeline(), cs.run({"prices": frame, "signals": frame, "engine": "fast"})
    for weights in (
        cs.Pipeline().update(frame)["target_weight"],
        [pipeline.step(time, **bar).target_weight for time, bar in frame.iterrows()],
        play(frame, {}, {}, fees={"commission": 0.0002}).analyzers.decisions.get_analysis()["target_weight"],
        comparison.weights["temperature/kelly"].squeeze(),
    ):
        np.testing.assert_allclose(weights, expected, atol=1e-9)


def test_columns_may_be_named_like_backtraders_methods():
    frame = FRAMES["A"].rename(columns={"p_down": "sell", "p_up": "buy"})
    keys = {"probability": ["sell", "buy"]}
    strategy = play(frame, {}, keys, fees={"commission": 0.0002})
    expected = cs.Pipeline(**keys).update(frame)["target_weight"]
    np.testing.assert_allclose(strategy.analyzers.decisions.get_analysis()["target_weight"], expected, atol=1e-9)
    assert not strategy.orders


@pytest.mark.parametrize("form", ["score", "predicted_price", "models"])
def test_the_sizer_sizes_a_bracket(form):
    def enter(strategy):
        if not strategy.position and len(strategy) > 150:
            close = strategy.data.close[0]
            strategy.buy_bracket(exectype=bt.Order.Market, stopprice=close * 0.99, limitprice=close * 1.01)

    assert play(FRAMES["A"], enter, FORMS[form], cash=1e6).fills
