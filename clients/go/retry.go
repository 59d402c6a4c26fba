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
	settleTime   = 5 * time.Second
	longestPause = 200 * time.Millisecond
	// sameBytesPrefix starts the key of a write whose attempts all have the same bytes, which spares
	// the server from comparing them as JSON.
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

// call makes a request until it has an answer. One idempotency key keeps a write from applying twice.
// tests/fixtures/retry-cases.json has the cases, which the Rust client shares.
//
// A write that may have been sent outlasts ctx by up to settleTime, so that it cannot be stored after
// the caller was told that it was cancelled.
func (c *client) call(ctx context.Context, operation string, isWrite bool, body []byte, reply any) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	header, sending := http.Header{"Authorization": {"Bearer " + c.token}}, ctx
	if isWrite {
		header.Set("Idempotency-Key", newIdempotencyKey())
		var release context.CancelFunc
		sending, release = c.withSettleTime(ctx)
		defer release()
	}
	start, mayBeStored := time.Now(), false
	giveUp := func(cause error) error {
		switch {
		case mayBeStored && ctx.Err() != nil:
			return fmt.Errorf("%w (%w)", outcomeUnknown(cause), ctx.Err())
		case mayBeStored:
			return outcomeUnknown(cause)
		case ctx.Err() != nil:
			return ctx.Err()
		}
		return failure(ErrUnavailable, "%v", cause)
	}
	for attempts, pause := 1, time.Millisecond; ; attempts, pause = attempts+1, min(2*pause, longestPause) {
		failures := c.failures.Load()
		result, err := c.attempt(sending, c.urls[failures%uint64(len(c.urls))]+"/v1/"+operation, header, body, reply)
		switch {
		case result == answered:
			c.hasAnswered.Store(true)
			return err
		case result == blocked && mayBeStored, result == unreadable && isWrite:
			mayBeStored = true
			return giveUp(err)
		case result == blocked, result == unreadable:
			return err
		case result == lost:
			mayBeStored = isWrite
		}
		if sending.Err() != nil {
			return giveUp(err)
		}
		c.failures.CompareAndSwap(failures, failures+1)
		// A server that has never answered is more likely a wrong address than a restart.
		isWrongAddress := result == unreachable && !c.hasAnswered.Load() && !mayBeStored && attempts >= len(c.urls)
		if isWrongAddress || time.Since(start) >= c.patience && attempts > len(c.urls) {
			return giveUp(err)
		}
		waiting := ctx
		if mayBeStored {
			waiting = sending
		}
		select {
		case <-waiting.Done():
		case <-time.After(pause):
		}
		if waiting.Err() != nil {
			return giveUp(err)
		}
		if mayBeStored {
			header = header.Clone()
			header.Set("Sessiondb-Retry-Age-Ms", strconv.FormatInt(time.Since(start).Milliseconds(), 10))
		}
	}
}
