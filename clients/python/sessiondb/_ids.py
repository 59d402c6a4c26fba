"""Fits the ids that frameworks allow into the store's, which are UTF-8 of at most 1 KiB."""

from __future__ import annotations

import hashlib

_LIMIT_BYTES = 1024
_READABLE_CHARACTERS = 64


def fitted(id: str) -> str:
    """The id itself if the store takes it, and else its start followed by a hash of all of it.

    Anything but a string is passed on, for the store to refuse.
    """
    try:
        if not isinstance(id, str) or len(id.encode()) <= _LIMIT_BYTES:
            return id
    except UnicodeEncodeError:
        pass  # It has half a surrogate pair.
    start = id[:_READABLE_CHARACTERS].encode(errors="replace").decode()
    return f"{start}#sha256:{hashlib.sha256(id.encode(errors='surrogatepass')).hexdigest()}"
