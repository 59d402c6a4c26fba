"""The stores that this process has open. All holds on one directory share an engine."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from contextlib import suppress
from weakref import WeakValueDictionary

from . import _ctrl_c, _native, _wire
from ._location import Settings
from ._waiting import block
from .errors import SessiondbError

_LOCK_FILE = "lock.sdb"


def _identity(directory: str) -> list[tuple[int, int]]:
    """The device and inode of a directory and of its lock file, as far as they exist.

    An engine keeps both open, so nothing else gets their numbers. The lock file shows a directory
    that was emptied and filled again.
    """
    found = []
    with suppress(OSError):
        for path in directory, os.path.join(directory, _LOCK_FILE):
            status = os.stat(path)
            found.append((status.st_dev, status.st_ino))
    return found


class Engine:
    """A store that is open, or is being opened."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._identity = _identity(settings.directory) if settings.directory else []
        self._holds = 0
        self._is_open = False
        self.native: _native.Store
        self.opening = _native.Store.open(
            settings.directory or settings.url, settings.buffered, settings.token, settings.ca_file
        )

    def finish_opening(self) -> None:
        """Call it once `opening` is done. It raises if the store did not open."""
        with _lock:
            if not self._is_open:
                self.native = self.opening.result()
                if self._settings.directory and (now := self._identity_if_unchanged()):
                    self._identity = now
                self._is_open = True

    def _identity_if_unchanged(self) -> list[tuple[int, int]] | None:
        """Opening may have created the directory or its lock file, which is no change."""
        assert self._settings.directory
        now = _identity(self._settings.directory)
        return now if now[: len(self._identity)] == self._identity else None

    def has_buffered_writes(self) -> bool:
        """A guest has none, since the holder syncs its guests' writes."""
        return self._settings.buffered and self._is_open and self.native.runs_engine()

    def keep_if_interrupted(self) -> None:
        """Never frees the native store if Ctrl-C has just ended a wait. Freeing it would wait again."""
        if self._is_open and _ctrl_c.is_unwinding():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.native))

    def release(self) -> _native.Pending | None:
        """Gives up one hold. Returns the call that the caller must wait for, if there is one."""
        with _lock:
            self._holds -= 1
            is_last = self._holds == 0
        if not is_last:
            return self.native.start(_wire.request("flush")) if self.has_buffered_writes() else None
        if self._is_open:
            return self.native.start(_wire.request("close"))
        self.opening.abandon()
        return None


_lock = threading.RLock()
"""Nobody waits for a store while holding it."""
_by_settings: WeakValueDictionary[Settings, Engine] = WeakValueDictionary()


def lock() -> threading.RLock:
    """The lock on holds. A forked child has a new one."""
    return _lock


def hold(settings: Settings) -> Engine:
    """A hold on the store that is at the location now. It may not have opened yet."""
    with _lock:
        engine = _by_settings.get(settings)
        if engine is None or engine._holds == 0 or engine._identity_if_unchanged() is None:
            engine = Engine(settings)
            if settings.directory:
                _by_settings[settings] = engine
        engine._holds += 1
        return engine


def _after_fork() -> None:
    """The child has neither the thread that held the lock nor those that were opening stores."""
    global _lock
    _lock = threading.RLock()
    for settings, engine in list(_by_settings.items()):
        if not engine._is_open:
            del _by_settings[settings]


os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def _sync_all() -> None:
    """Leaves nothing buffered. The engines stay open for the exit handlers that run after this."""
    for engine in list(_by_settings.values()):
        if engine.has_buffered_writes():
            with suppress(SessiondbError, KeyboardInterrupt):
                block(engine.native.start(_wire.request("flush")))
        engine.keep_if_interrupted()
