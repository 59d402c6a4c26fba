package sessiondb

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	json "github.com/go-json-experiment/json/v1"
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

// Error is a failure with its kind. A write that fails has stored nothing, unless it is
// [ErrOutcomeUnknown] or its context ended.
type Error struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return "sessiondb: " + e.Message }

// Is matches the variable that stands for the error's kind.
func (e *Error) Is(target error) bool { return e.Kind == target.Error() }

func failure(kind error, format string, arguments ...any) error {
	return &Error{Kind: kind.Error(), Message: fmt.Sprintf(format, arguments...)}
}

// Options are the settings of [New]. The zero value has the defaults.
type Options struct {
	// Token is the server's bearer token. The default is $SESSIONDB_TOKEN.
	Token string
	// TLS replaces the default configuration for https URLs.
	TLS *tls.Config
	// Patience is how long a call is tried again while nobody serves it. The default is 20 seconds.
	Patience time.Duration
}

const answerTimeout = 30 * time.Second

type client struct {
	urls     []string
	token    string
	patience time.Duration
	http     *http.Client
	// failures counts the attempts that failed. It picks the server.
	failures    atomic.Uint64
	hasAnswered atomic.Bool
}

func newClient(location string, options Options) (*client, error) {
	dialer := &net.Dialer{Timeout: 3 * time.Second}
	transport := &http.Transport{
		DialContext:           dialer.DialContext,
		TLSClientConfig:       options.TLS,
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		MaxIdleConnsPerHost:   64,
		IdleConnTimeout:       20 * time.Second,
		DisableCompression:    true,
	}
	c := &client{token: options.Token, patience: options.Patience, http: &http.Client{Transport: transport}}
	if c.token == "" {
		c.token = os.Getenv("SESSIONDB_TOKEN")
	}
	if c.patience == 0 {
		c.patience = 20 * time.Second
	}
	if dir, isSocket := strings.CutPrefix(location, "unix://"); isSocket {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", filepath.Join(dir, "socket.sdb"))
		}
		location = "http://localhost"
	}
	for url := range strings.SplitSeq(location, ",") {
		url = strings.TrimRight(strings.TrimSpace(url), "/")
		if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
			return nil, failure(ErrInvalidInput, "a location is http(s)://HOST:PORT or unix://DIRECTORY")
		}
		c.urls = append(c.urls, url)
	}
	return c, nil
}

// call makes a request until it has an answer. One idempotency key keeps a write from applying twice.
func (c *client) call(ctx context.Context, operation string, isWrite bool, body []byte, reply any) error {
	header := http.Header{"Authorization": {"Bearer " + strings.TrimSpace(c.token)}}
	if isWrite {
		header.Set("Idempotency-Key", rand.Text())
	}
	start, mayBeStored := time.Now(), false
	for attempts, pause := 1, time.Millisecond; ; attempts, pause = attempts+1, min(2*pause, 200*time.Millisecond) {
		failures := c.failures.Load()
		answer, err := c.attempt(ctx, c.urls[failures%uint64(len(c.urls))]+"/v1/"+operation, header, body)
		var refusal *Error
		var dial *net.OpError
		var untrusted *tls.CertificateVerificationError
		switch {
		case err == nil:
			c.hasAnswered.Store(true)
			return unmarshal(answer, reply)
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(err, &refusal):
			if refusal.Kind == "outcome_unknown" {
				mayBeStored = isWrite // Another attempt can find out.
			} else if refusal.Kind != "unavailable" && refusal.Kind != "closed" {
				if mayBeStored && (refusal.Kind == "io" || refusal.Kind == "denied") {
					return failure(ErrOutcomeUnknown, "the write may or may not have been stored: %v", err)
				}
				return err
			}
		case errors.As(err, &dial) && dial.Op == "dial", errors.As(err, &untrusted):
			// A server that has never answered is more likely a wrong address than a restart.
			if !c.hasAnswered.Load() && !mayBeStored && attempts >= len(c.urls) {
				return failure(ErrUnavailable, "%v", err)
			}
		default:
			mayBeStored = isWrite
		}
		c.failures.CompareAndSwap(failures, failures+1)
		if time.Since(start) >= c.patience && attempts > len(c.urls) {
			if mayBeStored {
				return failure(ErrOutcomeUnknown, "the write may or may not have been stored: %v", err)
			}
			return failure(ErrUnavailable, "%v", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if mayBeStored {
			header = header.Clone()
			header.Set("Sessiondb-Retry-Age-Ms", strconv.FormatInt(time.Since(start).Milliseconds(), 10))
		}
	}
}

func (c *client) attempt(ctx context.Context, url string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, failure(ErrInvalidInput, "%v", err)
	}
	request.Header = header
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var received bytes.Buffer
	received.Grow(int(min(response.ContentLength, 64<<20)) + bytes.MinRead)
	_, err = received.ReadFrom(response.Body)
	answer := received.Bytes()
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	var refused struct{ Error *Error }
	if json.Unmarshal(answer, &refused) == nil && refused.Error != nil {
		return nil, refused.Error
	}
	if response.StatusCode < http.StatusInternalServerError {
		return nil, failure(ErrInvalidInput, "%s answered %s", url, response.Status)
	}
	return nil, fmt.Errorf("%s answered %s", url, response.Status)
}
