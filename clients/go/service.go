// Package sessiondb is a session service for ADK Go, on a sessiondb server.
//
//	sessions, err := sessiondb.New("http://127.0.0.1:7465", sessiondb.Options{})
//	run, err := runner.New(runner.Config{AppName: "chat", Agent: agent, SessionService: sessions})
package sessiondb

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	"google.golang.org/adk/v2/platform"
	"google.golang.org/adk/v2/session"
)

// Service is a [session.Service]. It is safe for concurrent use.
//
// If a write's context ends after the write was sent, the call waits up to five seconds for the
// outcome and returns that. If none comes, the error is both [ErrOutcomeUnknown] and the context's.
type Service struct{ client *client }

var _ session.Service = (*Service)(nil)

// New returns the service at a location: a server's URL, several with commas between, or
// unix://DIRECTORY for a store that a server or another process on this host has open.
func New(location string, options Options) (*Service, error) {
	client, err := newClient(location, options)
	if err != nil {
		return nil, err
	}
	return &Service{client: client}, nil
}

// Close drops the idle connections.
func (s *Service) Close() error {
	s.client.transport.CloseIdleConnections()
	return nil
}

// fields is a JSON object in a request.
type fields map[string]any

func (s *Service) call(ctx context.Context, op operation, request fields, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return newError(ErrInvalidInput, "cannot store this as JSON: %v", err)
	}
	return s.client.call(ctx, op, body, reply)
}

// callOnSession checks a session's key, adds it to the request, and makes the call.
func (s *Service) callOnSession(ctx context.Context, op operation, key sessionKey, request fields, reply any) error {
	if err := key.check(); err != nil {
		return err
	}
	request["key"] = key.stored()
	return s.call(ctx, op, request, reply)
}

// withoutTemp copies state without its temp: keys, whose values need not be JSON.
func withoutTemp(state map[string]any) map[string]any {
	kept := maps.Clone(state)
	maps.DeleteFunc(kept, func(name string, _ any) bool { return strings.HasPrefix(name, session.KeyPrefixTemp) })
	return kept
}

// Create implements [session.Service].
func (s *Service) Create(ctx context.Context, request *session.CreateRequest) (*session.CreateResponse, error) {
	if request.AppName == "" || request.UserID == "" {
		return nil, newError(ErrInvalidInput, "app_name and user_id are required, got app_name: %q, user_id: %q", request.AppName, request.UserID)
	}
	key := sessionKey{App: request.AppName, User: request.UserID, ID: request.SessionID}
	if key.ID == "" {
		key.ID = platform.NewUUID(ctx)
	}
	state := fields{}
	maps.Copy(state, withoutTemp(request.State))
	if originals := key.originals(); originals != nil {
		state[originalsKey] = originals
	}
	var created wireSession
	if err := s.callOnSession(ctx, opCreate, key, fields{"state": state}, &created); err != nil {
		return nil, err
	}
	handle, err := newHandle(&created)
	return &session.CreateResponse{Session: handle}, err
}

// Get implements [session.Service]. A missing session is [ErrNotFound].
func (s *Service) Get(ctx context.Context, request *session.GetRequest) (*session.GetResponse, error) {
	key := sessionKey{App: request.AppName, User: request.UserID, ID: request.SessionID}
	options := fields{}
	if request.NumRecentEvents > 0 {
		options["limit"] = fields{"last": request.NumRecentEvents}
	}
	if !request.After.IsZero() {
		options["since"] = wireTime(request.After)
	}
	var found *wireSession
	if err := s.callOnSession(ctx, opGet, key, options, &found); err != nil {
		return nil, err
	}
	if found == nil {
		return nil, newError(ErrNotFound, "session %q not found (%s)", key.ID, recordNotFound)
	}
	handle, err := newHandle(found)
	if err != nil {
		return nil, err
	}
	return &session.GetResponse{Session: handle}, nil
}

// List implements [session.Service]. Sessions come least recently updated first, with no events.
func (s *Service) List(ctx context.Context, request *session.ListRequest) (*session.ListResponse, error) {
	if request.AppName == "" {
		return nil, newError(ErrInvalidInput, "app_name is required")
	}
	options := fields{"app": storedID(request.AppName)}
	if request.UserID != "" {
		options["user"] = storedID(request.UserID)
	}
	var page struct{ Sessions []*wireSession }
	err := s.call(ctx, opList, options, &page)
	if err != nil {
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
	key := sessionKey{App: request.AppName, User: request.UserID, ID: request.SessionID}
	var existed bool
	return s.callOnSession(ctx, opDelete, key, fields{}, &existed)
}
