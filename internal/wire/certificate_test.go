package wire

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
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
