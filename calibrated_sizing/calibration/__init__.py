"""Calibrators, on arrays."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from calibrated_sizing.calibration.base import Calibrator
from calibrated_sizing.calibration.logistic import Platt, Temperature, Uncalibrated
from calibrated_sizing.settings import chooser

AnyCalibrator = Annotated[SerializeAsAny[Calibrator], BeforeValidator(chooser(Uncalibrated, Temperature, Platt))]
