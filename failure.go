package heed

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/heed/heed/verdict"
)

// readError works out what an attempt that got no reply means: whether it left, and whether another could do better.
func (a *attempt) readError() {
	x := a.x
	a.verdict, a.source = verdict.Verdict{Kind: verdict.ServerError}, SourceHeed
	if timeout, ok := errors.AsType[timeoutError](context.Cause(a.Context)); ok {
		a.err = timeout
	} else if errors.Is(context.Cause(a.Context), errStreamEnded) {
		a.err = errStreamEnded
	}

	if refusal, ok := errors.AsType[*ProxyError](a.err); ok {
		a.verdict = verdict.Read(&http.Response{StatusCode: refusal.StatusCode, Header: refusal.Header}, nil, a.ended)
		if a.verdict.Kind == verdict.OK {
			a.verdict = verdict.Verdict{Kind: verdict.Rejected}
		}
		a.err, a.source, a.unsent, a.byProxy = refusal, SourceProxy, true, true
		return
	}
	_, direct := x.transport.baseFor(nil).(*http.Transport)
	never := a.dialing.Load() && !a.connected.Load()
	// net/http dials again by itself only when nothing was written. Another transport might do so anyway.
	a.unsent = never || unprocessed(a.err) || neverConnected(a.err) && (direct || !a.connected.Load())

	switch {
	case heldBack(a.err), malformed(a.err):
		a.unsent, a.fatal = true, true
	case x.req.Context().Err() != nil:
		a.fatal = true
	case untrusted(a.err), unknownHost(a.err) && !x.scope.everAccepted():
		a.fatal = a.unsent
	}
}

func neverConnected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect" || op.Op == "socks connect") || untrusted(err) || errors.As(err, new(*net.DNSError))
}

// unprocessed reports an HTTP/2 stream that the server says it never began on
// (RFC 9113, section 8.7), and that net/http was not allowed to send again itself.
func unprocessed(err error) bool {
	reason, ok := strings.CutPrefix(err.Error(), "http2: Transport: cannot retry err ")
	return ok && (strings.Contains(reason, "graceful shutdown GOAWAY") || strings.Contains(reason, "REFUSED_STREAM"))
}

func untrusted(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}

func unknownHost(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}

// heldBack reports that a heed transport underneath did not send the request.
func heldBack(err error) bool {
	return errors.Is(err, ErrStopped) || errors.As(err, new(*DeferredError)) || errors.As(err, new(*ReviewError)) || errors.As(err, new(*CostError))
}

// malformed reports a request that net/http refuses to send. It has no types for these errors.
func malformed(err error) bool {
	return slices.ContainsFunc([]string{
		"net/http: invalid header", "net/http: invalid trailer", "net/http: invalid method",
		"unsupported protocol scheme", "http: no Host in request URL", "http: nil Request.",
	}, func(prefix string) bool { return strings.HasPrefix(err.Error(), prefix) })
}

func (s *shared) everAccepted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Accepted > 0
}
