"""Share the cores between Python's threads and those of BLAS."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def lapack_threads(n: int) -> AbstractContextManager[Any]:
    """Keep SciPy's routines on one thread for a small ``n`` x ``n`` matrix.

    NumPy and SciPy each have a pool of threads, which spin for a while after their work. Waking
    the second stalls both for milliseconds, far longer than such a job takes.
    """
    return _blas().limit(limits=1) if 32 < n < 1500 else nullcontext()


def keep_freed_memory() -> None:
    """Freeing one large block tells glibc to keep that much.

    Otherwise it may hand each job's temporaries back to the system, and the page faults take
    longer than the job does.
    """
    np.empty(2**21)


def map_on_cores(function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """``map`` on the threads that BLAS may use (OMP_NUM_THREADS, or a joblib worker's share).

    Giving them whole tiles makes the elementwise work parallel too.
    """
    keep_freed_memory()
    threads = min((library.num_threads for library in _blas().lib_controllers), default=None)
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, jobs)
