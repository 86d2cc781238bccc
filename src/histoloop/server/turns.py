"""Taking turns at the decoders, so that a slide that hangs holds up nothing but its own tiles."""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from fastapi.concurrency import run_in_threadpool

from histoloop.parallel import core_count

_TURN_SECONDS = 1


class DecoderTurns:
    """Each read at once takes a decoder process, which is slow to start and has its own cache."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(core_count() + 1)
        self._by_slide = WeakValueDictionary[int, asyncio.Semaphore]()

    async def take[T](self, slide: int, read: Callable[[], T]) -> T:
        async with self._by_slide.setdefault(slide, asyncio.Semaphore(min(core_count(), 7) + 1)):
            async with self._turns:
                reading = asyncio.ensure_future(run_in_threadpool(read))
                await asyncio.wait([reading], timeout=_TURN_SECONDS)
            return await reading
