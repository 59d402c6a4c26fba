package sessiondb

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"syscall"
	"time"
)

const (
	// stallTimeout is how long a server may send nothing before the attempt is given up.
	stallTimeout = 30 * time.Second
	// slowestBytesPerSecond is the slowest upload that is allowed for. A large request gets that much more time.
	slowestBytesPerSecond = 256 << 10
	// maxPreallocatedBytes is the most memory that is set aside for an answer before it has arrived.
	maxPreallocatedBytes = 64 << 20
)

// outcome says what an attempt shows about a call.
type outcome int

const (
	// answered: the store decided the call. Its answer holds for every earlier attempt too.
	answered outcome = iota
	// blocked: this attempt failed before the store could decide it, and another attempt would fail too.
	blocked
	// unreachable: there was no connection, so nothing was sent.
	unreachable
	// refused: this attempt stored nothing, and a later one may succeed.
	refused
	// lost: the request may have arrived, but no answer did.
	lost
	// unreadable: the answer is JSON that this client cannot decode, and another attempt would get the same.
	unreadable
)

// outcomeOfKind has the outcome for each kind of error that a server can answer with.
var outcomeOfKind = map[string]outcome{
	"not_found":       answered,
	"already_exists":  answered,
	"conflict":        answered,
	"event_id_reused": answered,
	"invalid_input":   answered,
	"corrupt":         blocked,
	"denied":          blocked,
	"io":              blocked,
	"locked":          blocked,
	"unknown_format":  blocked,
	"closed":          refused,
	"unavailable":     refused,
	"outcome_unknown": lost,
}

// attempt sends a request exactly once, and decodes a successful answer into reply.
func (c *client) attempt(ctx context.Context, url string, header http.Header, body []byte, reply any) (outcome, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := stallTimeout + time.Duration(len(body)/slowestBytesPerSecond)*time.Second
	stall := time.AfterFunc(limit, func() { cancel(errors.New("the server stalled")) })
	defer stall.Stop()
	isConnected := false
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { isConnected = true }})

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return blocked, newError(ErrInvalidInput, "%v", err)
	}
	// With GetBody, net/http would send a request that has an Idempotency-Key again by itself, and
	// report only what became of the last try.
	request.GetBody = nil
	request.Header = header
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		err = fmt.Errorf("no answer from %s: %w", request.URL.Redacted(), err)
		switch {
		case isConnected:
			return lost, err
		case errors.Is(err, syscall.EAGAIN): // The socket's queue of connections is full.
			return refused, err
		}
		return unreachable, err
	}
	defer response.Body.Close()
	var received bytes.Buffer
	received.Grow(int(min(response.ContentLength, maxPreallocatedBytes)) + bytes.MinRead)
	if _, err := received.ReadFrom(watchedReader{reader: response.Body, stall: stall}); err != nil {
		return lost, fmt.Errorf("the answer from %s broke off: %w", request.URL.Redacted(), err)
	}
	if response.StatusCode/100 != 2 {
		return outcomeOfFailure(response, received.Bytes())
	}
	if err := unmarshalInOnePass(received.Bytes(), reply); err != nil {
		// A long answer that fails after it has begun ends with the error, on a line of its own.
		if _, lastLine, found := bytes.CutLast(received.Bytes(), []byte("\n")); found {
			if result, lateErr := storeError(lastLine); lateErr != nil {
				return result, lateErr
			}
		}
		err = fmt.Errorf("cannot read the answer from %s: %w", request.URL.Redacted(), err)
		if json.Valid(received.Bytes()) {
			return unreadable, err
		}
		return lost, err
	}
	return answered, nil
}

// watchedReader restarts a stall timer at each read.
type watchedReader struct {
	reader io.Reader
	stall  *time.Timer
}

func (w watchedReader) Read(buffer []byte) (int, error) {
	w.stall.Reset(stallTimeout)
	return w.reader.Read(buffer)
}

// storeError reads an error that sessiondb has sent. The error is nil if body is anything else.
func storeError(body []byte) (outcome, *Error) {
	var problem struct {
		Error struct {
			Kind, Message string
			// A proxy's error can be JSON too, but it has no detail.
			Detail json.RawMessage
		}
	}
	if json.Unmarshal(body, &problem) == nil && problem.Error.Detail != nil {
		if result, isKnown := outcomeOfKind[problem.Error.Kind]; isKnown {
			return result, &Error{Kind: problem.Error.Kind, Message: problem.Error.Message}
		}
	}
	return lost, nil
}

// outcomeOfFailure reads an answer that is not a success. It may come from the server or from a proxy.
func outcomeOfFailure(response *http.Response, body []byte) (outcome, error) {
	status := response.StatusCode
	if result, err := storeError(body); err != nil {
		if status == http.StatusRequestEntityTooLarge {
			result = blocked // An earlier attempt may have met a server with a higher limit.
		}
		return result, err
	}
	statusErr := fmt.Errorf("%s answered %s", response.Request.URL.Redacted(), response.Status)
	switch {
	case status >= http.StatusInternalServerError: // A proxy that failed may have passed the request on.
		return lost, statusErr
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return refused, statusErr
	}
	return blocked, newError(ErrInvalidInput, "%v", statusErr)
}
