package sessiondb_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glebarez/sqlite"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/database"
	"google.golang.org/genai"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	sessiondb "sessiondb/clients/go"
)

// onSQLite is ADK's own service, with every commit synced.
func onSQLite(b testing.TB) session.Service {
	return sqliteAt(b, filepath.Join(b.TempDir(), "adk.db"))
}

func sqliteAt(b testing.TB, file string) session.Service {
	path := file + "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	service := must(database.NewSessionService(sqlite.Open(path), &gorm.Config{PrepareStmt: true, Logger: logger.Discard}))
	check(b, database.AutoMigrate(service))
	return service
}

func appendOne(b *testing.B, service session.Service, handle session.Session) {
	event := session.NewEvent(b.Context(), "invocation")
	event.Author, event.Content = "agent", genai.NewContentFromText(strings.Repeat("It is cloudy. ", 50), genai.RoleModel)
	event.Actions.StateDelta["count"] = handle.Events().Len()
	check(b, service.AppendEvent(b.Context(), handle, event))
}

func BenchmarkService(b *testing.B) {
	for _, length := range []int{10, 1000} {
		for name, open := range map[string]func(testing.TB) session.Service{"sessiondb": fresh, "SQLite": onSQLite} {
			service := open(b)
			handle := create(b, service)
			for range length {
				appendOne(b, service, handle)
			}
			b.Run(fmt.Sprintf("read_%d/%s", length, name), func(b *testing.B) {
				for b.Loop() {
					get(b, service, handle)
				}
			})
			b.Run(fmt.Sprintf("write_%d/%s", length, name), func(b *testing.B) {
				for b.Loop() {
					appendOne(b, service, handle)
				}
			})
		}
	}
}

// BenchmarkFloor times the least that a write through a server needs: a request that does nothing, and a
// bare write and sync.
func BenchmarkFloor(b *testing.B) {
	url, _ := serve(b, b.TempDir(), "127.0.0.1:0")
	file := must(os.Create(filepath.Join(b.TempDir(), "bare")))
	defer file.Close()
	block := make([]byte, 1000)
	for b.Loop() {
		response := must(http.Get(url + "/healthz"))
		must(io.Copy(io.Discard, response.Body))
		check(b, response.Body.Close())
		must(file.WriteAt(block, 0))
		check(b, file.Sync())
	}
}

// BenchmarkSweep times the session "s" of each app on the server that benches/sweep.py has filled.
func BenchmarkSweep(b *testing.B) {
	for index, app := range strings.FieldsFunc(os.Getenv("SESSIONDB_APPS"), func(r rune) bool { return r == '\n' }) {
		service := must(sessiondb.New(os.Getenv("SESSIONDB_SWEEP"), sessiondb.Options{}))
		read := func(last int) session.Session {
			return must(service.Get(b.Context(), &session.GetRequest{AppName: app, UserID: "user", SessionID: "s", NumRecentEvents: last})).Session
		}
		run := func(name string, operation func()) {
			b.Run(fmt.Sprintf("%d/%s", index, name), func(b *testing.B) {
				for b.Loop() {
					operation()
				}
			})
		}
		handle := read(1)
		run("get", func() { read(0) })
		run("get the last 10", func() { read(10) })
		run("list one user", func() { must(service.List(b.Context(), &session.ListRequest{AppName: app, UserID: "1"})) })
		run("append", func() {
			event := *handle.Events().At(0)
			event.ID = ""
			check(b, service.AppendEvent(b.Context(), handle, &event))
		})
		run("create and delete", func() {
			id := must(service.Create(b.Context(), &session.CreateRequest{AppName: app, UserID: "user"})).Session.ID()
			check(b, service.Delete(b.Context(), &session.DeleteRequest{AppName: app, UserID: "user", SessionID: id}))
		})
	}
}
