"""Ids, and the keys that are made of them.

The store takes an id that is UTF-8 of at most 1 KiB. The frameworks allow any string.
"""

import hashlib
from typing import NamedTuple

_LIMIT_BYTES = 1024
_READABLE_CHARACTERS = 64


class Key(NamedTuple):
    """Names a session. The fields are the first arguments of an operation, as in `get(*key)`."""

    app: str
    user: str
    id: str


def fit_id(id: str) -> str:
    """Returns the same object if the store takes the id, and otherwise the id's start and a hash of it.

    A value that is not a string is returned unchanged, so that the store refuses it with its own message.
    """
    try:
        if not isinstance(id, str) or len(id.encode()) <= _LIMIT_BYTES:
            return id
    except UnicodeEncodeError:
        pass  # The id has half of a surrogate pair, which UTF-8 cannot encode.
    start = id[:_READABLE_CHARACTERS].encode(errors="replace").decode()
    digest = hashlib.sha256(id.encode(errors="surrogatepass")).hexdigest()
    return f"{start}#sha256:{digest}"
