package sessiondb_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glebarez/sqlite"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/database"
	"google.golang.org/adk/v2/session/sessiontestsuite"
	"google.golang.org/genai"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// callersWords are how callers tell the errors of ADK's own services apart.
var callersWords = []string{
	"stale session error", "session not found, cannot apply event", "record not found",
	"app_name and user_id are required", "app_name, user_id, session_id are required", "app_name is required",
	"unexpected session type", "session is nil", "event is nil",
}

// observed is what a caller can see of one call.
type observed struct {
	Failed, IsRecordNotFound, IsCancelled bool
	Words                                 []string
	Sessions                              []sessiontestsuite.ExpectedSession
}

func observe(err error, sessions ...session.Session) observed {
	seen := observed{Failed: err != nil, IsRecordNotFound: errors.Is(err, gorm.ErrRecordNotFound)}
	seen.IsCancelled = errors.Is(err, context.DeadlineExceeded)
	for _, words := range callersWords {
		if err != nil && strings.Contains(err.Error(), words) {
			seen.Words = append(seen.Words, words)
		}
	}
	for _, one := range sessions {
		seen.Sessions = append(seen.Sessions, sessiontestsuite.Snapshot(one))
	}
	slices.SortFunc(seen.Sessions, func(a, b sessiontestsuite.ExpectedSession) int {
		return slices.Compare([]string{a.UserID, a.SessionID}, []string{b.UserID, b.SessionID})
	})
	return seen
}

// side is one of the two services, with the handles that it has given out.
type side struct {
	service session.Service
	handles [3]session.Session
}

// wrapped is a session as a service that wraps another might hand it on.
type wrapped struct{ session.Session }

type call func(context.Context, *side) observed

type generator struct {
	*rand.Rand
	step int
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) text() string {
	return pick(g, "", " ", "plain", "a\x00b", "会话🌙", "NaN", "<\"\\\n\u2028>")
}

func (g *generator) value() any {
	nested := map[string]any{"camelCase": []any{g.text()}, "inline_data": nil, "inlineData": map[string]any{"data": "-_"}}
	return pick[any](g, nil, 1<<53+1, 0.1, 1e300, g.text(), "half \xff a rune", []byte{0, 255}, nested)
}

func (g *generator) state() map[string]any {
	state := map[string]any{}
	for range g.IntN(3) {
		state[pick(g, "k", "camelKey", "", "a\x00/é", "app:k", "app:", "user:k", "temp:k")] = g.value()
	}
	return pick(g, state, state, nil)
}

// timeAt rises with the steps and is later than any session's creation, because ADK's service orders
// events and finds stale handles by their times.
func timeAt(step int) time.Time { return time.Unix(9e9+int64(step), 123456000).UTC() }

func (g *generator) event() session.Event {
	long := strings.Repeat("long", 300)
	event := session.Event{
		ID:           fmt.Sprint(pick(g, "e", " é/", "\xff", long), g.step),
		InvocationID: pick(g, "", "i", "\xfe", long),
		Timestamp:    timeAt(g.step), Author: g.text(), Branch: g.text(), Output: g.value(),
		Actions:            session.EventActions{StateDelta: g.state(), ArtifactDelta: map[string]int64{"myFile": 1}},
		LongRunningToolIDs: pick(g, nil, []string{g.text()}),
		NodeInfo:           pick(g, nil, &session.NodeInfo{Path: "a/b"}),
		RequestedInput:     pick(g, nil, &session.RequestInput{InterruptID: g.text(), Payload: g.value()}),
	}
	event.Partial, event.CustomMetadata = g.IntN(10) == 0, g.state()
	event.Content = genai.NewContentFromParts([]*genai.Part{pick(g,
		genai.NewPartFromText(g.text()+pick(g, "", "\xff")),
		genai.NewPartFromBytes([]byte{0, 251, 255}, "image/png"),
		genai.NewPartFromFunctionCall("tool", g.state()),
		genai.NewPartFromFunctionResponse("tool", g.state()),
	)}, genai.RoleModel)
	return event
}

