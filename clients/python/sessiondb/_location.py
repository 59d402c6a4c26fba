"""Where a store is, and the settings that it is opened with."""

import os
import re
import sys
from dataclasses import dataclass
from urllib.parse import unquote

from . import _native
from .errors import InvalidInputError

type Location = str | os.PathLike[str]

IN_MEMORY = ":memory:"
"""The location of a store that has no files."""


@dataclass(frozen=True, slots=True)
class Settings:
    """How to open a store. With neither a directory nor a URL, the store is in memory."""

    directory: str | None
    url: str | None
    buffered: bool
    memory_bytes: int | None
    token: str | None
    ca_file: Location | None


def resolve(
    location: Location,
    *,
    buffered: bool,
    memory_bytes: int | None,
    token: str | None,
    ca_file: Location | None,
) -> Settings:
    """Works out what kind of location this is, and refuses a setting that cannot take effect there."""
    url = _url(location)
    if url is None and (token or ca_file):
        name = "token" if token else "ca_file"
        raise InvalidInputError(
            f"{name} is for a server's URL, and has no effect on {os.fspath(location)!r}; leave it out"
        )
    if url is not None and buffered:
        raise InvalidInputError("buffered is for a directory, and has no effect on a server; leave it out")
    if url is not None and ca_file and "https://" not in url:
        raise InvalidInputError("ca_file has no effect on an http:// URL; use https://, or leave it out")
    directory = _directory(location) if url is None and location != IN_MEMORY else None
    if memory_bytes is not None:
        if directory is None:
            raise InvalidInputError("memory_bytes is for a directory, and has no effect here; leave it out")
        if type(memory_bytes) is not int or not 0 <= memory_bytes <= sys.maxsize:
            raise InvalidInputError(f"memory_bytes is a whole number of bytes, not {memory_bytes!r}")
    return Settings(directory, url, buffered, memory_bytes, token, ca_file)


def _url(location: Location) -> str | None:
    """Returns the server's URL, or `None` if the location is not one."""
    if isinstance(location, str) and re.match(r"(sessiondb\+)?https?://", location):
        return location.removeprefix("sessiondb+")
    return None


def _directory(location: Location) -> str:
    """Returns the absolute path that a path or a `sessiondb://` URI names."""
    text = os.fspath(location)
    scheme = re.match(r"([a-zA-Z][\w+.-]*)://", text) if isinstance(location, str) else None
    if scheme and scheme[1] != "sessiondb":
        raise InvalidInputError(
            f"a location is a directory, sessiondb://DIRECTORY or an http(s) URL, not {scheme[0]}…"
        )
    if scheme and re.search("[?#]", text):
        raise InvalidInputError("a sessiondb:// URI takes no options; write ? as %3F and # as %23")
    path = unquote(text[scheme.end() :]) if scheme else text
    if not path:
        raise InvalidInputError("the location is empty; name a directory, such as ./sessions")
    _native.check_directory(path)
    return os.path.realpath(os.path.expanduser(path))
