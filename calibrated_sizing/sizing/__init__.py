"""Sizing rules and limits, on arrays."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from calibrated_sizing.settings import chooser
from calibrated_sizing.sizing.base import Rule
from calibrated_sizing.sizing.formulas import Fixed
from calibrated_sizing.sizing.kelly import Kelly, KellyBinary
from calibrated_sizing.sizing.own import OwnRule

AnyRule = Annotated[SerializeAsAny[Rule], BeforeValidator(chooser(Kelly, KellyBinary, Fixed, own=OwnRule))]
