package sessiondb

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/adk/v2/session"
)

// wireSession is a session in a reply.
type wireSession struct {
	Key     sessionKey        `json:"key"`
	Version version           `json:"version"`
	Updated wireTime          `json:"updated"`
	State   map[string]any    `json:"state"`
	Events  []json.RawMessage `json:"events"`
}

// handle is a caller's copy of a session. Each append through it updates both it and the store.
type handle struct {
	key sessionKey

	// appendLock guards version and unsettled, and lets one append run at a time. It is a channel
	// with room for one value, because waiting for it must end when the append's context does.
	appendLock chan struct{}
	version    version
	// unsettled has the appends at this version whose outcome is unknown. At most one was stored.
	unsettled []outgoingEvent

	// mu guards the fields below it, which a caller can read during an append.
	mu      sync.RWMutex
	updated time.Time
	state   map[string]any
	events  eventList
}

func newHandle(wire *wireSession) (*handle, error) {
	key := wire.Key.restored(wire.State)
	events, err := decodeEvents(wire.Events, key)
	return &handle{
		key:        key,
		appendLock: make(chan struct{}, 1),
		version:    wire.Version,
		updated:    time.Time(wire.Updated),
		state:      wire.State,
		events:     events,
	}, err
}

// Decoding takes most of a read's time, so the events of a long session are decoded in parallel.
const eventsPerGoroutine = 64

func decodeEvents(encoded []json.RawMessage, key sessionKey) (eventList, error) {
	events := make(eventList, len(encoded))
	decodeFrom := func(start int) (err error) {
		for index := start; index < min(start+eventsPerGoroutine, len(events)); index++ {
			if events[index], err = decodeEvent(encoded[index]); err != nil {
				return newError(ErrInvalidInput, "cannot read event %d of session %q: %v", index+1, key.ID, err)
			}
		}
		return nil
	}
	// This goroutine decodes the first events itself, so a short session starts no other.
	var others errgroup.Group
	for start := eventsPerGoroutine; start < len(events); start += eventsPerGoroutine {
		others.Go(func() error { return decodeFrom(start) })
	}
	firstErr := decodeFrom(0)
	return events, cmp.Or(firstErr, others.Wait())
}

// version is a session's version as the server spells it: the incarnation, a dot, and the revision.
type version string

func (v version) revision() uint64 {
	_, text, _ := strings.Cut(string(v), ".")
	number, _ := strconv.ParseUint(text, 10, 64)
	return number
}

// addStored adds an event that the store has acknowledged with this version.
func (h *handle) addStored(stored version, event outgoingEvent) {
	if stored.revision() <= h.version.revision() {
		return // It was a retry of an event that the handle has.
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.version = stored
	h.unsettled = nil
	h.updated = event.stored.Timestamp
	h.events = append(h.events, event.stored)
	maps.Copy(h.state, event.delta)
}

func (h *handle) ID() string           { return h.key.ID }
func (h *handle) AppName() string      { return h.key.App }
func (h *handle) UserID() string       { return h.key.User }
func (h *handle) State() session.State { return (*handleState)(h) }

func (h *handle) Events() session.Events {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.events
}

func (h *handle) LastUpdateTime() time.Time {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.updated
}

// eventList implements [session.Events].
type eventList []*session.Event

func (e eventList) All() iter.Seq[*session.Event] { return slices.Values(e) }
func (e eventList) Len() int                      { return len(e) }

func (e eventList) At(index int) *session.Event {
	if index < 0 || index >= len(e) {
		return nil
	}
	return e[index]
}

// handleState is a handle seen as a [session.State].
type handleState handle

func (s *handleState) Get(name string) (any, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if value, exists := s.state[name]; exists {
		return value, nil
	}
	return nil, session.ErrStateKeyNotExist
}

func (s *handleState) Set(name string, value any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state[name] = value
	return nil
}

func (s *handleState) All() iter.Seq2[string, any] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.All(maps.Clone(s.state))
}
