package sessiondb

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"strings"
	"time"

	"google.golang.org/adk/v2/session"
)

// plainEvent is an event without its own JSON methods.
type plainEvent session.Event

// wireEvent is an event as the store has it, and as Python's ADK can read it.
type wireEvent struct {
	*plainEvent
	// Timestamp is in seconds, as Python's ADK has it. Nanos is the same time without rounding.
	Timestamp float64   `json:"timestamp"`
	Nanos     *wireTime `json:"sessiondb_nanos,omitempty"`
	// NilDelta records that the state delta was nil, because the store gives every event one.
	NilDelta bool `json:"sessiondb_nil_delta,omitempty"`
	// These have the original ids, if the event is stored with aliases in their place.
	OriginalID           []byte `json:"sessiondb_original_id,omitempty"`
	OriginalInvocationID []byte `json:"sessiondb_original_invocation_id,omitempty"`
}

func toWire(event *session.Event) wireEvent {
	seconds := float64(event.Timestamp.Unix()) + float64(event.Timestamp.Nanosecond())/1e9
	plain := plainEvent(*event)
	wire := wireEvent{
		plainEvent: &plain,
		Timestamp:  seconds,
		Nanos:      (*wireTime)(&event.Timestamp),
		NilDelta:   event.Actions.StateDelta == nil,
	}
	if needsAlias(event.ID) {
		plain.ID, wire.OriginalID = storedID(event.ID), []byte(event.ID)
	}
	if needsAlias(event.InvocationID) {
		plain.InvocationID, wire.OriginalInvocationID = storedID(event.InvocationID), []byte(event.InvocationID)
	}
	return wire
}

// decodeEvent reads a stored event, which any ADK may have written.
func decodeEvent(text []byte) (*session.Event, error) {
	wire, err := unmarshalEvent(text, unmarshalInOnePass)
	if err != nil {
		// json.Unmarshal is slower, but it reads on past a field of the wrong type.
		wire, err = unmarshalEvent(text, json.Unmarshal)
	}
	if _, isBadBase64 := errors.AsType[base64.CorruptInputError](err); isBadBase64 {
		if text, err = withStandardBase64(text); err == nil {
			wire, err = unmarshalEvent(text, json.Unmarshal)
		}
	}
	// A field that has another type in this ADK is left out, and the rest is read.
	if _, isWrongType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !isWrongType {
		return nil, err
	}
	return fromWire(wire), nil
}

func fromWire(wire wireEvent) *session.Event {
	event := (*session.Event)(wire.plainEvent)
	event.Timestamp = timeFromSeconds(wire.Timestamp)
	if wire.Nanos != nil {
		event.Timestamp = time.Time(*wire.Nanos)
	}
	if wire.OriginalID != nil {
		event.ID = string(wire.OriginalID)
	}
	if wire.OriginalInvocationID != nil {
		event.InvocationID = string(wire.OriginalInvocationID)
	}
	if wire.NilDelta {
		event.Actions.StateDelta = nil
	}
	// Python's ADK writes an empty NodeInfo on every event, where Go's has nil.
	if node := event.NodeInfo; node != nil && node.Path == "" && !node.MessageAsOutput && len(node.OutputFor) == 0 {
		event.NodeInfo = nil
	}
	return event
}

var onePassOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))

// unmarshalInOnePass is like [json.Unmarshal], but faster, because it does not validate the whole
// text first. It stops at the first error.
func unmarshalInOnePass(text []byte, value any) error {
	return jsonv2.Unmarshal(text, value, onePassOptions)
}

func unmarshalEvent(text []byte, unmarshal func([]byte, any) error) (wireEvent, error) {
	wire := wireEvent{plainEvent: &plainEvent{}}
	err := unmarshal(text, &wire)
	return wire, err
}

var (
	// bytesFields are the fields of an event that hold bytes, in base64.
	bytesFields = map[string]bool{"data": true, "thoughtSignature": true, "sdkBlob": true}
	// bytesParents are the fields that lead to those. Any other may hold users' data, which must not change.
	bytesParents = map[string]bool{
		"content": true, "parts": true, "inlineData": true, "functionResponse": true,
		"groundingMetadata": true, "searchEntryPoint": true,
	}
	toStandardAlphabet = strings.NewReplacer("-", "+", "_", "/")
)

// withStandardBase64 respells the bytes that Python wrote in the URL-safe alphabet.
func withStandardBase64(text []byte) ([]byte, error) {
	var event any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&event); err != nil {
		return nil, err
	}
	respellBytes(event)
	return json.Marshal(event)
}

func respellBytes(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			respellBytes(item)
		}
	case map[string]any:
		for name, field := range value {
			if encoded, isText := field.(string); isText && bytesFields[name] {
				value[name] = toStandardAlphabet.Replace(encoded)
			} else if bytesParents[name] {
				respellBytes(field)
			}
		}
	}
}
