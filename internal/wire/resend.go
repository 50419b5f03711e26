package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
)

// net/http sends some writes again by itself, past the gate and out of heed's sight. This file stops that.

// KeyHeader is the standard name of the header for an idempotency key.
const KeyHeader = "Idempotency-Key"

var errStreamEnded = errors.New("the server ended the HTTP/2 stream without a reply")

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func (s *Sender) blockResends(out *http.Request) {
	// Over HTTP/2 it resends a request whose stream is reset with PROTOCOL_ERROR, which does
	// not show that it was left unprocessed. Without GetBody it gives the reason instead.
	if s.Once && !s.Peer.http1.Load() {
		out.GetBody = nil
	}
	// Over HTTP/1 it resends a keyed write when a reused connection drops, if it finds the header under
	// its canonical name and can replay the body. An empty body cannot be made unreplayable without
	// changing how the request is framed, so there the header is spelt differently.
	for _, canonical := range [...]string{KeyHeader, "X-Idempotency-Key"} {
		switch values, keyed := out.Header[canonical]; {
		case !keyed || Reads(out.Method):
		case hasBody(out):
			out.GetBody = nil
		default:
			out.Header = out.Header.Clone()
			delete(out.Header, canonical)
			out.Header[strings.ToLower(canonical)] = values
		}
	}
}

// KeyIn finds an idempotency key however its header is spelt.
func KeyIn(header http.Header, name string) string {
	for spelling, values := range header {
		if strings.EqualFold(spelling, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// A trace is how far a write has got.
type trace struct {
	dialing, connected, written atomic.Bool
	streaming                   atomic.Bool // an HTTP/2 stream is waiting for its reply
	sentBefore                  atomic.Bool // it was written to another connection before the latest
	secure                      atomic.Pointer[tls.Conn]
}

// traced follows a write that must not be repeated, to learn whether it left.
// It also stops the resend of an empty body over HTTP/2, where that is not on one of the [Streams].
func (a *Attempt) traced() context.Context {
	t := &a.trace
	stopResend := func() {
		if t.streaming.Load() {
			a.cancel(errStreamEnded)
		}
	}
	return httptrace.WithClientTrace(&a.ctx, &httptrace.ClientTrace{
		GetConn: func(string) { t.dialing.Store(true); t.sentBefore.Store(t.written.Load()); stopResend() },
		GotConn: func(got httptrace.GotConnInfo) {
			secure, _ := got.Conn.(*tls.Conn)
			t.secure.Store(secure)
			t.connected.Store(true)
			stopResend()
		},
		WroteHeaderField: func(name string, _ []string) {
			if t.written.Store(true); name == ":method" {
				t.streaming.Store(true)
			}
		},
		// A base may answer a reply with another request, as digest authentication does.
		GotFirstResponseByte: func() { t.streaming.Store(false) },
		Got1xxResponse:       func(int, textproto.MIMEHeader) error { t.streaming.Store(true); return nil },
	})
}
