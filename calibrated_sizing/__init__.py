"""Calibrated probabilities and Kelly position sizes for backtrader.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrated_sizing.auditing import Audit as Audit
    from calibrated_sizing.auditing import audit as audit
    from calibrated_sizing.bt.feed import SignalData as SignalData
    from calibrated_sizing.bt.sizer import CalibratedSizer as CalibratedSizer
    from calibrated_sizing.bt.sizer import order_target_weight as order_target_weight
    from calibrated_sizing.bt.strategy import CalibratedStrategy as CalibratedStrategy
    from calibrated_sizing.bt.views import CalibratedIndicator as CalibratedIndicator
    from calibrated_sizing.bt.views import DecisionAnalyzer as DecisionAnalyzer
    from calibrated_sizing.calibration.adaptive import Adaptive as Adaptive
    from calibrated_sizing.calibration.base_rate import BaseRate as BaseRate
    from calibrated_sizing.calibration.isotonic import Isotonic as Isotonic
    from calibrated_sizing.calibration.isotonic import VennAbers as VennAbers
    from calibrated_sizing.calibration.logistic import Beta as Beta
    from calibrated_sizing.calibration.logistic import Platt as Platt
    from calibrated_sizing.calibration.logistic import Temperature as Temperature
    from calibrated_sizing.calibration.logistic import Uncalibrated as Uncalibrated
    from calibrated_sizing.calibration.own import OwnCalibrator as OwnCalibrator
    from calibrated_sizing.calibration.rolling import walk_forward as walk_forward
    from calibrated_sizing.comparison import Comparison as Comparison
    from calibrated_sizing.comparison import run as run
    from calibrated_sizing.config import sizer_settings as sizer_settings
    from calibrated_sizing.conformance import check_calibrator as check_calibrator
    from calibrated_sizing.conformance import check_rule as check_rule
    from calibrated_sizing.errors import InputError as InputError
    from calibrated_sizing.errors import SizingWarning as SizingWarning
    from calibrated_sizing.inputs.prices import read_prices as read_prices
    from calibrated_sizing.logits import combine as combine
    from calibrated_sizing.logits import to_logit as to_logit
    from calibrated_sizing.metrics.calibration import brier as brier
    from calibrated_sizing.metrics.calibration import ece as ece
    from calibrated_sizing.metrics.calibration import log_loss as log_loss
    from calibrated_sizing.metrics.calibration import mce as mce
    from calibrated_sizing.pipeline.frames import label_trades as label_trades
    from calibrated_sizing.pipeline.live import Pipeline as Pipeline
    from calibrated_sizing.sizing.fitted import Ecdf as Ecdf
    from calibrated_sizing.sizing.fitted import Linear as Linear
    from calibrated_sizing.sizing.fitted import OptimalLinear as OptimalLinear
    from calibrated_sizing.sizing.fitted import OptimalSigmoid as OptimalSigmoid
    from calibrated_sizing.sizing.formulas import Confidence as Confidence
    from calibrated_sizing.sizing.formulas import DePrado as DePrado
    from calibrated_sizing.sizing.formulas import Fixed as Fixed
    from calibrated_sizing.sizing.formulas import VolatilityTarget as VolatilityTarget
    from calibrated_sizing.sizing.kelly import Kelly as Kelly
    from calibrated_sizing.sizing.kelly import KellyBinary as KellyBinary
    from calibrated_sizing.sizing.own import OwnRule as OwnRule
    from calibrated_sizing.sweeps.findings import Sweep as Sweep
    from calibrated_sizing.sweeps.runner import sweep as sweep

_MODULES = {
    "auditing": "Audit audit",
    "bt.feed": "SignalData",
    "bt.sizer": "CalibratedSizer order_target_weight",
    "bt.strategy": "CalibratedStrategy",
    "bt.views": "CalibratedIndicator DecisionAnalyzer",
    "calibration.adaptive": "Adaptive",
    "calibration.base_rate": "BaseRate",
    "calibration.isotonic": "Isotonic VennAbers",
    "calibration.logistic": "Beta Platt Temperature Uncalibrated",
    "calibration.own": "OwnCalibrator",
    "calibration.rolling": "walk_forward",
    "comparison": "Comparison run",
    "config": "sizer_settings",
    "conformance": "check_calibrator check_rule",
    "errors": "InputError SizingWarning",
    "inputs.prices": "read_prices",
    "logits": "combine to_logit",
    "metrics.calibration": "brier ece log_loss mce",
    "pipeline.frames": "label_trades",
    "pipeline.live": "Pipeline",
    "sizing.fitted": "Ecdf Linear OptimalLinear OptimalSigmoid",
    "sizing.formulas": "Confidence DePrado Fixed VolatilityTarget",
    "sizing.kelly": "Kelly KellyBinary",
    "sizing.own": "OwnRule",
    "sweeps.findings": "Sweep",
    "sweeps.runner": "sweep",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
