package sessiondb

import (
	"context"
	"errors"
	"maps"

	"encoding/json"
	"google.golang.org/adk/v2/platform"
	"google.golang.org/adk/v2/session"
)

// outgoingEvent is an event that is ready to be sent.
type outgoingEvent struct {
	// stored has no temp: keys.
	stored *session.Event
	// delta has them, for the handle's state.
	delta map[string]any
	text  json.RawMessage
}

// AppendEvent implements [session.Service]. It fails with [ErrStale] if another handle has appended
// since this one was read. An event with no id is given one.
func (s *Service) AppendEvent(ctx context.Context, current session.Session, event *session.Event) error {
	handle, isOurs := current.(*handle)
	switch {
	case current == nil:
		return failure(ErrInvalidInput, "session is nil")
	case event == nil:
		return failure(ErrInvalidInput, "event is nil")
	case event.Partial:
		return nil
	case !isOurs:
		return failure(ErrInvalidInput, "unexpected session type %T: an append needs a session from this service", current)
	}
	if event.ID == "" {
		event.ID = platform.NewUUID(ctx)
	}
	stored := *event
	stored.Actions.StateDelta = withoutTemp(event.Actions.StateDelta)
	text, err := json.Marshal([]wireEvent{toWire(&stored)})
	if err != nil {
		return failure(ErrInvalidInput, "cannot store event %q as JSON: %v", event.ID, err)
	}
	outgoing := outgoingEvent{&stored, maps.Clone(event.Actions.StateDelta), text}

	select {
	case handle.turn <- struct{}{}:
		defer func() { <-handle.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err = s.send(ctx, handle, outgoing)
	if errors.Is(err, ErrStale) && len(handle.unsettled) > 0 {
		if err = s.catchUp(ctx, handle, err); err != nil {
			return inADKsWords(err)
		}
		err = s.send(ctx, handle, outgoing)
	}
	if errors.Is(err, ErrOutcomeUnknown) {
		handle.unsettled = append(handle.unsettled, outgoing)
	}
	return inADKsWords(err)
}

func (s *Service) send(ctx context.Context, handle *handle, event outgoingEvent) error {
	var version string
	request := fields{"events": event.text, "expected": handle.version}
	err := s.about(ctx, "append", true, handle.key, request, &version)
	if err == nil {
		handle.commit(version, event)
	}
	return err
}

// catchUp adds to a stale handle the unsettled event that was stored after all, or returns stale if
// none was. Sending an event again stores nothing here: the store acknowledges one that it has, and
// refuses any other because the handle's version is old.
func (s *Service) catchUp(ctx context.Context, handle *handle, stale error) error {
	for _, event := range handle.unsettled {
		if err := s.send(ctx, handle, event); !errors.Is(err, ErrStale) && !errors.Is(err, ErrEventIDReused) {
			return err
		}
	}
	handle.unsettled = nil
	return stale
}
