"""Decides when Ctrl-C ends a wait for the store.

After Ctrl-C the store has a short grace period to finish the call. If it does not, the wait ends and the
program is *exiting*: for a few seconds, the calls that clean up do not wait long for the store either.
"""

import asyncio
import signal
import time

from . import _native
from .errors import OutcomeUnknownError, SessiondbError, UnavailableError

CHECK_SECONDS = 0.1
"""How often a wait checks whether Ctrl-C has been pressed."""
_GRACE_SECONDS = 0.2
"""How long the store has to finish a call after Ctrl-C."""
_EXITING_SECONDS = 3
"""How long the program counts as exiting after the store has failed to finish a call in that time."""

_exiting_until = 0.0


def stops_the_program() -> bool:
    """Whether Ctrl-C has its usual meaning. A program with a handler of its own decides for itself."""
    handler = signal.getsignal(signal.SIGINT)
    # `asyncio.run` installs a `functools.partial` of one of its own methods.
    wrapped_function = getattr(handler, "func", None)
    is_from_asyncio = getattr(wrapped_function, "__module__", None) == "asyncio.runners"
    return is_from_asyncio or handler is signal.default_int_handler


def _start_exiting() -> None:
    global _exiting_until
    _exiting_until = time.monotonic() + _EXITING_SECONDS


def is_exiting() -> bool:
    """Whether a store has just failed to finish a call after Ctrl-C."""
    return time.monotonic() < _exiting_until


def wait_for_grace_period(pending: _native.Pending[object]) -> None:
    """Gives a call its grace period after Python has raised `KeyboardInterrupt` in the wait for it.

    If the call does not finish, the program is exiting, so a later `close` will not wait for the same work.
    """
    if not pending.wait(_GRACE_SECONDS):
        _start_exiting()


class Deadline:
    """The time at which one wait gives up. There is none until Ctrl-C is pressed."""

    def __init__(self, ctrl_c_count: int) -> None:
        """`ctrl_c_count` is the count from before the wait."""
        self._ctrl_c_count = ctrl_c_count
        self._wait_began = time.monotonic()
        self._grace_ends: float | None = None

    def has_passed(self) -> bool:
        now = time.monotonic()
        if is_exiting():
            return now - self._wait_began >= CHECK_SECONDS
        if _native.ctrl_c_count() == self._ctrl_c_count:
            return False
        if self._grace_ends is None:
            self._grace_ends = now + _GRACE_SECONDS
        if now < self._grace_ends:
            return False
        _start_exiting()
        return True


def error_for(pending: _native.Pending[object]) -> SessiondbError:
    """The error that ends the wait of a thread or a task that Python itself has not interrupted."""
    if pending.is_write:
        return OutcomeUnknownError("Ctrl-C ended the wait for the store, and the write may yet be stored")
    return UnavailableError("Ctrl-C ended the wait for the store")


def error_for_task(pending: _native.Pending[object]) -> BaseException:
    """The error that ends the current task's wait.

    A task that is cleaning up after a cancellation gets another cancellation, because any other error
    would keep `asyncio.run` from raising `KeyboardInterrupt`.
    """
    error = error_for(pending)
    task = asyncio.current_task()
    if task is None or not task.cancelling():
        return error
    cancellation = asyncio.CancelledError()
    cancellation.__context__ = error
    return cancellation
