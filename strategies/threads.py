"""One BLAS thread while we compute, and the user's own setting the rest of the time.

A leaf's matrices are too small to gain from threads, and on a machine busy with trials a pool's
spinning threads slow every call.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit belongs to the whole process, so only one thread at a time may set and restore it.
_lock = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    with _lock, _pools().limit(limits=1):
        yield


@cache
def _pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")
