package sessiondb_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glebarez/sqlite"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/database"
	"google.golang.org/genai"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// onSQLite is ADK's own service, with every commit synced.
func onSQLite(b testing.TB) session.Service {
	path := filepath.Join(b.TempDir(), "adk.db") + "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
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
