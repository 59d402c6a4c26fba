"""The stores that this process has open.

All connections to one directory with the same settings share one `OpenStore`, which closes when the last
of them releases it.
"""

import atexit
import ctypes
import os
import threading
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from . import _ctrl_c, _native, _operations
from ._location import Settings
from ._waiting import block_for_result
from .errors import SessiondbError

_LOCK_FILE = "lock.sdb"


class _FileId(NamedTuple):
    device: int
    inode: int


def _file_ids(directory: str) -> list[_FileId]:
    """Identifies a directory and then its lock file, as far as they exist.

    An open store keeps both open, so no other file gets their ids. If the directory is emptied and filled
    again, it keeps its id, but the lock file gets a new one.
    """
    file_ids = []
    with suppress(OSError):
        for path in directory, os.path.join(directory, _LOCK_FILE):
            status = os.stat(path)
            file_ids.append(_FileId(status.st_dev, status.st_ino))
    return file_ids


class OpenStore:
    """A native store that is open, or is being opened."""

    native: _native.Store
    """Set by `finish_opening`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._file_ids = _file_ids(settings.directory) if settings.directory else []
        self._connection_count = 0
        self._is_open = False
        self.opening = _native.Store.open(
            settings.directory or settings.url,
            buffered=settings.buffered,
            memory_bytes=settings.memory_bytes,
            token=settings.token,
            ca_file=settings.ca_file,
        )

    def finish_opening(self) -> None:
        """Call this once `opening` is done. It raises if the store did not open."""
        with _lock:
            if not self._is_open:
                self.native = self.opening.result()
                if self._settings.directory and (file_ids := self._file_ids_unless_replaced()):
                    self._file_ids = file_ids
                self._is_open = True

    def _file_ids_unless_replaced(self) -> list[_FileId] | None:
        """Returns the present ids, or `None` if the directory or its lock file has been replaced.

        There may be more ids than before, because opening creates what is missing.
        """
        assert self._settings.directory
        present = _file_ids(self._settings.directory)
        return present if present[: len(self._file_ids)] == self._file_ids else None

    def has_buffered_writes(self) -> bool:
        """Whether there may be writes to flush. A guest has none, since the holder syncs its writes."""
        return self._settings.buffered and self._is_open and self.native.runs_engine()

    def leak_if_exiting(self) -> None:
        """If Ctrl-C has just ended a wait, keeps the native store forever. Freeing it would wait again."""
        if self._is_open and _ctrl_c.is_exiting():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.native))

    def release(self) -> _native.Pending[None] | None:
        """Undoes one `acquire`. Returns the flush or close that the caller must wait for, if any."""
        with _lock:
            self._connection_count -= 1
            is_last = self._connection_count == 0
        if not is_last:
            return self.native.start(_operations.flush()) if self.has_buffered_writes() else None
        if self._is_open:
            return self.native.start(_operations.close())
        self.opening.abandon()
        return None


_lock = threading.RLock()
"""Guards which connections use which stores. Nobody waits for a store while holding it."""
_by_settings: WeakValueDictionary[Settings, OpenStore] = WeakValueDictionary()


def lock() -> threading.RLock:
    """Returns `_lock`. Other modules must not keep it, because a forked child replaces it."""
    return _lock


def acquire(settings: Settings) -> OpenStore:
    """Returns the store that is at the location now, which may still be opening. Release it afterwards."""
    with _lock:
        store = _by_settings.get(settings)
        if store is None or store._connection_count == 0 or store._file_ids_unless_replaced() is None:
            store = OpenStore(settings)
            if settings.directory:
                _by_settings[settings] = store
        store._connection_count += 1
        return store


def _reset_after_fork() -> None:
    """A forked child has neither the thread that held the lock nor those that were opening stores."""
    global _lock
    _lock = threading.RLock()
    for settings, store in list(_by_settings.items()):
        if not store._is_open:
            del _by_settings[settings]


os.register_at_fork(after_in_child=_reset_after_fork)


@atexit.register
def _flush_all() -> None:
    """Makes all buffered writes durable. The stores stay open for the exit handlers that run later."""
    for store in list(_by_settings.values()):
        if store.has_buffered_writes():
            with suppress(SessiondbError, KeyboardInterrupt):
                block_for_result(store.native.start(_operations.flush()))
        store.leak_if_exiting()
