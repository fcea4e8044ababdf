"""The one event loop on which every client's traffic runs, in a thread of its own.

That is why the same code serves synchronous and asynchronous callers, why it works inside a
notebook's running loop, and why an episode may be reset on one thread and stepped on another.
"""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def begin(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Work starts in the order in which it is given."""
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="envserver", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loop)


def blocking(work: Coroutine[Any, Any, T]) -> T:
    return begin(work).result()


async def awaiting(work: Coroutine[Any, Any, T]) -> T:
    """For a caller on any other loop."""
    return await asyncio.wrap_future(begin(work))


def _forget_loop() -> None:
    """Its thread does not exist in a forked child."""
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loop)
