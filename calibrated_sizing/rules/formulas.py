"""Rules that are a fixed formula of the confidence. None bets on a side that is not more likely to win."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.forecast import Forecast
from calibrated_sizing.rules.base import FormulaRule, Size


class _Scaled(FormulaRule):
    weight: float = Field(1.0, gt=0)
    """The weight of a full-size bet."""

    @abstractmethod
    def share(self, confidence: Floats) -> Floats | float: ...

    def size(self, forecasts: Records[Forecast], costs: Floats, sizes: Records[Size]) -> None:
        confidence = forecasts["confidence"]
        sizes["size"] = np.where(confidence > 0.5, forecasts["side"] * self.weight * self.share(confidence), 0.0)


class Fixed(_Scaled):
    """A constant weight on the favoured side.

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.Fixed(weight=0.5))
    """

    type: Literal["fixed"] = "fixed"

    def share(self, confidence: Floats) -> float:
        return 1.0


class Confidence(_Scaled):
    """The probability itself.

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.Confidence(weight=0.5))
    """

    type: Literal["confidence"] = "confidence"

    def share(self, confidence: Floats) -> Floats:
        return confidence


class DePrado(_Scaled):
    """2 Phi(z) - 1, where z = (p - 1/2) / sqrt(p (1 - p)) (Lopez de Prado, 2018).

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.

    Examples
    --------
    >>> rule = cs.DePrado()
    >>> rule.share(np.array([0.55, 0.75])).round(2).tolist()
    [0.08, 0.44]
    >>> pipeline = cs.Pipeline(rule=rule)
    """

    type: Literal["de_prado"] = "de_prado"

    def share(self, confidence: Floats) -> Floats:
        from scipy.special import erf  # a fifth of a second to import, and little else needs it

        return np.asarray(erf((confidence - 0.5) / np.sqrt(2 * confidence * (1 - confidence))))


class VolatilityTarget(FormulaRule):
    """The same risk on every bet, whatever the confidence: a control.

    Parameters
    ----------
    target : float, default 0.1
        Yearly standard deviation of each symbol's position, as a share of equity.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.VolatilityTarget(target=0.15))
    """

    type: Literal["volatility_target"] = "volatility_target"
    target: float = Field(0.1, gt=0, le=5)
    """Yearly standard deviation of each symbol's position, as a share of equity."""

    def size(self, forecasts: Records[Forecast], costs: Floats, sizes: Records[Size]) -> None:
        volatility = forecasts["yearly_volatility"]
        bettable = (forecasts["confidence"] > 0.5) & (volatility > 0)
        sizes["size"] = np.where(bettable, forecasts["side"] * self.target / volatility, 0.0)
