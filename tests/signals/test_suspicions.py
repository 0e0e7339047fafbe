import warnings

import pytest
from cerebros import play
from markets import panel
from outputs import FORMS, compared, in_every_form

import calibrated_sizing as cs

FRAME = in_every_form(panel(1, 500, edge=0.4))["S00"]
FRAME = FRAME.assign(backwards=-FRAME["raw"], falls=1 - FRAME["chance"], cents=100 * FRAME["target"])
PRICES = ["open", "high", "low", "close"]


def stepped(keys):
    pipeline, (column,) = cs.Pipeline(**keys), keys.values()
    for time, bar in FRAME[[*PRICES, column]].iterrows():
        pipeline.step(time, **bar)


INTERFACES = {
    "run": lambda keys: compared(FRAME, keys),
    "update": lambda keys: cs.Pipeline(**keys).update(FRAME),
    "step": stepped,
    "sizer": lambda keys: play(FRAME, {}, keys),
    "streamed sizer": lambda keys: play(FRAME, {}, keys, preload=False),
}
CASES = [
    ({"score": "backwards"}, "look reversed"),
    ({"logit": "backwards"}, "look reversed"),
    ({"probability": "falls"}, "look reversed"),
    ({"score": "target"}, "look like prices"),
    ({"logit": "target"}, "look like prices"),
    ({"predicted_price": "cents"}, "from the closes"),
    *((FORMS[form], None) for form in ("score", "predicted_price", "probability", "labels")),
]
PHRASES = {phrase for _, phrase in CASES if phrase}


def said(work, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work(*arguments)
    return [phrase for one in caught for phrase in PHRASES if phrase in str(one.message)]


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(("keys", "phrase"), CASES, ids=[str(keys) for keys, _ in CASES])
def test_a_column_that_looks_wrong_is_pointed_out_once(keys, phrase, interface):
    assert said(INTERFACES[interface], keys) == ([phrase] if phrase else [])


def test_noise_is_not_called_reversed():
    for seed in range(30):
        assert not said(cs.Pipeline(score="logit", horizon=1 + seed % 5).update, panel(1, 800, seed)["S00"])


def test_a_reversed_column_is_not_turned_round():
    backwards, forwards = (cs.Pipeline(score=name).update(FRAME)["target_weight"] for name in ("backwards", "raw"))
    assert backwards.abs().mean() < 0.02 * forwards.abs().mean()
