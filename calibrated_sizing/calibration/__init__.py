"""Calibrators, on arrays."""

from typing import Annotated

from pydantic import SerializeAsAny

from calibrated_sizing.calibration.adaptive import Adaptive
from calibrated_sizing.calibration.base import Calibrator
from calibrated_sizing.calibration.base_rate import BaseRate
from calibrated_sizing.calibration.isotonic import Isotonic, VennAbers
from calibrated_sizing.calibration.logistic import Beta, Platt, Temperature, Uncalibrated
from calibrated_sizing.calibration.own import OwnCalibrator
from calibrated_sizing.settings import chooser

CALIBRATORS = Uncalibrated, Temperature, Platt, Beta, Isotonic, VennAbers, Adaptive, BaseRate
AnyCalibrator = Annotated[SerializeAsAny[Calibrator], chooser(*CALIBRATORS, own=OwnCalibrator)]
