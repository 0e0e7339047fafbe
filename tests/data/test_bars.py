import pytest
from markets import market, raw_fixed, run, typed

import calibrated_sizing as cs

LEVEL = typed([[100] * 4 + [1]] * 5)


def test_a_negative_price_is_refused_by_date():
    with pytest.raises(cs.InputError, match=r"close is -37.63 on 2020-01-08.*`end`"):
        run(LEVEL.assign(close=[100, 100, -37.63, 100, 100]), **raw_fixed())


def test_an_outcome_known_no_later_than_its_signal_is_refused():
    frame = market(200).assign(won=1, known=lambda f: f.index)
    with pytest.raises(cs.InputError, match="not after its signal"):
        run(frame, signals={"outcome": "won", "resolved_at": "known"})
