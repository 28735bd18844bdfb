import matplotlib.pyplot as plt
import pandas as pd
import pytest
from reference import problem

import lineal
from lineal import plot

pytestmark = pytest.mark.one_level

VALUES, Y = problem(120, 2, classes=2)
NAMES = [r"cost $\oops$", "_hidden"]
X = pd.DataFrame(VALUES, columns=NAMES)
PLOTS = {
    "history": lambda ax: plot.history(lineal.GDClassifier(early_stopping=True).fit(X, Y), ax),
    "path": lambda ax: lineal.regularization_path(lineal.Lasso(), X, Y).plot(ax),
    "elastic net": lambda ax: plot.cv_error(lineal.ElasticNetCV(l1_ratio=[0.5, 1]).fit(X, Y), ax),
    "lasso": lambda ax: plot.cv_error(lineal.LassoCV().fit(X, Y), ax),
    "ridge": lambda ax: plot.cv_error(lineal.RidgeCV().fit(X, Y), ax),
    "logistic": lambda ax: plot.cv_error(lineal.LogisticRegressionCV().fit(X, Y), ax),
    "learning": lambda ax: lineal.learning_curve(lineal.Ridge(), X, Y).plot(ax),
    "validation": lambda ax: lineal.validation_curve(
        lineal.Ridge(), X, Y, param_name="alpha", param_range=[0.1, 100]
    ).plot(ax),
    "threshold": lambda ax: lineal.tune_threshold(Y, VALUES[:, 0]).plot(ax),
    "boundary": lambda ax: plot.decision_boundary(lineal.LogisticRegression().fit(X, Y), X, Y, ax),
}


@pytest.mark.parametrize("name", PLOTS)
def test_draws_on_the_given_axes(name):
    figure, ax = plt.subplots()
    assert PLOTS[name](ax) is ax
    figure.canvas.draw()  # fails if a name is parsed as mathematics
    assert ax.get_xlabel() and ax.get_ylabel() and ax.get_legend().get_texts()
    if name == "path":
        assert {text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()} == set(NAMES)
    plt.close(figure)
