package sessiondb_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/adk/v2/session"

	sessiondb "sessiondb/clients/go"
)

// frontOf returns a proxy to a real server. It has not been started.
func frontOf(t *testing.T) *httptest.Server {
	address, _ := serve(t, t.TempDir(), "127.0.0.1:0")
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(address)))
	front := httptest.NewUnstartedServer(proxy)
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorLog = front.Config.ErrorLog
	t.Cleanup(front.Close)
	return front
}

func TestTheCAFileIsTrusted(t *testing.T) {
	front, path := frontOf(t), filepath.Join(t.TempDir(), "ca.pem")
	front.StartTLS()
	createWith := func(config *tls.Config) string {
		service, err := sessiondb.New(front.URL, sessiondb.Options{Token: token, TLS: config})
		if err == nil {
			_, err = service.Create(t.Context(), &session.CreateRequest{AppName: "app", UserID: "user"})
		}
		return kindOf(err)
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	check(t, os.WriteFile(path, certificate, 0o600))
	for name, c := range map[string]struct {
		file   string
		config *tls.Config
		want   string
	}{
		"no file":                  {"", nil, "unavailable"},
		"the file":                 {path, nil, "ok"},
		"other settings beside it": {path, &tls.Config{MinVersion: tls.VersionTLS13}, "ok"},
		"roots that replace it":    {path, &tls.Config{RootCAs: x509.NewCertPool()}, "unavailable"},
		"a missing file":           {path + ".missing", nil, "invalid_input"},
		"a file of something else": {"go.mod", nil, "invalid_input"},
	} {
		t.Setenv("SESSIONDB_CA_FILE", c.file)
		if got := createWith(c.config); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestADirectoryWithALongPathIsReached(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 50))
	service := must(sessiondb.New("unix://"+dir, sessiondb.Options{}))
	_, err := service.List(t.Context(), &session.ListRequest{AppName: "app"})
	if !errors.Is(err, sessiondb.ErrUnavailable) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
	held := must(os.MkdirTemp("", "sdb"))
	t.Cleanup(func() { os.RemoveAll(held) })
	serve(t, held, "127.0.0.1:0")
	check(t, os.Symlink(held, dir))
	checkInStep(t, service, create(t, service), 0)
}

func TestKeptConnectionsMayBeClosedAtAnyMoment(t *testing.T) {
	front := frontOf(t)
	front.Start()
	service := must(sessiondb.New(front.URL, sessiondb.Options{Token: token}))
	handle := create(t, service)
	for range 50 {
		go front.CloseClientConnections()
		check(t, service.AppendEvent(t.Context(), handle, &session.Event{}))
	}
	checkInStep(t, service, handle, 50)
}
