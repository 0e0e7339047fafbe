"""From scores to forecasts: the calibrators, and the forecast that they hand to the rules."""

from typing import Annotated

from pydantic import SerializeAsAny

from calibrated_sizing._support.settings import chooser
from calibrated_sizing.calibration.adaptive import Adaptive
from calibrated_sizing.calibration.base import Calibrator
from calibrated_sizing.calibration.base_rate import BaseRate
from calibrated_sizing.calibration.isotonic import Isotonic, VennAbers
from calibrated_sizing.calibration.logistic import Beta, Platt, Temperature, Uncalibrated
from calibrated_sizing.calibration.own import OwnCalibrator

CALIBRATORS = Uncalibrated, Temperature, Platt, Beta, Isotonic, VennAbers, Adaptive, BaseRate
AnyCalibrator = Annotated[SerializeAsAny[Calibrator], chooser(*CALIBRATORS, own=OwnCalibrator)]
