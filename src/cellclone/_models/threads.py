"""Keep the thread pools of the numerical libraries out of each other's way."""

from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401 - Only a library that is loaded can be limited.
from threadpoolctl import threadpool_limits


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run BLAS on one thread, and give the caller's thread count back afterwards.

    NumPy, SciPy and torch each have a pool whose idle threads spin. The models pass small matrices from one to the
    next, so the pools take the cores from each other.
    """
    with threadpool_limits(1, "blas"):
        yield
