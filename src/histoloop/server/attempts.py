"""Limits on failed attempts to sign in."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException
from limits import RateLimitItem, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

_MINUTES = 15
# A hospital's readers share an address, and a stranger must not lock one of them out with ease.
_BY_ADDRESS_AND_NAME, _BY_ADDRESS, _BY_NAME = (
    RateLimitItemPerMinute(most, _MINUTES) for most in (5, 30, 50)
)
_MOST_AT_ONCE = 16  # Each holds one of the threads that also make tiles.


class Attempts:
    def __init__(self) -> None:
        self._limiter, self._lock = MovingWindowRateLimiter(MemoryStorage()), threading.Lock()
        self._pending = Counter[tuple[RateLimitItem, str]]()
        self._room = threading.Semaphore(_MOST_AT_ONCE)

    def forgive(self, address: str, name: str) -> None:
        self._limiter.clear(_BY_ADDRESS_AND_NAME, f"{address} {name}")
        self._limiter.clear(_BY_NAME, name)

    @contextmanager
    def one(self, address: str, name: str | None = None) -> Iterator[None]:
        """It has failed if the block raises. Those that are under way count until they succeed."""
        counters = [(_BY_ADDRESS, address)]
        if name is not None:
            counters += [(_BY_ADDRESS_AND_NAME, f"{address} {name}"), (_BY_NAME, name)]
        with self._lock:
            if not all(self._limiter.test(*c, cost=1 + self._pending[c]) for c in counters):
                message = f"Too many attempts have failed. Try again in {_MINUTES} minutes."
                raise HTTPException(429, message, {"Retry-After": str(60 * _MINUTES)})
            if not self._room.acquire(blocking=False):
                raise HTTPException(429, "Too many people are signing in. Try again.")
            self._pending.update(counters)
        try:
            yield
        except Exception:
            for counter in counters:
                self._limiter.hit(*counter)
            raise
        finally:
            self._room.release()
            with self._lock:
                self._pending -= Counter(counters)
