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
	return e.Kind == target.Error() || e.Kind == ErrNotFound.Error() && target.Error() == recordNotFound
}

func failure(kind error, format string, arguments ...any) error {
	return &Error{Kind: kind.Error(), Message: fmt.Sprintf(format, arguments...)}
}

// outcomeUnknown names its cause without wrapping it, so that it matches no kind that means
// "nothing was stored".
func outcomeUnknown(cause error) error {
	return failure(ErrOutcomeUnknown, "the write may or may not have been stored: %v", cause)
}

// inADKsWords starts an append's error as ADK's own services do. They export no error values, so
// their callers look for these words.
func inADKsWords(err error) error {
	var refusal *Error
	switch {
	case !errors.As(err, &refusal):
		return err
	case refusal.Is(ErrStale):
		return failure(ErrStale, "stale session error: %s", refusal.Message)
	case refusal.Is(ErrNotFound):
		return failure(ErrNotFound, "session not found, cannot apply event: %s", refusal.Message)
	}
	return err
}
