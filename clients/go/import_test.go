package sessiondb_test

import (
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	sessiondb "sessiondb/clients/go"
)

func TestAFileOfADKsDatabaseServiceIsImportedWhole(t *testing.T) {
	folder := t.TempDir()
	theirs := sqliteAt(t, filepath.Join(folder, "adk.db"))
	state := map[string]any{"city": "Leeds", "user:units": "C", "app:open": true}
	handle := must(theirs.Create(t.Context(), &session.CreateRequest{AppName: "app", UserID: "user", State: state})).Session
	usage := &genai.GenerateContentResponseUsageMetadata{PromptTokenCount: 12}
	for index, event := range []*session.Event{
		{LLMResponse: model.LLMResponse{Content: genai.NewContentFromText("Hi 🌙", genai.RoleUser)}, Author: "user"},
		{LLMResponse: model.LLMResponse{Content: genai.NewContentFromBytes([]byte{255, 254}, "image/png", genai.RoleModel), UsageMetadata: usage, TurnComplete: true}},
		{LLMResponse: model.LLMResponse{ErrorCode: "E", ErrorMessage: "no"}, Branch: "b", LongRunningToolIDs: []string{"c"}, Routes: []string{"r"}, Output: 5.0},
	} {
		event.ID, event.InvocationID = string(rune('a'+index)), "turn"
		event.Timestamp = time.Now().In(time.FixedZone("CET", 3600))
		event.Actions = session.EventActions{StateDelta: map[string]any{"stepCount": float64(index)}, ArtifactDelta: map[string]int64{}}
		check(t, theirs.AppendEvent(t.Context(), handle, event))
	}
	store := filepath.Join(folder, "store")
	if output, err := exec.Command(program, "import", store, filepath.Join(folder, "adk.db")).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	url, _ := serve(t, store, "127.0.0.1:0")
	want, got := get(t, theirs, handle), get(t, must(sessiondb.New(url, sessiondb.Options{Token: token})), handle)

	if got.Events().Len() != 3 || got.LastUpdateTime().Sub(want.LastUpdateTime()).Abs() > time.Microsecond {
		t.Fatalf("got %d events, updated at %v", got.Events().Len(), got.LastUpdateTime())
	}
	for key, value := range want.State().All() {
		if found := must(got.State().Get(key)); found != value {
			t.Errorf("%s is %v, and should be %v", key, found, value)
		}
	}
	for index := range 3 {
		gotEvent, wantEvent := *got.Events().At(index), *want.Events().At(index)
		gotEvent.Timestamp, wantEvent.Timestamp = gotEvent.Timestamp.UTC(), wantEvent.Timestamp.UTC()
		if !reflect.DeepEqual(gotEvent, wantEvent) {
			t.Errorf("got  %+v\nwant %+v", gotEvent, wantEvent)
		}
	}
}
