package sessiondb

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"encoding/json"
	"golang.org/x/sync/errgroup"
	"google.golang.org/adk/v2/session"
)

// wireSession is a session in a reply.
type wireSession struct {
	Key     key               `json:"key"`
	Version string            `json:"version"`
	Updated instant           `json:"updated"`
	State   map[string]any    `json:"state"`
	Events  []json.RawMessage `json:"events"`
}

// handle is a caller's copy of a session, which appends keep in step with the store.
type handle struct {
	key key
	// turn is held by the one append that is under way, which alone uses version and unsettled.
	turn    chan struct{}
	version string
	// unsettled has the appends at this version whose outcome is unknown. At most one was stored.
	unsettled []outgoingEvent

	mu      sync.RWMutex
	updated time.Time
	state   map[string]any
	events  events
}

// Decoding is most of a read's time, so a goroutine is started for each so many events.
const eventsEach = 64

func newHandle(wire *wireSession) (*handle, error) {
	h := &handle{key: wire.Key.restored(wire.State), turn: make(chan struct{}, 1), version: wire.Version, state: wire.State}
	h.updated, h.events = time.Time(wire.Updated), make(events, len(wire.Events))
	decode := func(start int) (err error) {
		for index := start; index < min(start+eventsEach, len(h.events)); index++ {
			if h.events[index], err = decodeEvent(wire.Events[index]); err != nil {
				return failure(ErrInvalidInput, "cannot read event %d of session %q: %v", index+1, h.key.ID, err)
			}
		}
		return nil
	}
	var later errgroup.Group
	for start := eventsEach; start < len(h.events); start += eventsEach {
		later.Go(func() error { return decode(start) })
	}
	return h, cmp.Or(decode(0), later.Wait())
}

func revision(version string) uint64 {
	_, text, _ := strings.Cut(version, ".")
	number, _ := strconv.ParseUint(text, 10, 64)
	return number
}

// commit adds an event that has been stored.
func (h *handle) commit(version string, event outgoingEvent) {
	if revision(version) <= revision(h.version) {
		return // It was a retry of an event that the handle has.
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.version, h.updated, h.events = version, event.stored.Timestamp, append(h.events, event.stored)
	h.unsettled = nil
	maps.Copy(h.state, event.delta)
}

func (h *handle) ID() string           { return h.key.ID }
func (h *handle) AppName() string      { return h.key.App }
func (h *handle) UserID() string       { return h.key.User }
func (h *handle) State() session.State { return (*state)(h) }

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

type events []*session.Event

func (e events) All() iter.Seq[*session.Event] { return slices.Values(e) }
func (e events) Len() int                      { return len(e) }

func (e events) At(index int) *session.Event {
	if index < 0 || index >= len(e) {
		return nil
	}
	return e[index]
}

type state handle

func (s *state) Get(name string) (any, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if value, exists := s.state[name]; exists {
		return value, nil
	}
	return nil, session.ErrStateKeyNotExist
}

func (s *state) Set(name string, value any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state[name] = value
	return nil
}

func (s *state) All() iter.Seq2[string, any] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.All(maps.Clone(s.state))
}