func (g *generator) key() session.GetRequest {
	long := strings.Repeat("会", 400)
	key := pick(g,
		[3]string{"app", "mei", "s"}, [3]string{"app", "mei", " s "}, [3]string{"app", "a/..", "会话"},
		[3]string{"app", "\xff", "\xfe"}, [3]string{"app", "\xfe", "sessiondb-sha256:"}, [3]string{long, long + "u", long},
	)
	if g.IntN(20) == 0 {
		key[g.IntN(2)] = ""
	}
	return session.GetRequest{AppName: key[0], UserID: key[1], SessionID: key[2]}
}

func (g *generator) call() call {
	g.step++
	key, slot := g.key(), g.IntN(len(side{}.handles))
	switch choice := g.IntN(20); {
	case choice < 3:
		request := session.CreateRequest{AppName: key.AppName, UserID: key.UserID, SessionID: key.SessionID, State: g.state()}
		return func(ctx context.Context, s *side) observed {
			created, err := s.service.Create(ctx, &request)
			if err != nil {
				return observe(err)
			}
			s.handles[slot] = created.Session
			return observe(nil)
		}
	case choice < 7:
		key.NumRecentEvents, key.After = g.IntN(4)-1, pick(g, time.Time{}, timeAt(g.step-g.IntN(30)))
		return func(ctx context.Context, s *side) observed {
			found, err := s.service.Get(ctx, &key)
			if err != nil {
				return observe(err)
			}
			s.handles[slot] = found.Session
			return observe(nil, found.Session)
		}
	case choice < 9:
		request := session.ListRequest{AppName: key.AppName, UserID: pick(g, "", key.UserID)}
		return func(ctx context.Context, s *side) observed {
			listed, err := s.service.List(ctx, &request)
			if err != nil {
				return observe(err)
			}
			for _, one := range listed.Sessions {
				if one.ID() == key.SessionID {
					s.handles[slot] = one
				}
			}
			return observe(nil, listed.Sessions...)
		}
	case choice < 10:
		return func(ctx context.Context, s *side) observed {
			err := s.service.Delete(ctx, &session.DeleteRequest{AppName: key.AppName, UserID: key.UserID, SessionID: key.SessionID})
			if err != nil {
				return observe(err)
			}
			// ADK's service would let an old handle append to a new session with this id, and ours does not.
			for index, handle := range s.handles {
				if handle != nil && handle.ID() == key.SessionID {
					s.handles[index] = nil
					err = s.service.AppendEvent(context.WithoutCancel(ctx), handle, &session.Event{ID: "late"})
				}
			}
			return observed{Words: observe(err).Words}
		}
	}
	event, isWrapped := g.event(), g.IntN(20) == 0
	return func(ctx context.Context, s *side) observed {
		handle, event := s.handles[slot], event
		if isWrapped {
			handle = wrapped{handle}
		}
		return observe(s.service.AppendEvent(ctx, handle, &event))
	}
}

func TestItAnswersAsADKsDatabaseServiceDoes(t *testing.T) {
	for seed := range uint64(4) {
		path := filepath.Join(t.TempDir(), "adk.db") + "?_pragma=foreign_keys(1)&_pragma=synchronous(OFF)"
		reference := &side{service: must(database.NewSessionService(sqlite.Open(path), &gorm.Config{Logger: logger.Discard}))}
		check(t, database.AutoMigrate(reference.service))
		ours, g := &side{service: fresh(t)}, &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		for range 400 {
			call, limit := g.call(), pick(g, time.Hour, time.Hour, time.Hour, time.Duration(g.IntN(500))*time.Microsecond)
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			got := call(ctx, ours)
			cancel()
			if got.IsCancelled {
				continue // It must have stored nothing, or a later step differs.
			}
			if diff := cmp.Diff(call(t.Context(), reference), got, cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("seed %d, step %d (-ADK +ours):\n%s", seed, g.step, diff)
			}
		}
	}
}
