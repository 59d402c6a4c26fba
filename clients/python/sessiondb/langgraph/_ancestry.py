"""Works out which ancestors and values a checkpoint needs for its state.

A checkpoint has no value for a `DeltaChannel`. LangGraph rebuilds it from the ancestors' writes, back to
an ancestor that has a value. It does the same for any channel with a reducer that has a version and no value.
"""

from collections.abc import Iterable
from typing import NamedTuple

from langgraph.checkpoint.base import ChannelVersions, CheckpointMetadata

from .._native import RawEvent
from . import _layout, _metadata
from ._checkpoints import Checkpoints


class Summary(NamedTuple):
    """What is needed to decide whether a checkpoint may be removed."""

    id: str
    parent_id: str | None
    metadata: CheckpointMetadata
    versions: ChannelVersions
    empty_channels: set[str]
    """The channels that have a version and no value."""
    events: list[RawEvent]
    """Its own event, and those of its values and their pieces."""


class Ancestry:
    """The checkpoints of one namespace."""

    def __init__(self, store: Checkpoints) -> None:
        self.checkpoints: dict[str, Summary] = {}
        self._store = store
        self._payloads = _layout.Payloads()
        self._events: dict[str, RawEvent] = {}
        self._rebuilt_channels: set[str] = set()
        """The channels that LangGraph rebuilds from the writes of ancestors."""

    def add(self, events: list[RawEvent]) -> None:
        """Adds the events that follow those added so far. Raises if the serializer cannot read them."""
        self._payloads.add(events)
        self._events.update((event.id, event) for event in events)
        summaries = [self._summarize(event) for event in events if _layout.is_checkpoint(event)]
        added = {summary.id: summary for summary in summaries}
        self.checkpoints.update(added)
        for summary in added.values():
            self._rebuilt_channels |= _metadata.delta_channels(summary.metadata) | self._dropped_channels(
                summary
            )

    def _summarize(self, event: RawEvent) -> Summary:
        stored = _layout.decode_checkpoint(event)
        values = self._payloads.values_of(stored)
        versions = self._store.load(stored.checkpoint)["channel_versions"]
        used_ids = [*stored.value_ids, *(id for value in values for id in value.piece_ids)]
        return Summary(
            id=stored.id,
            parent_id=stored.parent_id,
            metadata=_metadata.load(self._store.serde, stored.metadata),
            versions=versions,
            empty_channels=versions.keys() - {value.channel for value in values},
            events=[event, *(self._events[id] for id in used_ids if id in self._events)],
        )

    def _dropped_channels(self, summary: Summary) -> set[str]:
        """Returns the channels that lost their value and kept their version.

        That happens when a graph without those channels runs. A channel that is cleared on purpose, such
        as a node's trigger, gets a new version.
        """
        if summary.parent_id not in self.checkpoints:
            return set()
        parent = self.checkpoints[summary.parent_id]
        emptied = summary.empty_channels - parent.empty_channels
        return {channel for channel in emptied if parent.versions.get(channel) == summary.versions[channel]}

    def with_ancestors(self, ids: Iterable[str]) -> set[str]:
        """Returns these ids, and those of all the ancestors that are needed to rebuild their state."""
        kept: set[str] = set()
        for id in ids:
            while id not in kept:
                kept.add(id)
                summary = self.checkpoints[id]
                if summary.empty_channels & self._rebuilt_channels and summary.parent_id in self.checkpoints:
                    id = summary.parent_id
        return kept

    def events_of(self, ids: Iterable[str]) -> list[RawEvent]:
        """Returns the events that hold these checkpoints, in the order in which they were appended."""
        by_position = {event.position: event for id in ids for event in self.checkpoints[id].events}
        return [by_position[position] for position in sorted(by_position)]
