package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Under TLS 1.3 a client has finished its handshake, and begun its request, before
// the server has judged its certificate. A refusal then looks like a write that was
// lost, unless the server's alert is heard. This file sees that it is.

// A CertificateError reports a request that was not sent because the server refused the
// client's certificate, or wanted one, or has one that is not trusted.
type CertificateError struct{ Err error }

func (e *CertificateError) Error() string { return "heed: not sent: " + e.Err.Error() }
func (e *CertificateError) Unwrap() error { return e.Err }

// refusals are the alerts that only a handshake ends with. crypto/tls has no type for them.
var refusals = []string{
	"certificate required", "bad certificate", "unsupported certificate", "revoked certificate", "expired certificate",
	"unknown certificate", "unknown certificate authority", "access denied", "error decrypting message", "handshake failure",
}

// certificateError returns what kept the attempt from getting past the handshake, if that is a matter of certificates.
func (a *Attempt) certificateError(host string) *CertificateError {
	if a.trace.sentBefore.Load() {
		return nil
	}
	if known, ok := errors.AsType[*CertificateError](a.Err); ok {
		return known
	}
	if errors.As(a.Err, new(*tls.CertificateVerificationError)) {
		return &CertificateError{fmt.Errorf("the certificate of %s is not trusted: %w", host, a.Err)}
	}
	alert, ok := errors.AsType[*net.OpError](a.readersError())
	if !ok || alert.Op != "remote error" || !slices.Contains(refusals, strings.TrimPrefix(alert.Err.Error(), "tls: ")) {
		return nil
	}
	if base, ok := a.Base.(*http.Transport); ok && base.TLSClientConfig != nil {
		if own := base.TLSClientConfig.Certificates; len(own) == 1 && own[0].Leaf != nil {
			leaf := own[0].Leaf
			return &CertificateError{fmt.Errorf("%s refused the client certificate %q (issued by %q, valid until %s): %w",
				host, leaf.Subject, leaf.Issuer, leaf.NotAfter.Format(time.DateOnly), alert)}
		}
	}
	return &CertificateError{fmt.Errorf("%s refused the handshake, and may want a client certificate: %w", host, alert)}
}

// readersError returns the attempt's error. Where that says only that a connection
// had been closed, or could not be written to, it returns the reason, which the connection remembers.
func (a *Attempt) readersError() error {
	conn := a.trace.secure.Load()
	a.cutOff = says(a.Err, "http2: client conn could not be established")
	op, isOp := errors.AsType[*net.OpError](a.Err)
	if _, direct := a.Base.(*http.Transport); !direct || conn == nil {
		return a.Err
	}
	broken := errors.Is(a.Err, net.ErrClosed) || isOp && op.Op == "write"
	if conn.ConnectionState().NegotiatedProtocol == "h2" { // its reader may still be at work for other requests
		broken = a.cutOff
	}
	if !broken {
		return a.Err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

// lastWords is how long the reader of a broken connection has to finish.
const lastWords = 500 * time.Millisecond

// HearAlerts changes base so that a failed write does not hide what the server said before it hung up.
func HearAlerts(base *http.Transport) {
	dial := base.DialContext
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &hearingConn{Conn: conn, closed: make(chan struct{})}, nil
	}
}

// A hearingConn holds back a write's error until its reader has closed it.
type hearingConn struct {
	net.Conn
	once    sync.Once
	closed  chan struct{}
	closing atomic.Bool
}

// SetWriteDeadline is how crypto/tls begins to close. The alert that it then sends is
// not worth a wait, and by its size cannot be told from a short body.
func (c *hearingConn) SetWriteDeadline(t time.Time) error {
	c.closing.Store(!t.IsZero())
	return c.Conn.SetWriteDeadline(t)
}

func (c *hearingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !c.closing.Load() {
		select {
		case <-c.closed:
		case <-time.After(lastWords):
		}
	}
	return n, err
}

func (c *hearingConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
