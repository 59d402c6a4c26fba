"""Waits for the native module's calls, on any event loop or on none."""

from __future__ import annotations

import asyncio
import itertools
import threading
from typing import Any
from weakref import WeakKeyDictionary

from . import _ctrl_c, _native


class _Waiters:
    """One loop's bell, and the tasks that wait for it to ring."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = _native.Bell()
        # Weak references would be slower, and a closed loop's tasks are cancelled, which removes these.
        self.futures: dict[int, asyncio.Future[None]] = {}
        self.followers: set[int] = set()
        """The tokens of the tasks that wait for an update. The timer leaves them alone."""
        self.is_timer_set = False
        self.ctrl_c_count = 0
        """The count when the timer was set."""
        loop.add_reader(self.bell.fileno(), self._on_bell)

    def set_timer(self, loop: asyncio.AbstractEventLoop) -> None:
        """Wakes the tasks soon, to look for Ctrl-C. A timer for each of them would slow every call."""
        self.is_timer_set, self.ctrl_c_count = True, _native.ctrl_c_count()
        loop.call_later(_ctrl_c.CHECK_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self.is_timer_set = False
        self._wake([token for token in self.futures if token not in self.followers])

    def _on_bell(self) -> None:
        self._wake(self.bell.answer())

    def _wake(self, tokens: list[int]) -> None:
        for token in tokens:
            future = self.futures.get(token)
            if future is not None and not future.done():
                future.set_result(None)


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Waiters] = WeakKeyDictionary()
_tokens = itertools.count()


async def settle(
    pending: _native.Pending, *, must_finish: bool = False, is_follower: bool = False
) -> asyncio.CancelledError | None:
    """Returns once the call is done, unless Ctrl-C ends the wait.

    With `must_finish`, a cancellation does not end the wait. It is returned, and the caller must raise it.
    A follower has no answer to wait for, so only a cancellation ends its wait.
    """
    loop = asyncio.get_running_loop()
    waiters = _by_loop.get(loop) or _by_loop.setdefault(loop, _Waiters(loop))
    token = next(_tokens)
    cancellation: asyncio.CancelledError | None = None
    ctrl_c_count: int | None = None
    patience: _ctrl_c.Patience | None = None
    try:
        while not pending.poll(waiters.bell, token):
            if is_follower:
                waiters.followers.add(token)
            elif not waiters.is_timer_set:
                waiters.set_timer(loop)
            if ctrl_c_count is None:
                ctrl_c_count = waiters.ctrl_c_count
            elif not is_follower:
                patience = patience or _ctrl_c.Patience(ctrl_c_count)
                if (cancellation or _ctrl_c.stops_the_program()) and patience.has_run_out():
                    raise cancellation or _ctrl_c.error_for_task(pending)
            waiters.futures[token] = future = loop.create_future()
            try:
                await future
            except asyncio.CancelledError as error:
                # After Ctrl-C the store has a moment to answer, which shows whether to wait for it later.
                if not must_finish and (is_follower or _native.ctrl_c_count() == ctrl_c_count):
                    raise
                cancellation = cancellation or error
    finally:
        waiters.futures.pop(token, None)
        if is_follower:
            waiters.followers.discard(token)
    if cancellation is not None and not must_finish:
        raise cancellation
    return cancellation


def block(pending: _native.Pending, *, is_follower: bool = False) -> Any:
    """The call's result, waited for in a way that Ctrl-C can interrupt.

    A follower on another thread goes on after Ctrl-C, as a reader of a queue does.
    """
    patience = _ctrl_c.Patience(_native.ctrl_c_count())
    while not _wait_briefly(pending, is_follower):
        is_main = threading.current_thread() is threading.main_thread()
        if (is_main or not is_follower) and _ctrl_c.stops_the_program() and patience.has_run_out():
            raise KeyboardInterrupt if is_main else _ctrl_c.error_for(pending)
    return pending.result()


def _wait_briefly(pending: _native.Pending, is_follower: bool) -> bool:
    """Returns whether the call is done."""
    try:
        return pending.wait(_ctrl_c.CHECK_SECONDS)
    except KeyboardInterrupt:
        # Python raises this by itself on the main thread, unless asyncio has replaced the handler.
        if not is_follower:
            _ctrl_c.give_grace(pending)
        raise
