"""From one signal's forecast to its size."""

from typing import Annotated

from pydantic import SerializeAsAny

from calibrated_sizing._support.settings import chooser
from calibrated_sizing.rules.base import Rule
from calibrated_sizing.rules.cross_section import ScaledForecast, TopK
from calibrated_sizing.rules.fitted import Ecdf, Linear, OptimalLinear, OptimalSigmoid
from calibrated_sizing.rules.formulas import Confidence, DePrado, Fixed, VolatilityTarget
from calibrated_sizing.rules.kelly import Kelly, KellyBinary
from calibrated_sizing.rules.own import OwnRule

RULES = (
    Kelly,
    KellyBinary,
    Fixed,
    Confidence,
    Linear,
    Ecdf,
    DePrado,
    OptimalLinear,
    OptimalSigmoid,
    VolatilityTarget,
    ScaledForecast,
    TopK,
)
AnyRule = Annotated[SerializeAsAny[Rule], chooser(*RULES, own=OwnRule)]
