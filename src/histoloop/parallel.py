"""Running a stream of work on threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def core_count() -> int:
    """The cores that this process may use: on a cluster, fewer than the machine has."""
    return os.process_cpu_count() or 1


@contextmanager
def one_thread_each() -> Iterator[None]:
    """For work that is already spread over the cores, where libraries' own threads only spin."""
    import cv2
    from threadpoolctl import threadpool_limits

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like `map`, in order, but working a bounded way ahead of the consumer."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items, buffersize=2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)
