"""How many threads a call may use."""

import os
from numbers import Integral

import joblib
import threadpoolctl

from lineal._runtime.native import core, level


def _usable_cores() -> int:
    cores = int(joblib.cpu_count())  # within the affinity mask and the container's quota
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(wanted)) if wanted.isdigit() and int(wanted) > 0 else cores


_limit = _usable_cores()


def thread_count(n_jobs: int | None) -> int:
    """`None` and -1 are every usable core, -2 is all but one, and a positive number is itself."""
    if n_jobs is None:
        return _limit
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"The 'n_jobs' parameter must be None or a non-zero integer. Got {n_jobs!r} instead.")
    return min(int(n_jobs), 1024) if n_jobs > 0 else max(1, _limit + 1 + int(n_jobs))


class _Controller(threadpoolctl.LibController):
    user_api = internal_api = "lineal"
    filename_prefixes = (f"_lineal_{level}",)

    def get_num_threads(self) -> int:
        return _limit

    def set_num_threads(self, num_threads: int) -> None:
        global _limit
        _limit = max(1, num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def show_config() -> None:
    """Print the CPU level in use, the number of threads, the compiler and Eigen's version."""
    print(f"CPU level: {level} ({core.simd})")
    print(f"Threads:   {_limit}")
    print(f"Compiler:  {core.compiler}")
    print(f"Eigen:     {core.eigen}")
