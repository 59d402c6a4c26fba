"""Waits for the native module's calls, on any event loop or on none."""

from __future__ import annotations

import asyncio
import itertools
import selectors
from typing import Any
from weakref import WeakKeyDictionary

from . import _native


class _Waiters:
    """One loop's bell, and the tasks that wait for it to ring."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = _native.Bell()
        # Weak references would be slower, and a closed loop's tasks are cancelled, which removes these.
        self.futures: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.bell.fileno(), self._answer)

    def _answer(self) -> None:
        for token in self.bell.answer():
            future = self.futures.get(token)
            if future is not None and not future.done():
                future.set_result(None)


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Waiters] = WeakKeyDictionary()
_tokens = itertools.count()


async def settle(pending: _native.Pending) -> None:
    """Returns once the call is done."""
    loop = asyncio.get_running_loop()
    waiters = _by_loop.get(loop) or _by_loop.setdefault(loop, _Waiters(loop))
    token = next(_tokens)
    while not pending.poll(waiters.bell, token):
        waiters.futures[token] = future = loop.create_future()
        try:
            await future
        finally:
            del waiters.futures[token]


def block(pending: _native.Pending) -> Any:
    """The call's result, waited for in a way that Ctrl-C can interrupt."""
    if not pending.poll():
        bell = _native.Bell()
        with selectors.DefaultSelector() as selector:
            selector.register(bell, selectors.EVENT_READ)
            while not pending.poll(bell):
                selector.select()
                bell.answer()
    return pending.result()
