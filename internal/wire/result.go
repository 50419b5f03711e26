package wire

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/verdict"
)

// An Effect is what sending a request did.
type Effect uint8

// The effects.
const (
	Unsent   Effect = iota // it never reached the origin
	Refused                // it did, and the reply shows that nothing was done
	Answered               // the reply is the server's last word on it
	Unknown                // it may or may not have been applied
)

func (e Effect) String() string { return [...]string{"unsent", "refused", "answered", "unknown"}[e] }

// Unapplied reports that the request is known to have done nothing.
func (e Effect) Unapplied() bool { return e == Unsent || e == Refused }

// EffectOf reads a reply. No 5xx shows what was done, even one that is a limit.
func EffectOf(method string, status int, v *verdict.Verdict) Effect {
	switch {
	case v.Proxy.Made && v.Proxy.Unsent:
		return Unsent
	case status >= 500, v.Kind == verdict.ServerError && !v.Alone:
		return Unknown
	case !v.HasData && (v.Kind == verdict.Limited || v.Alone), !Reads(method) && RedirectOf(method, status) == Resend:
		return Refused
	}
	return Answered
}

// Who answered a request.
const (
	FromOrigin = "origin"
	FromProxy  = "proxy"
	FromHeed   = "heed"
	FromEither = "unknown"
)

// A Result is what came of one attempt: a Response, or else an Err.
type Result struct {
	Response *http.Response
	Err      error
	// Verdict is a server error where there was no reply.
	Verdict verdict.Verdict
	Source  string
	Effect  Effect
	// ByProxy says that the outgoing proxy answered for itself.
	ByProxy bool
	// Fatal says that another attempt would meet Err too.
	Fatal bool
	// OldToken says that it was refused for a token that can be renewed.
	OldToken bool
	// Closed says that the server closed the connection in place of a reply.
	Closed bool

	Sent, Ended time.Time
	// SentAs is the request as it left the base transport.
	SentAs *http.Request
}

// Judge sets the verdict on the reply, of which body is the start, with no credential in it.
func (r *Result) Judge(body []byte, hooks []verdict.Hook) {
	v := &r.Verdict
	if *v = verdict.Read(r.Response, body, r.Ended, hooks...); v.Reason != "" || v.Message != "" || v.Unreadable != "" {
		echoes := r.scrubber()
		v.Reason, v.Message, v.Unreadable = echoes.Text(v.Reason), echoes.Text(v.Message), echoes.Text(v.Unreadable)
	}
	r.hideName(&v.Partition)
	for i := range v.Quotas {
		r.hideName(&v.Quotas[i].Name)
	}
}

// scrubber finds the request's credentials in what the server says. Err and Verdict have been through it.
func (r *Result) scrubber() *secret.Scrubber {
	s := new(secret.Scrubber)
	s.AddRequest(r.SentAs)
	return s
}

// hideName replaces a quota's name by a digest if it may hold a credential, since names are stored and shown.
func (r *Result) hideName(name *string) {
	if len(*name) < secret.MinLength || *name == "requests" || !secret.LooksRandom(*name) && !r.scrubber().Holds(*name) {
		return
	}
	*name = fmt.Sprintf("%.4x", sha256.Sum256([]byte(*name)))
}

// Header returns as much of the header of the reply, or of a proxy's refusal, as is safe to log.
func (r *Result) Header() http.Header {
	var header http.Header
	if refusal, ok := errors.AsType[*ProxyError](r.Err); ok {
		header = refusal.Header.Clone()
	} else if r.Response != nil {
		header = r.Response.Header.Clone()
	}
	echoes := r.scrubber()
	for _, values := range header {
		for i := range values {
			values[i] = echoes.Text(values[i])
		}
	}
	return secret.Headers(header)
}

// Status is the reply's, or zero.
func (r *Result) Status() int {
	if r.Response == nil {
		return 0
	}
	return r.Response.StatusCode
}

// Cause says why the attempt did not settle the request. It holds no secret.
func (r *Result) Cause() error {
	if r.Response == nil {
		return r.Err
	}
	return fmt.Errorf("the reply was %d %s", r.Status(), cmp.Or(http.StatusText(r.Status()), "(unknown)"))
}
