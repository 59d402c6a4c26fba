"""Pauses Python's garbage collector while many objects are being made."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[None] = []
"""Has an item for each thread that has turned the collector off. Unlike a number, a list can be changed
atomically without a lock."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns the collector off for a block that makes many objects and no garbage.

    The collector would scan the new objects again and again, which takes longer than making them.
    A thread that finds the collector off leaves it alone, so whoever turns it off also turns it on.
    """
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.pop()


def _resume_after_fork() -> None:
    """A forked child does not have the threads that would turn the collector on again."""
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_after_fork)
