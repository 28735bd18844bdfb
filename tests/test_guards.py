"""Nothing crashes the process, outgrows its job, or exceeds the process's limits."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import problem, python, ridge
from scipy import sparse

import lineal
from lineal._runtime.native import core

pytestmark = pytest.mark.one_level
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc or resource limits")

X, Y = problem(300, 40, density=0.2)


@pytest.mark.parametrize("code", [-1, 3, 1e18, np.nan])
def test_native_code_checks_class_codes(code):
    data = core.Dataset(X, np.r_[np.arange(299) % 3, code][:, None], None)
    with pytest.raises(ValueError, match="class code"):
        core.Glm(data, core.softmax_loss(3), core.Options(True, 1e-8, 10, "auto", True, False))
    with pytest.raises(ValueError, match="class code"):
        core.Batches(data, core.softmax_loss(3), True, 8, 1, 1)


@pytest.mark.parametrize("index", [-1, 300])
def test_native_code_checks_indices(index):
    data = core.Dataset(X, Y[:, None], None)
    for call in (lambda: data.subset(np.array([index])), lambda: data.gather([index])):
        with pytest.raises((ValueError, IndexError), match=r"(?i)row|column"):
            call()


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
def test_curves_refuse_an_index_outside_the_matrix(container):
    corrupt = container(X)
    corrupt.indices[11] = 2**30
    with pytest.raises(ValueError, match="ind"):
        lineal.learning_curve(lineal.Ridge(), corrupt, Y)
    with pytest.raises(ValueError, match="ind"):
        lineal.validation_curve(lineal.Ridge(), corrupt, Y, param_name="alpha", param_range=[1, 2])


def test_the_interpreter_may_exit_during_a_fit():
    code = """
import itertools, threading, numpy as np, lineal
X, begun = np.random.default_rng(0).random((20_000, 100)), threading.Semaphore(0)
def keep_fitting():
    for _ in itertools.count():
        begun.release()
        lineal.Lasso(1e-4).fit(X, X[:, 0])
threading.Thread(target=keep_fitting, daemon=True).start()
print(all(begun.acquire() for _ in range(5)))"""
    assert python(code) == "True\n"


def test_targets_are_not_multiplied_with_each_other(rng):
    data, targets = rng.normal(size=(100, 10)), rng.normal(size=(100, 60_000))
    assert_allclose(lineal.Ridge().fit(data, targets).coef_, ridge(data, targets, 1)[0], atol=1e-12)


@linux
def test_memory_is_modest_with_a_fold_for_each_row():
    code = """
import resource, numpy as np, lineal
X = np.random.default_rng(0).random((500, 11))
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
lineal.LassoCV(cv=500).fit(X[:, 1:], X[:, 0])
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) - before)"""
    assert int(python(code)) < 100e6


@linux
def test_a_limit_on_address_space_counts():
    code = """
import resource, lineal
resource.setrlimit(resource.RLIMIT_AS, (10**9, resource.RLIM_INFINITY))
try:
    lineal._runtime.native.core.require_memory(2e9, "It")
except MemoryError as error:
    print(error)"""
    assert "may use 1.0 GB" in python(code)


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/a/b", "", "memory.max"), ("4:cpu,memory:/a/b", "memory", "memory.limit_in_bytes")],
)
def test_the_tightest_limit_above_our_own_cgroup(tmp_path, line, folder, name):
    for group, limit in {"": "max", "a": "5000", "a/b": "9000", "other": "10"}.items():
        (tmp_path / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / group / name).write_text(limit + "\n")
    (tmp_path / "cgroup").write_text(f"7:pids:/other\n{line}\n")
    assert core.cgroup_memory_limit(str(tmp_path / "cgroup"), str(tmp_path)) == 5000


def test_every_instruction_set_of_the_build_is_asked_of_the_cpu():
    root = Path(__file__).parents[1]
    compiled = set(re.findall(r" -m([a-z0-9]+)", (root / "CMakeLists.txt").read_text()))
    asked = set(re.findall(r'__builtin_cpu_supports\("(\w+)"\)', (root / "cpp/core/cpu.cpp").read_text()))
    assert {"bmi", "avx512vl"} <= compiled == asked
