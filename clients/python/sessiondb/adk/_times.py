"""Encodes the events of a whole session that is being restored or copied, with the right times.

An append refuses a time that looks like milliseconds, so that its caller can correct it. A session that
exists already cannot be corrected. If sessiondb returned it, its times are kept exactly. Otherwise they
are converted to seconds, by the same code that `sessiondb import` uses.
"""

import math
from collections.abc import Callable

from google.adk.events import Event
from google.adk.sessions import Session

from .. import _native
from .._encoding import EncodedEvent
from ._codec import encode_event
from ._markers import marker_of

_NANOS_PER_SECOND = 10**9
_MAX_SECONDS = 10**18
"""The store can read this many seconds when they are written as nanoseconds."""


def _in_seconds(time: float) -> float:
    """A number that is not a date in any unit is returned unchanged, so that the store refuses it."""
    seconds = _native.saved_time(time)
    return time if seconds is None else seconds


def _looks_like_seconds(time: float) -> bool:
    return _native.saved_time(time) == time


def encode_in_seconds(event: Event) -> EncodedEvent:
    """Encodes an event whose times may count milli-, micro- or nanoseconds."""
    compaction = event.actions.compaction if event.actions else None
    if compaction is None and _looks_like_seconds(event.timestamp):
        return encode_event(event)
    event = event.model_copy(update={"timestamp": _in_seconds(event.timestamp)})
    if compaction is not None:
        # ADK compares this range with the events' timestamps, so it must have the same unit.
        start, end = _in_seconds(compaction.start_timestamp), _in_seconds(compaction.end_timestamp)
        compaction = compaction.model_copy(update={"start_timestamp": start, "end_timestamp": end})
        event.actions = event.actions.model_copy(update={"compaction": compaction})
    return encode_event(event)


def _encode_exactly(event: Event) -> EncodedEvent:
    """Encodes an event so that the store keeps its timestamp, however large that is."""
    encoded = encode_event(event)
    if _looks_like_seconds(event.timestamp) or not math.isfinite(event.timestamp):
        return encoded
    # The field `sessiondb_nanos` tells the store that the timestamp really is in seconds.
    seconds = max(-_MAX_SECONDS, min(math.floor(event.timestamp), _MAX_SECONDS))
    json = b'%b,"sessiondb_nanos":"%d"}' % (encoded.json.removesuffix(b"}"), seconds * _NANOS_PER_SECOND)
    return encoded._replace(json=json)


def encoder_for(session: Session) -> Callable[[Event], EncodedEvent]:
    """Returns the function with which to encode this session's events."""
    return _encode_exactly if marker_of(session) else encode_in_seconds
