// Package sessiondb is a session service for ADK Go, on a sessiondb server.
//
//	sessions, err := sessiondb.New("http://127.0.0.1:7465", sessiondb.Options{})
//	run, err := runner.New(runner.Config{AppName: "chat", Agent: agent, SessionService: sessions})
package sessiondb

import (
	"context"
	"maps"
	"strings"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"
	"google.golang.org/adk/v2/platform"
	"google.golang.org/adk/v2/session"
)

// Service is a [session.Service]. It is safe for concurrent use.
type Service struct{ client *client }

var _ session.Service = (*Service)(nil)

// New returns the service at a location: a server's URL, several with commas between, or
// unix://DIRECTORY for a store that a server or another process on this host has open.
func New(location string, options Options) (*Service, error) {
	client, err := newClient(location, options)
	if err != nil {
		return nil, err
	}
	return &Service{client}, nil
}

// Close drops the idle connections.
func (s *Service) Close() error {
	s.client.http.CloseIdleConnections()
	return nil
}

type fields map[string]any

// encode refuses names that are empty, or that JSON would change.
func encode(request fields, names ...string) ([]byte, error) {
	for _, name := range names {
		if name == "" || !utf8.ValidString(name) {
			return nil, failure(ErrInvalidInput, "app names, user ids and session ids must be UTF-8 and not empty, got %q", names)
		}
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, failure(ErrInvalidInput, "cannot store this as JSON: %v", err)
	}
	return body, nil
}

func (s *Service) about(ctx context.Context, operation string, isWrite bool, key key, request fields, reply any) error {
	request["key"] = key
	body, err := encode(request, key.App, key.User, key.ID)
	if err != nil {
		return err
	}
	return s.client.call(ctx, operation, isWrite, body, reply)
}

// withoutTemp copies state without its temp: keys, whose values need not be JSON.
func withoutTemp(state map[string]any) map[string]any {
	kept := maps.Clone(state)
	maps.DeleteFunc(kept, func(name string, _ any) bool { return strings.HasPrefix(name, session.KeyPrefixTemp) })
	return kept
}

// Create implements [session.Service].
func (s *Service) Create(ctx context.Context, request *session.CreateRequest) (*session.CreateResponse, error) {
	key, options := key{request.AppName, request.UserID, request.SessionID}, fields{}
	if key.ID == "" {
		key.ID = platform.NewUUID(ctx)
	}
	if request.State != nil {
		options["state"] = withoutTemp(request.State)
	}
	var created wireSession
	if err := s.about(ctx, "create", true, key, options, &created); err != nil {
		return nil, err
	}
	handle, err := newHandle(&created)
	return &session.CreateResponse{Session: handle}, err
}

// Get implements [session.Service]. A missing session is [ErrNotFound].
func (s *Service) Get(ctx context.Context, request *session.GetRequest) (*session.GetResponse, error) {
	key, options := key{request.AppName, request.UserID, request.SessionID}, fields{}
	if request.NumRecentEvents > 0 {
		options["limit"] = fields{"last": request.NumRecentEvents}
	}
	if !request.After.IsZero() {
		options["since"] = instant(request.After)
	}
	var found *wireSession
	if err := s.about(ctx, "get?case=camel", false, key, options, &found); err != nil {
		return nil, err
	}
	if found == nil {
		return nil, failure(ErrNotFound, "session %q not found", key.ID)
	}
	handle, err := newHandle(found)
	if err != nil {
		return nil, err
	}
	return &session.GetResponse{Session: handle}, nil
}

// List implements [session.Service]. Sessions come least recently updated first, with no events.
func (s *Service) List(ctx context.Context, request *session.ListRequest) (*session.ListResponse, error) {
	options, names := fields{"app": request.AppName}, []string{request.AppName}
	if request.UserID != "" {
		options["user"], names = request.UserID, append(names, request.UserID)
	}
	body, err := encode(options, names...)
	if err != nil {
		return nil, err
	}
	var page struct{ Sessions []*wireSession }
	if err := s.client.call(ctx, "list", false, body, &page); err != nil {
		return nil, err
	}
	sessions := make([]session.Session, len(page.Sessions))
	for index, listed := range page.Sessions {
		if sessions[index], err = newHandle(listed); err != nil {
			return nil, err
		}
	}
	return &session.ListResponse{Sessions: sessions}, nil
}

// Delete implements [session.Service].
func (s *Service) Delete(ctx context.Context, request *session.DeleteRequest) error {
	return s.about(ctx, "delete", true, key{request.AppName, request.UserID, request.SessionID}, fields{}, new(bool))
}

// AppendEvent implements [session.Service]. It fails with [ErrStale] if another handle has appended
// since this one was read. An event with no id is given one.
//
// If ctx ends after the event was sent, the append is still finished and the handle kept in step.
func (s *Service) AppendEvent(ctx context.Context, current session.Session, event *session.Event) error {
	handle, isOurs := current.(*handle)
	if !isOurs || event == nil {
		return failure(ErrInvalidInput, "an append needs an event, and a session from this service, not a %T", current)
	}
	if event.Partial || ctx.Err() != nil {
		return ctx.Err()
	}
	if event.ID == "" {
		event.ID = platform.NewUUID(ctx)
	}
	stored, delta := *event, maps.Clone(event.Actions.StateDelta)
	stored.Actions.StateDelta = withoutTemp(delta)
	text, err := json.Marshal([]wireEvent{toWire(&stored)})
	if err != nil {
		return failure(ErrInvalidInput, "cannot store event %q as JSON: %v", event.ID, err)
	}
	select {
	case handle.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		var version string
		request := fields{"events": json.RawMessage(text), "expected": handle.version}
		err := s.about(context.WithoutCancel(ctx), "append", true, handle.key, request, &version)
		if err == nil {
			handle.commit(version, &stored, delta)
		}
		<-handle.turn
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
