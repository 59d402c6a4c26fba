package sessiondb_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/sessiontestsuite"

	sessiondb "sessiondb/clients/go"
)

// interception stands between one request and the server. pass sends the request on.
type interception func(writer http.ResponseWriter, pass func(http.ResponseWriter))

// behindProxy returns a service on a real server, and a queue of interceptions for its next requests.
func behindProxy(t *testing.T, patience time.Duration) (session.Service, chan<- interception) {
	address, _ := serve(t, t.TempDir(), "127.0.0.1:0")
	upstream, next := httputil.NewSingleHostReverseProxy(must(url.Parse(address))), make(chan interception, 2)
	proxy := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		request = request.WithContext(t.Context())
		request.Body = io.NopCloser(bytes.NewReader(must(io.ReadAll(request.Body))))
		pass := func(writer http.ResponseWriter) { upstream.ServeHTTP(writer, request) }
		select {
		case intercept := <-next:
			intercept(writer, pass)
		default:
			pass(writer)
		}
	}))
	t.Cleanup(proxy.Close)
	return must(sessiondb.New(proxy.URL, sessiondb.Options{Token: token, Patience: patience})), next
}

func checkInStep(t *testing.T, service session.Service, handle session.Session, eventCount int) {
	t.Helper()
	diff := cmp.Diff(sessiontestsuite.Snapshot(get(t, service, handle)), sessiontestsuite.Snapshot(handle))
	if diff != "" || handle.Events().Len() != eventCount {
		t.Errorf("the handle has %d events, want %d\n%s", handle.Events().Len(), eventCount, diff)
	}
}

func TestAWriteCancelledOnItsWayReturnsItsOutcome(t *testing.T) {
	service, next := behindProxy(t, 0)
	for _, isAnswerLost := range []bool{false, true} {
		cancelledOnItsWay := func() context.Context {
			ctx, cancel := context.WithCancel(t.Context())
			next <- func(writer http.ResponseWriter, pass func(http.ResponseWriter)) {
				cancel()
				time.Sleep(20 * time.Millisecond)
				if isAnswerLost {
					pass(httptest.NewRecorder())
					panic(http.ErrAbortHandler)
				}
				pass(writer)
			}
			return ctx
		}
		created, err := service.Create(cancelledOnItsWay(), &session.CreateRequest{AppName: "app", UserID: "user", SessionID: "s"})
		check(t, err)
		check(t, service.AppendEvent(cancelledOnItsWay(), created.Session, &session.Event{}))
		checkInStep(t, service, created.Session, 1)
		check(t, service.Delete(cancelledOnItsWay(), &session.DeleteRequest{AppName: "app", UserID: "user", SessionID: "s"}))
	}
}

func TestACancelledWriteThatWasRefusedIsNotSentAgain(t *testing.T) {
	service, next := behindProxy(t, 0)
	handle := create(t, service)
	ctx, cancel := context.WithCancel(t.Context())
	next <- func(writer http.ResponseWriter, _ func(http.ResponseWriter)) {
		cancel()
		writer.WriteHeader(http.StatusTooManyRequests)
	}
	if err := service.AppendEvent(ctx, handle, &session.Event{}); err != context.Canceled {
		t.Errorf("got %v", err)
	}
	checkInStep(t, service, handle, 0)
}

func TestAHandleGetsBackInStepAfterAWriteThatCouldNotBeSettled(t *testing.T) {
	service, next := behindProxy(t, 100*time.Millisecond)
	for _, arrivesFirst := range []bool{true, false} {
		handle, release, arrived := create(t, service), make(chan struct{}), make(chan struct{})
		ctx, cancel := context.WithCancel(t.Context())
		next <- func(_ http.ResponseWriter, pass func(http.ResponseWriter)) {
			cancel()
			<-release
			pass(httptest.NewRecorder())
			close(arrived)
		}
		late := &session.Event{Actions: session.EventActions{StateDelta: map[string]any{"k": "late"}}}
		err := service.AppendEvent(ctx, handle, late)
		if !errors.Is(err, sessiondb.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if !arrivesFirst {
			check(t, service.AppendEvent(t.Context(), handle, &session.Event{}))
		}
		close(release)
		<-arrived
		check(t, service.AppendEvent(t.Context(), handle, &session.Event{}))
		checkInStep(t, service, handle, 2)
	}
}

func TestAnUnsettledAppendDoesNotHideAnotherWriter(t *testing.T) {
	service, next := behindProxy(t, 0)
	handle := create(t, service)
	for _, status := range []int{http.StatusGatewayTimeout, http.StatusNotFound} {
		next <- func(writer http.ResponseWriter, _ func(http.ResponseWriter)) { writer.WriteHeader(status) }
	}
	if err := service.AppendEvent(t.Context(), handle, &session.Event{}); !errors.Is(err, sessiondb.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	other := get(t, service, handle)
	check(t, service.AppendEvent(t.Context(), other, &session.Event{}))
	if err := service.AppendEvent(t.Context(), handle, &session.Event{}); !errors.Is(err, sessiondb.ErrStale) {
		t.Errorf("got %v", err)
	}
	checkInStep(t, service, other, 1)
}
