"""Every release loads the pickles of every earlier format.

After a change of format, run this file to write that format's fixture. Never rewrite an old one.
"""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import problem

import lineal
from lineal._runtime.stored import FORMAT_VERSION

FOLDER = Path(__file__).parent / "data"
KINDS = [kind for kind in map(lineal.__dict__.get, lineal.__all__) if isinstance(kind, type) and hasattr(kind, "fit")]


def observe(model, X, y, version=FORMAT_VERSION):
    """What a model predicts, and then predicts after more training."""
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    respond = getattr(model, "decision_function", model.predict)
    seen = [respond(X), getattr(model, "singular_", 0)]
    if hasattr(model, "partial_fit") and (version == 1 or model._is_stream):
        model.partial_fit(X[:10], y[:10])
    return [*seen, respond(X)]


def write_fixture():
    X, y = problem(40, 3, classes=3)
    models = [kind() for kind in KINDS]
    models += [
        lineal.GDClassifier(
            4, lineal.schedules.Step(0.1, 5, 0.5), early_stopping=lineal.EarlyStopping(), multi_class="ovr"
        )
    ]
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    models = [model.fit(frame, y) for model in models]
    models += [kind().fit(frame, y).partial_fit(frame, y) for kind in KINDS if hasattr(kind, "partial_fit")]
    stored = [pickle.dumps(model, protocol=4) for model in models]
    with open(FOLDER / f"models-format-{FORMAT_VERSION}.pickle", "xb") as file:
        pickle.dump((X, y, [(one, observe(pickle.loads(one), X, y)) for one in stored]), file, protocol=4)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_loads_and_predicts(version):
    X, y, entries = pickle.loads((FOLDER / f"models-format-{version}.pickle").read_bytes())
    for stored, expected in entries:
        for found, value in zip(observe(pickle.loads(stored), X, y, version), expected, strict=True):
            assert_allclose(found, value, rtol=1e-7, atol=1e-9)
    if version == FORMAT_VERSION:
        assert {type(pickle.loads(stored)) for stored, _ in entries} == set(KINDS)


@pytest.mark.filterwarnings("ignore:Maximum number")
@pytest.mark.parametrize("kind", KINDS)
def test_plain_data_under_public_names(kind):
    model = kind().fit(*(data := problem(40, 3, classes=3)))
    if hasattr(model, "partial_fit"):
        model.partial_fit(*data)
    modules = {
        argument.split()[0] for code, argument, _ in pickletools.genops(pickle.dumps(model, 3)) if code.name == "GLOBAL"
    }
    assert {module for module in modules if not module.startswith("numpy")} == {"lineal"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:Maximum number")
def test_a_pickle_after_fit_holds_no_sums_over_the_rows(kind):
    X, y = problem(400, 12 if kind is lineal.PolynomialRegression else 100, classes=2)
    stored = pickle.dumps(kind().fit(X, y))
    assert len(stored) < 60_000  # the cross-products would take more
    if hasattr(kind, "partial_fit") and "GD" not in kind.__name__:
        with pytest.raises(ValueError, match="pickle"):
            pickle.loads(stored).partial_fit(X, y)


def test_newer_format_is_refused():
    with pytest.raises(ValueError, match="newer"):
        lineal.Ridge().__setstate__({"_lineal_format": FORMAT_VERSION + 1, "coef_": np.ones(1)})


if __name__ == "__main__":
    write_fixture()
