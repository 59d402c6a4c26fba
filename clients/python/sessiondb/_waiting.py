"""Waits for the native module's calls, on a thread or in a task of any event loop."""

import asyncio
import itertools
import threading
from enum import Enum, auto
from weakref import WeakKeyDictionary

from . import _ctrl_c, _native
from ._log import log_engine_warnings


class WaitMode(Enum):
    """Says what can end a wait before the call is done."""

    CANCELLABLE = auto()
    """A cancellation or Ctrl-C ends the wait."""
    MUST_FINISH = auto()
    """Only Ctrl-C ends the wait. A cancellation is put off until the call is done."""
    FOLLOW = auto()
    """The wait is for a session's next update, and may rightly last forever. A cancellation ends it.
    Ctrl-C ends it only on the main thread, as with a reader of a queue."""


class _LoopWaits:
    """The tasks of one event loop that are waiting for calls. Each wait has an id."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.notifier = _native.Notifier()
        # These refer to the loop, but do not keep it alive: its tasks are cancelled when it closes, which
        # removes them. Weak references would be slower.
        self.futures: dict[int, asyncio.Future[None]] = {}
        self.follower_ids: set[int] = set()
        """The waits whose mode is `FOLLOW`. The timer does not wake them."""
        self.is_timer_set = False
        self.ctrl_c_count = 0
        """How often Ctrl-C had been pressed when the timer was set."""
        loop.add_reader(self.notifier.fileno(), self._on_notification)

    def set_timer(self, loop: asyncio.AbstractEventLoop) -> None:
        """Wakes all the tasks soon, to check for Ctrl-C. A timer for each task would slow every call."""
        self.is_timer_set = True
        self.ctrl_c_count = _native.ctrl_c_count()
        loop.call_later(_ctrl_c.CHECK_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self.is_timer_set = False
        self._wake([wait_id for wait_id in self.futures if wait_id not in self.follower_ids])

    def _on_notification(self) -> None:
        self._wake(self.notifier.take_ready())

    def _wake(self, wait_ids: list[int]) -> None:
        for wait_id in wait_ids:
            future = self.futures.get(wait_id)
            if future is not None and not future.done():
                future.set_result(None)


_waits_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWaits] = WeakKeyDictionary()
_wait_ids = itertools.count()


async def wait_until_done(pending: _native.Pending[object], mode: WaitMode) -> asyncio.CancelledError | None:
    """Waits in a task until the call is done. The caller then takes the result from `pending`.

    With `MUST_FINISH`, this returns a cancellation that arrived meanwhile, and the caller must raise it.
    """
    loop = asyncio.get_running_loop()
    waits = _waits_by_loop.get(loop) or _waits_by_loop.setdefault(loop, _LoopWaits(loop))
    wait_id = next(_wait_ids)
    is_follower = mode is WaitMode.FOLLOW
    cancellation: asyncio.CancelledError | None = None
    ctrl_c_count: int | None = None
    deadline: _ctrl_c.Deadline | None = None
    try:
        while not pending.poll(waits.notifier, wait_id):
            if is_follower:
                waits.follower_ids.add(wait_id)
            elif not waits.is_timer_set:
                waits.set_timer(loop)
            if ctrl_c_count is None:
                # This is the first turn. Most calls have no second, so they never pay for a deadline.
                ctrl_c_count = waits.ctrl_c_count
            elif not is_follower:
                log_engine_warnings()
                deadline = deadline or _ctrl_c.Deadline(ctrl_c_count)
                if (cancellation or _ctrl_c.stops_the_program()) and deadline.has_passed():
                    raise cancellation or _ctrl_c.error_for_task(pending)
            waits.futures[wait_id] = future = loop.create_future()
            try:
                await future
            except asyncio.CancelledError as error:
                if is_follower:
                    raise
                # A cancellation that Ctrl-C caused waits for the grace period. That shows whether the
                # store still answers, and so whether the calls that clean up should wait for it.
                if mode is WaitMode.CANCELLABLE and _native.ctrl_c_count() == ctrl_c_count:
                    raise
                cancellation = cancellation or error
    finally:
        waits.futures.pop(wait_id, None)
        if is_follower:
            waits.follower_ids.discard(wait_id)
    log_engine_warnings()
    if cancellation is not None and mode is not WaitMode.MUST_FINISH:
        raise cancellation
    return cancellation


def block_for_result[T](pending: _native.Pending[T], mode: WaitMode = WaitMode.MUST_FINISH) -> T:
    """Blocks the thread until the call is done, and returns its result. Ctrl-C can end the wait."""
    is_follower = mode is WaitMode.FOLLOW
    deadline = _ctrl_c.Deadline(_native.ctrl_c_count())
    while True:
        try:
            is_done = pending.wait(_ctrl_c.CHECK_SECONDS)
        except KeyboardInterrupt:
            # Python raises this by itself on the main thread, unless asyncio has replaced the handler.
            if not is_follower:
                _ctrl_c.wait_for_grace_period(pending)
            raise
        log_engine_warnings()
        if is_done:
            return pending.result()
        is_main = threading.current_thread() is threading.main_thread()
        if (is_main or not is_follower) and _ctrl_c.stops_the_program() and deadline.has_passed():
            raise KeyboardInterrupt if is_main else _ctrl_c.error_for(pending)
