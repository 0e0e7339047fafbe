"""Sizing rules and limits, on arrays."""

from typing import Annotated

from pydantic import SerializeAsAny

from calibrated_sizing.settings import chooser
from calibrated_sizing.sizing.base import Rule
from calibrated_sizing.sizing.fitted import Ecdf, Linear, OptimalLinear, OptimalSigmoid
from calibrated_sizing.sizing.formulas import Confidence, DePrado, Fixed, VolatilityTarget
from calibrated_sizing.sizing.kelly import Kelly, KellyBinary
from calibrated_sizing.sizing.own import OwnRule

RULES = Kelly, KellyBinary, Fixed, Confidence, Linear, Ecdf, DePrado, OptimalLinear, OptimalSigmoid, VolatilityTarget
AnyRule = Annotated[SerializeAsAny[Rule], chooser(*RULES, own=OwnRule)]
