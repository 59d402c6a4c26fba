package sessiondb

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"
)

// ADK takes any string as an id, and the store takes UTF-8 of up to idBytes. Any other id is stored
// under an alias, and the id itself is kept in the session's state or in the event.
const (
	idBytes     = 1024
	aliasPrefix = "sessiondb-sha256:"
	// originalsKey is the state key for the ids that a session's key has aliases of, in base64.
	originalsKey = "sessiondb_original_ids"
)

// needsAlias is also true of an id that looks like an alias, so that two ids never share a session.
func needsAlias(id string) bool {
	return len(id) > idBytes || !utf8.ValidString(id) || strings.HasPrefix(id, aliasPrefix)
}

// storedID is the id that the store knows.
func storedID(id string) string {
	if !needsAlias(id) {
		return id
	}
	return fmt.Sprintf("%s%x", aliasPrefix, sha256.Sum256([]byte(id)))
}

type key struct {
	App  string `json:"app"`
	User string `json:"user"`
	ID   string `json:"id"`
}

func (k key) stored() key { return key{storedID(k.App), storedID(k.User), storedID(k.ID)} }

// originals is the value for originalsKey, or nil if the key needs none.
func (k key) originals() (ids [][]byte) {
	for _, id := range []string{k.App, k.User, k.ID} {
		if needsAlias(id) {
			ids = append(ids, []byte(id))
		}
	}
	return ids
}

// restored turns a stored key back into the caller's, and removes originalsKey from state.
func (k key) restored(state map[string]any) key {
	originals, _ := state[originalsKey].([]any)
	for _, value := range originals {
		encoded, _ := value.(string)
		original, _ := base64.StdEncoding.DecodeString(encoded)
		for _, id := range []*string{&k.App, &k.User, &k.ID} {
			if needsAlias(string(original)) && *id == storedID(string(original)) {
				*id = string(original)
				delete(state, originalsKey)
			}
		}
	}
	return k
}

// check refuses an empty id, in the words of ADK's own services.
func (k key) check() error {
	if k.App == "" || k.User == "" || k.ID == "" {
		return failure(ErrInvalidInput, "app_name, user_id, session_id are required, got app_name: %q, user_id: %q, session_id: %q", k.App, k.User, k.ID)
	}
	return nil
}
