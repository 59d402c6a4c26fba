package sessiondb_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/adk/v2/session"

	sessiondb "sessiondb/clients/go"
)

// retryTable is shared with the Rust client. tests/fixtures/README.md describes its fields.
type retryTable struct {
	KeyPrefix string `json:"key_prefix"`
	Replies   map[string]scriptedReply
	Cases     []retryCase
}

type scriptedReply struct {
	Status      int
	Body, Fault string
	Error       json.RawMessage
}

type retryCase struct {
	Meets          []string
	LastRepeats    bool `json:"last_repeats"`
	Read, Write    string
	AgeFromAttempt int `json:"age_from_attempt"`
}

type seenAttempt struct {
	key, body string
	hasAge    bool
}

// scriptedServer answers each attempt as its script says, and repeats the last reply. The first
// request, which opens the connection, is outside the script.
type scriptedServer struct {
	*httptest.Server
	script []scriptedReply

	mu     sync.Mutex
	isWarm bool
	seen   []seenAttempt
}

func (s *scriptedServer) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, reply := must(io.ReadAll(request.Body)), scriptedReply{Status: http.StatusOK}
	if s.isWarm {
		reply = s.script[min(len(s.seen), len(s.script)-1)]
		hasAge := request.Header.Get("Sessiondb-Retry-Age-Ms") != ""
		s.seen = append(s.seen, seenAttempt{request.Header.Get("Idempotency-Key"), string(body), hasAge})
		if next := len(s.seen); next < len(s.script) && s.script[next].Fault == "stop_listening" {
			s.Listener.Close()
			writer.Header().Set("Connection", "close")
		}
	}
	s.isWarm = true
	if reply.Fault == "close_in_body" {
		io.WriteString(writer, "[")
		writer.(http.Flusher).Flush()
	}
	if reply.Fault != "" {
		panic(http.ErrAbortHandler)
	}
	writer.Header().Set("Location", "/v1/moved")
	writer.WriteHeader(reply.Status)
	switch {
	case reply.Body != "":
		io.WriteString(writer, reply.Body)
	case reply.Error != nil:
		io.WriteString(writer, `{"error":`+string(reply.Error)+`}`)
	case request.URL.Path == "/v1/delete":
		io.WriteString(writer, "true")
	default:
		io.WriteString(writer, `{"sessions":[]}`)
	}
}

func kindOf(err error) string {
	var failure *sessiondb.Error
	switch {
	case err == nil:
		return "ok"
	case errors.As(err, &failure):
		return failure.Kind
	}
	return err.Error()
}

func checkRetryCase(t *testing.T, table retryTable, c retryCase, isWrite bool) {
	server, arriving := &scriptedServer{}, 0
	for _, name := range c.Meets {
		server.script = append(server.script, table.Replies[name])
		if table.Replies[name].Fault != "stop_listening" {
			arriving++
		}
	}
	server.Server = httptest.NewUnstartedServer(server)
	server.Start()
	defer server.Close()
	var options sessiondb.Options
	if c.LastRepeats {
		options.Patience = time.Second
	}
	service := must(sessiondb.New(server.URL, options))
	list := &session.ListRequest{AppName: "app"}
	must(service.List(t.Context(), list))

	var err error
	want := c.Read
	if isWrite {
		want, err = c.Write, service.Delete(t.Context(), &session.DeleteRequest{AppName: "app", UserID: "user", SessionID: "s"})
	} else {
		_, err = service.List(t.Context(), list)
	}
	if kindOf(err) != want {
		t.Errorf("got %s (%v), want %s", kindOf(err), err, want)
	}
	server.mu.Lock()
	defer server.mu.Unlock()
	if count := len(server.seen); count < arriving || count > arriving && !c.LastRepeats {
		t.Errorf("%d attempts arrived, want %d", count, arriving)
	}
	for index, got := range server.seen {
		want := seenAttempt{body: server.seen[0].body}
		if isWrite {
			want.key, want.hasAge = server.seen[0].key, c.AgeFromAttempt > 0 && index+1 >= c.AgeFromAttempt
		}
		if got != want || isWrite && (len(got.key) != 32 || !strings.HasPrefix(got.key, table.KeyPrefix)) {
			t.Errorf("attempt %d is %+v, want %+v", index+1, got, want)
		}
	}
}

func TestRetriesFollowTheSharedTable(t *testing.T) {
	var table retryTable
	check(t, json.Unmarshal(must(os.ReadFile("../../tests/fixtures/retry-cases.json")), &table))
	// The cases mostly wait, so they all run at once, whatever the number of processors.
	var group sync.WaitGroup
	for _, c := range table.Cases {
		for name, isWrite := range map[string]bool{"read": false, "write": true} {
			group.Go(func() {
				t.Run(name+"/"+strings.Join(c.Meets, ","), func(t *testing.T) { checkRetryCase(t, table, c, isWrite) })
			})
		}
	}
	group.Wait()
}
