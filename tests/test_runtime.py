"""Threads, processes, signals and memory."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem, python
from scipy import sparse
from sklearn.base import clone

import lineal
from lineal._runtime.native import available_levels
from lineal._runtime.threads import thread_count

MODELS = [
    lineal.LinearRegression(),
    lineal.Lasso(0.01),
    lineal.LogisticRegression(),
    lineal.LogisticRegression(l1_ratio=1, C=0.01),
    lineal.GDRegressor(3000, 0.01, max_epochs=2, tol=None, random_state=0),
]
X, Y = problem(12_000, 60, classes=3, density=0.5)
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or /proc")


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_thread_counts_agree_and_runs_repeat(model, container):
    data = container(X)
    fits = [clone(model).set_params(n_jobs=jobs).fit(data, Y) for jobs in (1, 2, 3, 7, 16, 16)]
    assert_array_equal(fits[-1].coef_, fits[-2].coef_)
    for fit in fits:
        assert_allclose(fit.coef_, fits[0].coef_, atol=1e-6)


def test_python_threads():
    models = [clone(model).set_params(n_jobs=3) for model in MODELS]
    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(lambda model: clone(model).fit(X, Y).coef_, models * 3))
    for found, model in zip(together, models * 3, strict=True):
        assert_array_equal(found, model.fit(X, Y).coef_)


def test_threads_feed_one_row_steps():
    data, y = problem(30_000, 80)
    fits = [
        lineal.SGDRegressor(max_iter=1, tol=None, eta0=1e-3, random_state=0, n_jobs=jobs).fit(data, y)
        for jobs in (1, 2)
    ]
    assert_array_equal(fits[0].coef_, fits[1].coef_)


def fit_ridge():
    return lineal.Ridge(n_jobs=2).fit(X, Y).coef_


@linux
@pytest.mark.filterwarnings("ignore:This process")
def test_forked_child():
    expected = fit_ridge()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_ridge).get(60), expected)


@pytest.mark.one_level
def test_limits_on_threads(capsys):
    with threadpoolctl.threadpool_limits(1):
        lineal.show_config()
    assert "Threads:   1\n" in capsys.readouterr().out
    assert "Threads:   1\n" in python("import lineal; lineal.show_config()", OMP_NUM_THREADS="1")
    cores = joblib.cpu_count()
    assert joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2)) == [max(1, cores // 2)] * 2


@pytest.mark.one_level
def test_cpu_levels_agree():
    code = """
import lineal, sklearn.datasets
X, y = sklearn.datasets.load_digits(return_X_y=True)
print(lineal._runtime.native.level, *lineal.Lasso(0.1).fit(X, y).coef_)
print(*lineal.LogisticRegression(tol=1e-13).fit(X, y).coef_[3])"""
    results = [python(code, LINEAL_CPU=level).split() for level in available_levels()]
    assert [result[0] for result in results] == available_levels()
    for result in results:
        assert_allclose(np.array(result[1:], float), np.array(results[0][1:], float), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lineal.LinearRegression(),
        lineal.Lasso(),
        lineal.LogisticRegression(tol=0),
        lineal.GDRegressor(1, 1e-4, tol=None),
    ],
    ids=repr,
)
def test_interrupt_leaves_the_earlier_model(model):
    expected = (
        model.set_params(**({"max_epochs": 1} if "GD" in repr(model) else {"tol": 1e-4}))
        .fit(X[:200], Y[:200])
        .predict(X[:9])
    )
    values = np.random.default_rng(0).standard_normal(20_002_000)
    endless = np.lib.stride_tricks.sliding_window_view(values, 300)  # 6 billion cells in 160 MB
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    timer = threading.Timer(0.7, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(endless, np.arange(len(endless), dtype=np.int8) % 2)
    assert_array_equal(model.predict(X[:9]), expected)


def test_too_large_a_job_names_its_size():
    huge = np.broadcast_to(np.arange(2_000_000.0)[:, None], (2_000_000, 1_000_000))
    with pytest.raises(MemoryError, match=r"needs [\d.e+]+ GB"):
        lineal.LinearRegression().fit(huge, np.zeros(len(huge)))
    with pytest.raises(MemoryError, match=r"needs [\d.e+]+ GB"):
        lineal.RidgeCV().fit(sparse.eye_array(10**6), np.zeros(10**6))


@linux
@pytest.mark.slow
def test_more_than_two_billion_elements(tmp_path):
    data = np.memmap(tmp_path / "x", np.uint8, "w+", shape=(2**25 + 2**20, 64))
    data[-3000:] = np.random.default_rng(0).integers(0, 256, (3000, 64))
    y = np.zeros(len(data), np.float32)
    y[-3000:] = data[-3000:] @ np.arange(64.0)
    model = lineal.LinearRegression().fit(data, y)
    assert_allclose(model.coef_, np.arange(64), atol=1e-9)
    assert_allclose(model.predict(data)[-3000:], y[-3000:])


@linux
@pytest.mark.one_level
@pytest.mark.parametrize("form", ["X", "np.asfortranarray(X)", "pd.DataFrame(X).astype({0: int})", "pl.DataFrame(X)"])
def test_fits_do_not_copy(form):
    code = f"""
import re, lineal, numpy as np, pandas as pd, polars as pl
X = np.random.default_rng(0).standard_normal((200_000, 200))
y, X = (X[:, 0] + X[:, 1] ** 2 > 1), {form}
def megabytes(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1e3
for model in (lineal.Ridge(), lineal.Lasso(0.01), lineal.LogisticRegression(), lineal.LassoCV(),
              lineal.LogisticRegression(l1_ratio=1, tol=1e-3),
              lineal.GDRegressor(max_epochs=1, tol=None, early_stopping=True)):
    open("/proc/self/clear_refs", "w").write("5")
    before = megabytes("VmRSS")
    model.set_params(n_jobs=2).fit(X, y)
    print(megabytes("VmHWM") - before)"""
    assert max(map(float, python(code).split())) < 32  # a tenth of X
