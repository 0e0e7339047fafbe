"""The Examples in every docstring of the package."""

import doctest
import pkgutil
from importlib import import_module

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from markets import ROOT

import calibrated_sizing as cs

NAMES = [one.name for one in pkgutil.walk_packages(cs.__path__, "calibrated_sizing.") if "__main__" not in one.name]
DOCSTRINGS = [one for name in NAMES for one in doctest.DocTestFinder().find(import_module(name)) if one.examples]


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda one: one.name.removeprefix("calibrated_sizing."))
def test_the_examples_give_what_they_show(docstring, monkeypatch):
    monkeypatch.chdir(ROOT)
    docstring.globs, report = {"cs": cs, "bt": bt, "np": np, "pd": pd}, []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(docstring, out=report.append)
    assert not failed, "".join(report)
    if not attempted:
        pytest.skip("every example is marked +SKIP")


def test_no_example_in_the_source_is_missed():
    written = sum(path.read_text("utf-8").count(" >>> ") for path in ROOT.glob("calibrated_sizing/**/*.py"))
    assert sum(len(one.examples) for one in DOCSTRINGS) >= written > 0
