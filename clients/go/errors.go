package sessiondb

import (
	"errors"
	"fmt"
)

// The kinds of error that a caller can act on. Test for them with [errors.Is].
var (
	ErrNotFound       = errors.New("not_found")
	ErrAlreadyExists  = errors.New("already_exists")
	ErrStale          = errors.New("conflict")
	ErrEventIDReused  = errors.New("event_id_reused")
	ErrInvalidInput   = errors.New("invalid_input")
	ErrDenied         = errors.New("denied")
	ErrUnavailable    = errors.New("unavailable")
	ErrOutcomeUnknown = errors.New("outcome_unknown")
)

// recordNotFound is the text of gorm.ErrRecordNotFound, by which callers of ADK's database service
// recognise a missing session.
const recordNotFound = "record not found"

// Error is a failure with its kind. A write that fails has stored nothing and never will, unless the
// error is [ErrOutcomeUnknown].
type Error struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return "sessiondb: " + e.Message }

// Is matches the variable that stands for the error's kind. [ErrNotFound] also matches
// gorm.ErrRecordNotFound.
func (e *Error) Is(target error) bool {
	if e.Kind == ErrNotFound.Error() && target.Error() == recordNotFound {
		return true
	}
	return e.Kind == target.Error()
}

// newError returns an [Error] that matches kind, which is one of the Err variables.
func newError(kind error, format string, arguments ...any) error {
	return &Error{Kind: kind.Error(), Message: fmt.Sprintf(format, arguments...)}
}

// outcomeUnknown has the text of its cause, but does not wrap it. Otherwise [errors.Is] could match
// the cause's kind, and a caller would conclude that nothing was stored.
func outcomeUnknown(cause error) error {
	return newError(ErrOutcomeUnknown, "the write may or may not have been stored: %v", cause)
}

// withADKWording starts an append's error as ADK's own services do. They export no error values, so
// their callers look for these words.
func withADKWording(err error) error {
	refusal, isOurs := errors.AsType[*Error](err)
	switch {
	case !isOurs:
		return err
	case refusal.Is(ErrStale):
		return newError(ErrStale, "stale session error: %s", refusal.Message)
	case refusal.Is(ErrNotFound):
		return newError(ErrNotFound, "session not found, cannot apply event: %s", refusal.Message)
	}
	return err
}
