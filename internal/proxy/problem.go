package proxy

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"
)

// The error types of RFC 9209 that the sidecar uses. All but the last two say
// that the upstream did not act on the request.
const (
	causeRequest     = "http_request_error"
	causeDenied      = "http_request_denied"
	causeFull        = "connection_limit_reached"
	causeDNS         = "dns_error"
	causeRefused     = "connection_refused"
	causeNoConnect   = "connection_timeout"
	causeCertificate = "tls_certificate_error"
	causeUnavailable = "destination_unavailable"

	causeTerminated = "connection_terminated"
	causeTimeout    = "http_response_timeout"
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
	cause   string
	code    string
	message string
	retryAt time.Time // zero if waiting will not help
}

func denied(status int, message string) *problem {
	return &problem{status: status, cause: causeDenied, code: "denied", message: message}
}

func invalid(message string) *problem {
	return &problem{status: http.StatusBadRequest, cause: causeRequest, code: "invalid", message: message}
}

func busy(message string) *problem {
	return &problem{status: http.StatusServiceUnavailable, cause: causeFull, code: "busy", message: message, retryAt: time.Now().Add(time.Second / 2)}
}

func unknown(err error, message string) *problem {
	if timedOut(err) {
		return &problem{status: http.StatusGatewayTimeout, cause: causeTimeout, code: "uncertain", message: message}
	}
	return &problem{status: http.StatusBadGateway, cause: causeTerminated, code: "uncertain", message: message}
}

func unsent(err error, message string) *problem {
	p := &problem{status: http.StatusBadGateway, cause: causeUnavailable, code: "unreachable", message: "not sent: " + message}
	switch {
	case errors.As(err, new(*net.DNSError)):
		p.cause = causeDNS
	case errors.As(err, new(*tls.CertificateVerificationError)):
		p.cause = causeCertificate
	case errors.Is(err, syscall.ECONNREFUSED):
		p.cause = causeRefused
	case timedOut(err):
		p.status, p.cause = http.StatusGatewayTimeout, causeNoConnect
	}
	return p
}

func timedOut(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

func (p *problem) outcome() string {
	if p.cause == causeTerminated || p.cause == causeTimeout {
		return outcomeUnknown
	}
	return outcomeUnsent
}

func (p *problem) setHeaders(header http.Header) {
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store")
	header.Add("Proxy-Status", "heed;error="+p.cause+`;details="`+p.code+`"`)
	header.Set(headerOutcome, p.outcome())
	// Only a busy or stopping sidecar has left the retrying undone.
	adviseRetry(header, p.cause == causeFull)
	if !p.retryAt.IsZero() {
		setRetryAfter(header, time.Until(p.retryAt))
	}
	if p.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", headerToken)
	}
}

// body has the shape in which most SDKs look for an error's message.
func (p *problem) body() []byte {
	text, _ := json.Marshal(map[string]any{"error": map[string]string{ // strings always marshal
		"type":    "heed",
		"code":    p.code,
		"outcome": p.outcome(),
		"message": "heed: " + p.message,
	}})
	return append(text, '\n')
}
