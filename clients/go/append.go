package sessiondb

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"google.golang.org/adk/v2/platform"
	"google.golang.org/adk/v2/session"
)

// outgoingEvent is an event that is ready to be sent.
type outgoingEvent struct {
	// stored is the event as the store will have it, with no temp: keys in its state delta.
	stored *session.Event
	// delta is the whole state delta, with its temp: keys, which the handle's state does get.
	delta map[string]any
	// encoded is the request's list of events, which has just this one.
	encoded json.RawMessage
}

func newOutgoingEvent(event *session.Event) (outgoingEvent, error) {
	stored := *event
	stored.Actions.StateDelta = withoutTemp(event.Actions.StateDelta)
	encoded, err := json.Marshal([]wireEvent{toWire(&stored)})
	if err != nil {
		return outgoingEvent{}, newError(ErrInvalidInput, "cannot store event %q as JSON: %v", event.ID, err)
	}
	return outgoingEvent{stored: &stored, delta: maps.Clone(event.Actions.StateDelta), encoded: encoded}, nil
}

// AppendEvent implements [session.Service]. It fails with [ErrStale] if another handle has appended
// since this one was read. An event with no id is given one.
func (s *Service) AppendEvent(ctx context.Context, current session.Session, event *session.Event) error {
	handle, isOurs := current.(*handle)
	switch {
	case current == nil:
		return newError(ErrInvalidInput, "session is nil")
	case event == nil:
		return newError(ErrInvalidInput, "event is nil")
	case event.Partial:
		return nil
	case !isOurs:
		return newError(ErrInvalidInput, "unexpected session type %T: an append needs a session from this service", current)
	}
	if event.ID == "" {
		event.ID = platform.NewUUID(ctx)
	}
	outgoing, err := newOutgoingEvent(event)
	if err != nil {
		return err
	}

	select {
	case handle.appendLock <- struct{}{}:
		defer func() { <-handle.appendLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err = s.sendAppend(ctx, handle, outgoing)
	if errors.Is(err, ErrStale) && len(handle.unsettled) > 0 {
		// The append that made the handle stale may be one of its own, whose outcome was unknown.
		if err = s.catchUp(ctx, handle, err); err != nil {
			return withADKWording(err)
		}
		err = s.sendAppend(ctx, handle, outgoing)
	}
	if errors.Is(err, ErrOutcomeUnknown) {
		handle.unsettled = append(handle.unsettled, outgoing)
	}
	return withADKWording(err)
}

// sendAppend appends an event at the handle's version, and adds it to the handle if that succeeds.
func (s *Service) sendAppend(ctx context.Context, handle *handle, event outgoingEvent) error {
	var stored version
	request := fields{"events": event.encoded, "expected": handle.version}
	err := s.callOnSession(ctx, opAppend, handle.key, request, &stored)
	if err == nil {
		handle.addStored(stored, event)
	}
	return err
}

// catchUp finds the unsettled event that was stored after all, and adds it to the handle. If none
// was stored, another writer has made the handle stale, and the result is staleErr.
//
// It finds out by sending each event again. That stores nothing: the store acknowledges an event
// that it already has, and refuses any other because the handle's version is old.
func (s *Service) catchUp(ctx context.Context, handle *handle, staleErr error) error {
	for _, event := range handle.unsettled {
		err := s.sendAppend(ctx, handle, event)
		wasNotStored := errors.Is(err, ErrStale) || errors.Is(err, ErrEventIDReused)
		if !wasNotStored {
			return err
		}
	}
	handle.unsettled = nil
	return staleErr
}
