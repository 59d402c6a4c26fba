package sessiondb

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"math/big"
	"strings"
	"time"

	"encoding/json"
	jsonv2 "encoding/json/v2"
	"google.golang.org/adk/v2/session"
)

// instant is a time on the wire: float seconds, or a string of nanoseconds. Go's zero time is out of
// range for an int64 of nanoseconds.
type instant time.Time

var billion = big.NewInt(1e9)

func (i instant) MarshalJSON() ([]byte, error) {
	nanos := big.NewInt(time.Time(i).Unix())
	nanos.Mul(nanos, billion).Add(nanos, big.NewInt(int64(time.Time(i).Nanosecond())))
	return []byte(`"` + nanos.String() + `"`), nil
}

func (i *instant) UnmarshalJSON(text []byte) error {
	if nanos, isExact := new(big.Int).SetString(strings.Trim(string(text), `"`), 10); isExact && text[0] == '"' {
		seconds, rest := nanos.DivMod(nanos, billion, new(big.Int))
		*i = instant(time.Unix(seconds.Int64(), rest.Int64()).UTC())
		return nil
	}
	var seconds float64
	err := json.Unmarshal(text, &seconds)
	*i = fromSeconds(seconds)
	return err
}

func fromSeconds(seconds float64) instant {
	whole, fraction := math.Modf(seconds)
	return instant(time.Unix(int64(whole), int64(math.Round(fraction*1e9))).UTC())
}

// plainEvent is an event without its own JSON methods.
type plainEvent session.Event

// wireEvent is an event as the store has it, and as Python's ADK can read it.
type wireEvent struct {
	*plainEvent
	Timestamp float64  `json:"timestamp"`
	Nanos     *instant `json:"sessiondb_nanos,omitempty"`
	// The store gives every event a state delta.
	NilDelta bool `json:"sessiondb_nil_delta,omitempty"`
	// These have the ids that are stored under an alias.
	OriginalID           []byte `json:"sessiondb_original_id,omitempty"`
	OriginalInvocationID []byte `json:"sessiondb_original_invocation_id,omitempty"`
}

func toWire(event *session.Event) wireEvent {
	seconds := float64(event.Timestamp.Unix()) + float64(event.Timestamp.Nanosecond())/1e9
	plain := plainEvent(*event)
	wire := wireEvent{plainEvent: &plain, Timestamp: seconds, Nanos: (*instant)(&event.Timestamp), NilDelta: event.Actions.StateDelta == nil}
	if needsAlias(event.ID) {
		plain.ID, wire.OriginalID = storedID(event.ID), []byte(event.ID)
	}
	if needsAlias(event.InvocationID) {
		plain.InvocationID, wire.OriginalInvocationID = storedID(event.InvocationID), []byte(event.InvocationID)
	}
	return wire
}

func decodeEvent(text []byte) (*session.Event, error) {
	wire, err := unmarshalEvent(text, unmarshal)
	if err != nil {
		wire, err = unmarshalEvent(text, json.Unmarshal)
	}
	if errors.As(err, new(base64.CorruptInputError)) {
		if text, err = withStandardBase64(text); err == nil {
			wire, err = unmarshalEvent(text, json.Unmarshal)
		}
	}
	// A field that has another type in this ADK is left out, and the rest is read.
	if err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, err
	}
	event := (*session.Event)(wire.plainEvent)
	event.Timestamp = time.Time(fromSeconds(wire.Timestamp))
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
	// Python writes an empty one on every event.
	if node := event.NodeInfo; node != nil && node.Path == "" && !node.MessageAsOutput && len(node.OutputFor) == 0 {
		event.NodeInfo = nil
	}
	return event, nil
}

var onePass = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))

// unmarshal is [json.Unmarshal] in one pass over the text. It stops at the first error.
func unmarshal(text []byte, value any) error { return jsonv2.Unmarshal(text, value, onePass) }

func unmarshalEvent(text []byte, unmarshal func([]byte, any) error) (wireEvent, error) {
	wire := wireEvent{plainEvent: &plainEvent{}}
	err := unmarshal(text, &wire)
	return wire, err
}

var (
	bytesFields = map[string]bool{"data": true, "thoughtSignature": true, "sdkBlob": true}
	// The fields on the way to those. Anything else may be users' data.
	bytesPaths = map[string]bool{
		"content": true, "parts": true, "inlineData": true, "functionResponse": true,
		"groundingMetadata": true, "searchEntryPoint": true,
	}
	toStandard = strings.NewReplacer("-", "+", "_", "/")
)

// withStandardBase64 respells the bytes that Python wrote in the URL-safe alphabet.
func withStandardBase64(text []byte) ([]byte, error) {
	var event any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&event); err != nil {
		return nil, err
	}
	respell(event)
	return json.Marshal(event)
}

func respell(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			respell(item)
		}
	case map[string]any:
		for name, field := range value {
			if encoded, isText := field.(string); isText && bytesFields[name] {
				value[name] = toStandard.Replace(encoded)
			} else if bytesPaths[name] {
				respell(field)
			}
		}
	}
}
