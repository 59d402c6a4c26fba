package sessiondb

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	// settleTime is how long a write may go on after its context has ended, to learn its outcome.
	settleTime = 5 * time.Second
	// The pause between two attempts doubles from firstPause up to longestPause.
	firstPause   = time.Millisecond
	longestPause = 200 * time.Millisecond
	// sameBytesPrefix starts the idempotency key of a write whose attempts all have the same bytes.
	// It spares the server from comparing them as JSON.
	sameBytesPrefix = "5e5510db"
)

func newIdempotencyKey() string {
	var random [12]byte
	rand.Read(random[:])
	return sameBytesPrefix + hex.EncodeToString(random[:])
}

// withSettleTime returns a context that ends some time after ctx does.
func (c *client) withSettleTime(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(min(settleTime, c.patience), cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// callState is what one call has learned from its attempts so far.
type callState struct {
	// caller is the context that the call was given.
	caller context.Context
	// sending is the context of the attempts. A write's ends up to settleTime after the caller's.
	sending  context.Context
	start    time.Time
	attempts int
	// mayBeStored is true once an attempt at a write may have reached the store.
	mayBeStored bool
}

// call makes a request until it has an answer. All attempts at a write share one idempotency key, so
// the store applies it at most once. tests/fixtures/retry-cases.json lists the cases, which the Rust
// client follows too.
//
// A write that may have been sent goes on for up to settleTime after ctx has ended. Otherwise it
// could be stored after the caller was told that it was cancelled.
func (c *client) call(ctx context.Context, op operation, body []byte, reply any) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	state := callState{caller: ctx, sending: ctx, start: time.Now()}
	header := http.Header{"Authorization": {"Bearer " + c.token}}
	if op.isWrite() {
		header.Set("Idempotency-Key", newIdempotencyKey())
		var release context.CancelFunc
		state.sending, release = c.withSettleTime(ctx)
		defer release()
	}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		failovers := c.failovers.Load()
		server := c.urls[failovers%uint64(len(c.urls))]
		result, err := c.attempt(state.sending, server+"/v1/"+op.path, header, body, reply)
		state.attempts++
		if op.isWrite() && (result == lost || result == unreadable) {
			state.mayBeStored = true
		}
		switch result {
		case answered:
			c.hasAnswered.Store(true)
			return err
		case blocked, unreadable:
			if state.mayBeStored {
				return state.giveUp(err)
			}
			return err
		}
		if state.sending.Err() != nil {
			return state.giveUp(err)
		}
		// If several calls fail on one server at once, only the first moves the client to the next.
		c.failovers.CompareAndSwap(failovers, failovers+1)
		if !c.shouldRetry(&state, result) || state.wait(pause) != nil {
			return state.giveUp(err)
		}
		if state.mayBeStored {
			// The age tells the store whether it would still remember the first attempt.
			header = header.Clone()
			header.Set("Sessiondb-Retry-Age-Ms", strconv.FormatInt(time.Since(state.start).Milliseconds(), 10))
		}
	}
}

// shouldRetry says whether another attempt should follow one that had this result.
func (c *client) shouldRetry(state *callState, result outcome) bool {
	// If no server has ever answered, the address is more likely wrong than the server restarting.
	isWrongAddress := result == unreachable && !c.hasAnswered.Load() && !state.mayBeStored
	if isWrongAddress && state.attempts >= len(c.urls) {
		return false
	}
	// However short the patience, every server is tried, and one of them a second time.
	return time.Since(state.start) < c.patience || state.attempts <= len(c.urls)
}

// wait pauses between two attempts. It returns an error if the call has been cancelled.
func (s *callState) wait(pause time.Duration) error {
	ctx := s.caller
	if s.mayBeStored {
		ctx = s.sending
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return ctx.Err()
}

// giveUp returns the error of a call that got no answer. The last attempt failed with cause.
func (s *callState) giveUp(cause error) error {
	cancellation := s.caller.Err()
	switch {
	case s.mayBeStored && cancellation != nil:
		return fmt.Errorf("%w (%w)", outcomeUnknown(cause), cancellation)
	case s.mayBeStored:
		return outcomeUnknown(cause)
	case cancellation != nil:
		return cancellation
	}
	return newError(ErrUnavailable, "%v", cause)
}
