"""Decides when Ctrl-C ends a wait for the store."""

from __future__ import annotations

import asyncio
import signal
import time

from . import _native
from .errors import OutcomeUnknownError, SessiondbError, UnavailableError

CHECK_SECONDS = 0.1
"""How often a wait looks for Ctrl-C."""
_GRACE_SECONDS = 0.2
"""How long the store then has to answer. One that works uses it to finish the call."""
_UNWINDING_SECONDS = 3
"""For this long after a store has failed to answer, the calls that clean up get no grace either."""

_unwinding_until = 0.0


def stops_the_program() -> bool:
    """Whether Ctrl-C has its usual meaning. A program with a handler of its own decides for itself."""
    handler = signal.getsignal(signal.SIGINT)
    is_asyncios = getattr(getattr(handler, "func", None), "__module__", None) == "asyncio.runners"
    return is_asyncios or handler is signal.default_int_handler


def _start_unwinding() -> None:
    global _unwinding_until
    _unwinding_until = time.monotonic() + _UNWINDING_SECONDS


def is_unwinding() -> bool:
    """Whether a store has just failed to answer after Ctrl-C."""
    return time.monotonic() < _unwinding_until


def give_grace(pending: _native.Pending) -> None:
    """For a wait that Python has interrupted. A `close` after it must not wait for the same work."""
    if not pending.wait(_GRACE_SECONDS):
        _start_unwinding()


class Patience:
    """How long one wait goes on after Ctrl-C."""

    def __init__(self, ctrl_c_count: int) -> None:
        """`ctrl_c_count` is the count from before the wait."""
        self._ctrl_c_count = ctrl_c_count
        self._began = time.monotonic()
        self._deadline: float | None = None

    def has_run_out(self) -> bool:
        now = time.monotonic()
        if is_unwinding():
            return now - self._began >= CHECK_SECONDS
        if _native.ctrl_c_count() == self._ctrl_c_count:
            return False
        if self._deadline is None:
            self._deadline = now + _GRACE_SECONDS
        if now < self._deadline:
            return False
        _start_unwinding()
        return True


def error_for(pending: _native.Pending) -> SessiondbError:
    """For a thread or a task that Python itself has not interrupted."""
    if pending.is_write:
        return OutcomeUnknownError("Ctrl-C ended the wait for the store, and the write may yet be stored")
    return UnavailableError("Ctrl-C ended the wait for the store")


def error_for_task(pending: _native.Pending) -> BaseException:
    """A task that is cleaning up after a cancellation stays cancelled.

    Another error would keep `asyncio.run` from raising `KeyboardInterrupt`.
    """
    error = error_for(pending)
    # Python 3.10 lacks this method, and its `asyncio.run` raises `KeyboardInterrupt` in any case.
    cancelling = getattr(asyncio.current_task(), "cancelling", None)
    if cancelling is None or not cancelling():
        return error
    cancellation = asyncio.CancelledError()
    cancellation.__context__ = error
    return cancellation
