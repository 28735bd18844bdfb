"""A pytest plugin that runs scikit-learn's own linear_model tests on our classes. See docs/development.md."""

import inspect
import re

import pytest
from sklearn import linear_model

import lineal

SHARED = {name: getattr(linear_model, name) for name in lineal.__all__ if hasattr(linear_model, name)}


def pytest_configure():
    for name in SHARED:
        setattr(linear_model, name, getattr(lineal, name))


def pytest_pycollect_makeitem(collector):
    """Also replaces what a test module imported from scikit-learn's private files."""
    for name, theirs in SHARED.items():
        if getattr(collector.module, name, None) is theirs:
            setattr(collector.module, name, getattr(lineal, name))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that name one of the classes."""
    named = re.compile(rf"\b({'|'.join(SHARED)})\b")
    items[:] = [item for item in items if named.search(inspect.getsource(item.function))]
