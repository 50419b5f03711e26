package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/heed/heed/verdict"
)

// readError works out what an attempt that got no reply means: whether it left, and whether another could do better.
func (a *Attempt) readError(req *http.Request) {
	a.Response, a.Verdict, a.Source, a.Effect = nil, verdict.Verdict{Kind: verdict.ServerError}, FromHeed, Unknown
	if cause := context.Cause(&a.ctx); errors.As(cause, new(timeoutError)) || errors.Is(cause, errStreamEnded) {
		a.Err = cause
	}
	if refusal, ok := errors.AsType[*ProxyError](a.Err); ok {
		a.Verdict = verdict.Read(&http.Response{StatusCode: refusal.StatusCode, Header: refusal.Header}, nil, a.Ended)
		if a.Verdict.Kind == verdict.OK {
			a.Verdict = verdict.Verdict{Kind: verdict.Rejected}
		}
		a.Err, a.Source, a.Effect, a.ByProxy = refusal, FromProxy, Unsent, true
		return
	}
	if refusal := a.certificateError(req.URL.Host); refusal != nil {
		a.Err, a.Effect, a.Fatal = refusal, Unsent, true
		return
	}
	if a.neverLeft() {
		a.Effect = Unsent
	}
	a.Fatal = malformed(a.Err) || req.Context().Err() != nil || untrusted(a.Err) && a.Effect == Unsent
	a.Closed = errors.Is(a.Err, io.EOF) || errors.Is(a.Err, syscall.ECONNRESET) || says(a.Err, "http: server closed idle connection")
	a.Err = a.scrubber().Error(a.Err)
}

func (a *Attempt) neverLeft() bool {
	t := &a.trace
	// net/http dials again by itself only when nothing was written. Another transport might do so anyway.
	_, direct := a.Base.(*http.Transport)
	// A connection that is going away can turn a request down before its first header is written.
	// After a cancellation that proves nothing, since the writer may still be at work.
	unwritten := t.connected.Load() && !t.written.Load() && a.ctx.Err() == nil && (direct || says(a.Err, "net/http: cannot rewind body"))
	return unwritten || t.dialing.Load() && !t.connected.Load() || malformed(a.Err) || unprocessed.MatchString(a.Err.Error()) ||
		neverConnected(a.Err) && (direct || !t.connected.Load())
}

func neverConnected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect" || op.Op == "socks connect") || untrusted(err) || errors.As(err, new(*net.DNSError))
}

// unprocessed matches the error for an HTTP/2 stream that the server says it never began on (RFC 9113, section 8.7).
var unprocessed = regexp.MustCompile(`^(http2: Transport: cannot retry err \[)?(http2: Transport received .*GOAWAY|stream error: stream ID \d+; REFUSED_STREAM)`)

func untrusted(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}

// UnknownHost reports that the attempt did not leave because its host has no address.
func (r *Result) UnknownHost() bool {
	dns, ok := errors.AsType[*net.DNSError](r.Err)
	return ok && dns.IsNotFound && r.Effect == Unsent
}

// malformed reports a request that net/http refuses to send.
func malformed(err error) bool {
	return says(err, "net/http: invalid header", "net/http: invalid trailer", "net/http: invalid method",
		"http: invalid header", "http: invalid trailer", "http: invalid method",
		"unsupported protocol scheme", "http: no Host in request URL", "http: nil Request.")
}

// says tells the errors that net/http has no types for by how they begin.
func says(err error, starts ...string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(err.Error(), start) })
}
