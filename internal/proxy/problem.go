package proxy

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/secret"
)

// headerOutcome repeats what Proxy-Status says, for callers with no parser for it.
const (
	headerOutcome  = "Heed-Outcome"
	outcomeUnsent  = "not-sent"
	outcomeUnknown = "unknown"
)

// A problem is a reply that the sidecar makes itself.
type problem struct {
	status  int
	cause   string // an error type of RFC 9209
	code    string
	message string
	retryAt time.Time // zero if waiting will not help
}

func denied(status int, message string) *problem {
	return &problem{status: status, cause: "http_request_denied", code: "denied", message: message}
}

func invalid(message string) *problem {
	return &problem{status: http.StatusBadRequest, cause: "http_request_error", code: "invalid", message: message}
}

func busy(message string) *problem {
	return &problem{http.StatusServiceUnavailable, "connection_limit_reached", "busy", message, time.Now().Add(time.Second / 2)}
}

// explain turns the error that a call ended in into a reply.
func explain(err error, report *heed.Report) *problem {
	message := strings.TrimPrefix(secret.Error(err).Error(), "heed: ")
	var deferred *heed.DeferredError
	switch {
	case errors.As(err, new(*heed.UncertainError)):
		return unanswered(err, true, message+". Ask the API before you send it again", time.Time{})
	case errors.As(err, &deferred):
		return &problem{http.StatusTooManyRequests, "http_request_error", "deferred", message, deferred.Until}
	case errors.As(err, new(*heed.ReviewError)):
		return &problem{status: http.StatusServiceUnavailable, cause: "destination_unavailable", code: "review", message: message}
	case errors.As(err, new(*heed.CostError)):
		return invalid(message)
	case errors.Is(err, heed.ErrStopped), errors.Is(err, context.Canceled):
		return busy("the sidecar is stopping: send the request again")
	}
	return unanswered(err, !report.Effect.Unapplied(), message, report.RetryAt)
}

// unanswered is the problem of a request that got no reply, and may or may not have been sent.
func unanswered(err error, sent bool, message string, retryAt time.Time) *problem {
	p := &problem{http.StatusBadGateway, "destination_unavailable", "unreachable", "not sent: " + message, retryAt}
	var timeout interface{ Timeout() bool }
	timedOut := errors.As(err, &timeout) && timeout.Timeout()
	switch {
	case sent && timedOut:
		return &problem{http.StatusGatewayTimeout, "http_response_timeout", "uncertain", message, retryAt}
	case sent:
		return &problem{http.StatusBadGateway, "connection_terminated", "uncertain", message, retryAt}
	case errors.As(err, new(*net.DNSError)):
		p.cause = "dns_error"
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(*heed.CertificateError)):
		p.cause = "tls_certificate_error"
	case errors.Is(err, syscall.ECONNREFUSED):
		p.cause = "connection_refused"
	case timedOut:
		p.status, p.cause = http.StatusGatewayTimeout, "connection_timeout"
	}
	return p
}

// refuse answers with p, in the shape in which most SDKs look for an error's message.
func (x *exchange) refuse(p *problem) {
	outcome := outcomeUnsent
	if p.code == "uncertain" {
		outcome = outcomeUnknown
	}
	body, _ := json.Marshal(map[string]any{"error": map[string]string{ // strings always marshal
		"type": "heed", "code": p.code, "outcome": outcome, "message": "heed: " + p.message,
	}})
	header := x.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	header.Set("Cache-Control", "no-store")
	header.Add("Proxy-Status", "heed;error="+p.cause+`;details="`+p.code+`"`)
	header.Set(headerOutcome, outcome)
	adviseRetry(header, p.code == "busy", p.retryAt) // only then has the retrying been left undone
	if p.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", headerToken)
	}
	x.failed = true
	x.beginReply(header)
	x.w.WriteHeader(p.status)
	_, _ = x.w.Write(append(body, '\n')) // fails only if the caller has gone
}
