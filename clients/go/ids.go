package sessiondb

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"
)

// ADK takes any string as an id, and the store takes UTF-8 of up to maxIDBytes. Any other id is stored
// under an alias, and the id itself is kept in the session's state or in the event.
const (
	maxIDBytes  = 1024
	aliasPrefix = "sessiondb-sha256:"
	// originalsKey is the key in a session's state that lists the original ids, in base64, if the
	// session's app, user or id is stored under an alias.
	originalsKey = "sessiondb_original_ids"
)

// needsAlias says whether an id is stored under an alias. An id that itself looks like an alias is,
// so that it cannot collide with the alias of another id.
func needsAlias(id string) bool {
	return len(id) > maxIDBytes || !utf8.ValidString(id) || strings.HasPrefix(id, aliasPrefix)
}

// storedID is the id that the store knows.
func storedID(id string) string {
	if !needsAlias(id) {
		return id
	}
	return fmt.Sprintf("%s%x", aliasPrefix, sha256.Sum256([]byte(id)))
}

// sessionKey identifies a session.
type sessionKey struct {
	App  string `json:"app"`
	User string `json:"user"`
	ID   string `json:"id"`
}

// stored is the key that the store knows.
func (k sessionKey) stored() sessionKey {
	return sessionKey{App: storedID(k.App), User: storedID(k.User), ID: storedID(k.ID)}
}

// originals is the value for originalsKey, or nil if the key needs none.
func (k sessionKey) originals() (ids [][]byte) {
	for _, id := range []string{k.App, k.User, k.ID} {
		if needsAlias(id) {
			ids = append(ids, []byte(id))
		}
	}
	return ids
}

// restored turns a stored key back into the caller's, and removes originalsKey from state.
func (k sessionKey) restored(state map[string]any) sessionKey {
	originals, _ := state[originalsKey].([]any)
	for _, value := range originals {
		encoded, _ := value.(string)
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		original := string(decoded)
		for _, id := range []*string{&k.App, &k.User, &k.ID} {
			if needsAlias(original) && *id == storedID(original) {
				*id = original
				delete(state, originalsKey)
			}
		}
	}
	return k
}

// check refuses an empty id, in the words of ADK's own services.
func (k sessionKey) check() error {
	if k.App == "" || k.User == "" || k.ID == "" {
		return newError(ErrInvalidInput, "app_name, user_id, session_id are required, got app_name: %q, user_id: %q, session_id: %q", k.App, k.User, k.ID)
	}
	return nil
}
