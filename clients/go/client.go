package sessiondb

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"
)

// Options are the settings of [New]. The zero value has the defaults.
type Options struct {
	// Token is the server's bearer token. The default is $SESSIONDB_TOKEN.
	Token string
	// TLS replaces the default configuration for https URLs. Unless it has RootCAs, the client trusts
	// the certificates in $SESSIONDB_CA_FILE, or the system's if that is not set.
	TLS *tls.Config
	// Patience is how long a call is tried again while nobody serves it. The default is 20 seconds.
	Patience time.Duration
}

const (
	socketName = "socket.sdb"
	// maxSocketPathBytes is the longest path that fits in a socket address on both Linux and macOS.
	maxSocketPathBytes = 103
	defaultPatience    = 20 * time.Second
)

var dialer = net.Dialer{Timeout: 3 * time.Second}

// client sends requests to one of several servers, and tries again when that fails.
type client struct {
	urls      []string
	token     string
	patience  time.Duration
	transport *http.Transport
	// failovers counts how often the client has moved on to the next URL, and so picks the one in use.
	failovers atomic.Uint64
	// hasAnswered is true once any server has answered a call.
	hasAnswered atomic.Bool
}

func newClient(location string, options Options) (*client, error) {
	c := &client{
		token:    strings.TrimSpace(cmp.Or(options.Token, os.Getenv("SESSIONDB_TOKEN"))),
		patience: cmp.Or(options.Patience, defaultPatience),
	}
	if dir, isSocket := strings.CutPrefix(location, "unix://"); isSocket {
		c.urls = []string{"http://localhost"}
		// A directory's holder serves few connections at a time, and closes idle ones after a second.
		c.transport = &http.Transport{
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dialDirectory(ctx, dir) },
			MaxIdleConnsPerHost: 4,
			IdleConnTimeout:     500 * time.Millisecond,
			DisableCompression:  true,
		}
		return c, nil
	}
	c.transport = &http.Transport{
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: stallTimeout,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     20 * time.Second,
		DisableCompression:  true,
	}
	usesTLS := false
	for url := range strings.SplitSeq(location, ",") {
		url = strings.TrimRight(strings.TrimSpace(url), "/")
		if strings.HasPrefix(url, "https://") {
			usesTLS = true
		} else if !strings.HasPrefix(url, "http://") {
			return nil, newError(ErrInvalidInput, "a location is http(s)://HOST:PORT or unix://DIRECTORY")
		}
		c.urls = append(c.urls, url)
	}
	var err error
	if usesTLS {
		c.transport.TLSClientConfig, err = withCAFile(options.TLS)
	}
	return c, err
}

// withCAFile makes a configuration trust $SESSIONDB_CA_FILE, unless it has roots of its own.
func withCAFile(given *tls.Config) (*tls.Config, error) {
	config := cmp.Or(given.Clone(), &tls.Config{})
	path := os.Getenv("SESSIONDB_CA_FILE")
	if path == "" || config.RootCAs != nil {
		return config, nil
	}
	certificates, err := os.ReadFile(path)
	if err != nil {
		return nil, newError(ErrInvalidInput, "cannot read SESSIONDB_CA_FILE: %v", err)
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, newError(ErrInvalidInput, "SESSIONDB_CA_FILE is %q, which has no PEM certificate", path)
	}
	return config, nil
}

// dialDirectory connects to the process that holds a directory.
func dialDirectory(ctx context.Context, dir string) (net.Conn, error) {
	socket := filepath.Join(dir, socketName)
	if len(socket) <= maxSocketPathBytes {
		return dialer.DialContext(ctx, "unix", socket)
	}
	connection, err := dialLongPath(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %q: %w", socket, err)
	}
	return connection, nil
}

// dialLongPath connects to a socket whose path is too long for a socket address, through a shorter
// path to the same place. On Linux that path goes through an open descriptor of the directory, so
// nothing has to be written. Elsewhere it is a temporary symbolic link.
func dialLongPath(ctx context.Context, dir string) (net.Conn, error) {
	if runtime.GOOS == "linux" {
		open, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		defer open.Close()
		return dialer.DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", open.Fd(), socketName))
	}
	socket, err := filepath.Abs(filepath.Join(dir, socketName))
	if err != nil {
		return nil, err
	}
	temporary, err := os.MkdirTemp("", "sdb")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(temporary)
	link := filepath.Join(temporary, socketName)
	if err := os.Symlink(socket, link); err != nil {
		return nil, err
	}
	return dialer.DialContext(ctx, "unix", link)
}
