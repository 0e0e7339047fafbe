import pytest
from scipy.stats import norm
from sizes import sized

import calibrated_sizing as cs


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (cs.Fixed(weight=0.4), 0.4),
        (cs.Confidence(weight=2), 1.6),
        (cs.DePrado(), 2 * norm.cdf(0.3 / 0.4) - 1),
        (cs.VolatilityTarget(target=0.1), 0.4),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_formulas_by_hand(rule, expected):
    assert [sized(rule, p, volatility=0.25)["size"] for p in (0.8, 0.2, 0.5)] == pytest.approx([expected, -expected, 0])
    assert [sized(rule, p, volatility=0.25, side=-1)["size"] for p in (0.8, 0.2)] == pytest.approx([-expected, 0])
