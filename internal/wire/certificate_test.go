package wire

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// net/http reports a failed write of the body in place of the alert that its reader heard.
func TestAFailedWriteDoesNotHideARefusedHandshake(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS13}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	base := server.Client().Transport.(*http.Transport)
	conn, err := tls.Dial("tcp", server.Listener.Addr().String(), base.TLSClientConfig)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	a := Attempt{Sender: &Sender{Base: base}}
	a.Err = &net.OpError{Op: "write", Err: syscall.ECONNRESET}
	a.trace.secure.Store(conn)
	if a.certificateError("api") == nil {
		t.Error("the write is taken for one that may have been applied")
	}
}

// net/http gives no reason when the alert closes an HTTP/2 connection before its first request has begun.
func TestAnEarlyAlertOverHTTP2IsHeard(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS13}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		for got.Conn.SetReadDeadline(time.Time{}) == nil { // until it has been closed
			time.Sleep(time.Millisecond)
		}
	}})
	for method, attempts := range map[string]int{http.MethodPost: 1, http.MethodGet: 2} {
		req, err := http.NewRequestWithContext(ctx, method, server.URL, strings.NewReader("a"))
		if err != nil {
			t.Fatal(err)
		}
		sender := Sender{Base: server.Client().Transport, Peer: &Peer{}, Once: method == http.MethodPost, Timeout: time.Minute}
		var a *Attempt
		for range attempts {
			a = sender.Send(req, false)
		}
		if !errors.As(a.Err, new(*CertificateError)) || a.Effect != Unsent {
			t.Errorf("%s: got %v, with the effect %v", method, a.Err, a.Effect)
		}
	}
}

func TestOnlyAClosingWriteFailsBeforeTheReaderHasFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		far.Close()
		conn := &hearingConn{Conn: near, closed: make(chan struct{})}
		for _, want := range []time.Duration{lastWords, 0} {
			start := time.Now()
			if _, err := conn.Write([]byte("a")); err == nil || time.Since(start) != want {
				t.Errorf("got %v after %v, want an error after %v", err, time.Since(start), want)
			}
			_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		}
	})
}
