package sessiondb_test

import (
	"bufio"
	stdcmp "cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/sessiontestsuite"

	sessiondb "sessiondb/clients/go"
)

const token = "a-token-for-these-tests"

// program is the path of the sessiondb command.
var program = stdcmp.Or(os.Getenv("SESSIONDB_PROGRAM"), "../../target/debug/sessiondb")

// serve starts a real server, and returns its URL and a function that kills it.
func serve(t testing.TB, dir, listen string) (string, func()) {
	server := exec.Command(program, "serve", dir, "--json", "--listen", listen, "--token", token)
	output := must(server.StdoutPipe())
	check(t, server.Start())
	kill := sync.OnceFunc(func() { _, _ = server.Process.Kill(), server.Wait() })
	t.Cleanup(kill)
	var started struct{ URL string }
	check(t, json.Unmarshal(must(bufio.NewReader(output).ReadBytes('\n')), &started))
	return started.URL, kill
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fresh(t testing.TB) session.Service {
	url, _ := serve(t, t.TempDir(), "127.0.0.1:0")
	return must(sessiondb.New(url, sessiondb.Options{Token: token}))
}

func create(t testing.TB, service session.Service) session.Session {
	return must(service.Create(t.Context(), &session.CreateRequest{AppName: "app", UserID: "user"})).Session
}

func get(t testing.TB, service session.Service, of session.Session) session.Session {
	return must(service.Get(t.Context(), &session.GetRequest{AppName: "app", UserID: "user", SessionID: of.ID()})).Session
}

func TestADKsOwnSuite(t *testing.T) {
	options := sessiontestsuite.SuiteOptions{SupportsUserProvidedSessionID: true}
	sessiontestsuite.RunServiceTests(t, options, func(t *testing.T) session.Service { return fresh(t) })
}

func TestTimestampsAndMapsSurvive(t *testing.T) {
	service := fresh(t)
	handle := create(t, service)
	events := []*session.Event{
		{},
		{Timestamp: time.Unix(1798908412, 733037701), Actions: session.EventActions{StateDelta: map[string]any{}, ArtifactDelta: map[string]int64{}}},
		{Timestamp: time.Unix(-1, 1), Actions: session.EventActions{StateDelta: map[string]any{"myKey": map[string]any{"inline_data": nil}}}},
		{Timestamp: time.Unix(1798908412, 500000000)},
	}
	for _, event := range events {
		check(t, service.AppendEvent(t.Context(), handle, event))
	}
	check(t, service.AppendEvent(t.Context(), handle, events[1]))
	for _, read := range []session.Session{handle, get(t, service, handle)} {
		if diff := cmp.Diff(events, sessiontestsuite.Snapshot(read).Events); diff != "" || events[0].ID == "" {
			t.Error(diff)
		}
	}
}

func TestErrorsHaveTheirKinds(t *testing.T) {
	service := fresh(t)
	first := create(t, service)
	second := get(t, service, first)
	check(t, service.AppendEvent(t.Context(), first, &session.Event{ID: "e"}))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, missing := service.Get(t.Context(), &session.GetRequest{AppName: "app", UserID: "user", SessionID: "none"})
	_, ended := service.List(cancelled, &session.ListRequest{AppName: "app"})
	for kind, err := range map[error]error{
		sessiondb.ErrStale:         service.AppendEvent(t.Context(), second, &session.Event{}),
		sessiondb.ErrEventIDReused: service.AppendEvent(t.Context(), first, &session.Event{ID: "e", Author: "other"}),
		sessiondb.ErrInvalidInput:  service.AppendEvent(t.Context(), first, &session.Event{Output: make(chan int)}),
		sessiondb.ErrNotFound:      missing,
		context.Canceled:           ended,
	} {
		if !errors.Is(err, kind) {
			t.Errorf("got %v, want %v", err, kind)
		}
	}
}

func TestCancelledAndConcurrentAppendsKeepAHandleInStep(t *testing.T) {
	service := fresh(t)
	handle := create(t, service)
	var group sync.WaitGroup
	for index := range 50 {
		group.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(index)*300*time.Microsecond)
			defer cancel()
			if err := service.AppendEvent(ctx, handle, &session.Event{}); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	check(t, service.AppendEvent(t.Context(), handle, &session.Event{}))
	if diff := cmp.Diff(sessiontestsuite.Snapshot(get(t, service, handle)), sessiontestsuite.Snapshot(handle)); diff != "" {
		t.Error(diff)
	}
}

func TestAnAppendWaitsOutARestart(t *testing.T) {
	dir := t.TempDir()
	url, kill := serve(t, dir, "127.0.0.1:0")
	service := must(sessiondb.New(url, sessiondb.Options{Token: token}))
	handle, done := create(t, service), make(chan error)
	kill()
	go func() { done <- service.AppendEvent(t.Context(), handle, &session.Event{}) }()
	serve(t, dir, strings.TrimPrefix(url, "http://"))
	check(t, <-done)
}

func TestARunnerKeepsItsConversationAcrossARestart(t *testing.T) {
	dir, example := must(os.MkdirTemp("", "sdb")), filepath.Join(t.TempDir(), "example")
	defer os.RemoveAll(dir)
	check(t, exec.Command("go", "build", "-o", example, "./example").Run())
	var printed string
	for _, city := range []string{"Leeds", "北京"} {
		_, kill := serve(t, dir, "127.0.0.1:0")
		printed = string(must(exec.Command(example, "unix://"+dir, city).Output()))
		kill()
	}
	for _, line := range []string{"user says Leeds", "last_city = 北京", "\nqueries = 2", "user:queries = 2", "app:queries = 2"} {
		if !strings.Contains(printed, line) {
			t.Errorf("%q is missing from:\n%s", line, printed)
		}
	}
}
