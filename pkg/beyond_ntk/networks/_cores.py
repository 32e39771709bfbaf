"""Give each core whole jobs of torch operations.

When torch splits every operation instead, a core finds its next input in the other cores' caches,
and all of them wait for Python in between.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from threadpoolctl import ThreadpoolController

from beyond_ntk._threads import keep_freed_memory


class Workers(NamedTuple):
    """A ``map``, and how many jobs it runs at once. By default, the calling thread alone."""

    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]] = map
    size: int = 1


@cache
def _openmp() -> ThreadpoolController:
    # In these runtimes a limit belongs to one thread.
    return ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])


def one_thread() -> AbstractContextManager[Any]:
    """Keep this thread's torch operations on one core. Other threads keep their settings."""
    torch.get_num_threads()  # torch sets a thread up at its first call, which would undo the limit
    return _openmp().limit(limits=1)


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Kept, as oneDNN sets up its routines anew in each thread. A forked process needs its own."""
    return ThreadPoolExecutor(size, initializer=one_thread)


@contextmanager
def one_job_a_core() -> Iterator[Workers]:
    """A worker for each of torch's threads. Those rest meanwhile: woken, they spin for 10 ms."""
    keep_freed_memory()
    size = torch.get_num_threads()
    with one_thread():
        yield Workers(_pool(size, os.getpid()).map, size) if size > 1 else Workers()
