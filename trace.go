package heed

import (
	"context"
	"errors"
	"net/http/httptrace"
	"net/textproto"
)

var errStreamEnded = errors.New("the server ended the HTTP/2 stream without a reply")

// traced follows a write that must not be repeated, to learn whether it left
// and to stop net/http from sending it again.
//
// Over HTTP/2, net/http resends a request whose stream is reset with
// PROTOCOL_ERROR, which does not show that it was left unprocessed. Clearing
// GetBody prevents that and keeps the reason, but does nothing for an empty
// body. That resend is stopped here, where a harmless one after GOAWAY looks the same.
func (a *attempt) traced() context.Context {
	stopResend := func() {
		if a.streaming.Load() {
			a.cancel(errStreamEnded)
		}
	}
	return httptrace.WithClientTrace(a, &httptrace.ClientTrace{
		GetConn: func(string) { a.dialing.Store(true); stopResend() },
		GotConn: func(httptrace.GotConnInfo) { a.connected.Store(true); stopResend() },
		WroteHeaderField: func(name string, _ []string) {
			if name == ":method" {
				a.streaming.Store(true)
			}
		},
		// A base may answer a reply with another request, as digest authentication does.
		GotFirstResponseByte: func() { a.streaming.Store(false) },
		Got1xxResponse:       func(int, textproto.MIMEHeader) error { a.streaming.Store(true); return nil },
	})
}
