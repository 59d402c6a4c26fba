"""Decides when Ctrl-C ends a wait for the store."""

from __future__ import annotations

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


class Patience:
    """How long one wait goes on after Ctrl-C."""

    def __init__(self, ctrl_c_count: int) -> None:
        """`ctrl_c_count` is the count from before the wait."""
        self._ctrl_c_count = ctrl_c_count
        self._began = time.monotonic()
        self._deadline: float | None = None

    def has_run_out(self) -> bool:
        global _unwinding_until
        now = time.monotonic()
        if now < _unwinding_until:
            return now - self._began >= CHECK_SECONDS
        if _native.ctrl_c_count() == self._ctrl_c_count:
            return False
        if self._deadline is None:
            self._deadline = now + _GRACE_SECONDS
        if now < self._deadline:
            return False
        _unwinding_until = now + _UNWINDING_SECONDS
        return True


def error_for(pending: _native.Pending) -> SessiondbError:
    """For a thread or a task that Python itself has not interrupted."""
    if pending.is_write:
        return OutcomeUnknownError("Ctrl-C ended the wait for the store, and the write may yet be stored")
    return UnavailableError("Ctrl-C ended the wait for the store")
