"""Everything that imports backtrader."""

import warnings

with warnings.catch_warnings():
    # Its docstrings hold invalid escapes, which warn whenever Python compiles them.
    warnings.simplefilter("ignore", SyntaxWarning)
    warnings.simplefilter("ignore", DeprecationWarning)
    import backtrader  # noqa: F401

warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"backtrader\.")
