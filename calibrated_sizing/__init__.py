"""Calibrated probabilities and Kelly position sizes for backtrader.

The public names are listed in __init__.pyi. Each loads on first use, so importing the package costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
