// Package tracing records a transport's waits and attempts under the
// OpenTelemetry span in each request's context:
//
//	client := heed.NewClient(heed.WithEvents(tracing.Observe))
//
// An attempt's span has http.request.method, server.address, server.port, url.full,
// http.response.status_code, http.request.resend_count and error.type, and heed.scope,
// heed.verdict and heed.source. As the conventions ask, a 429 makes it an error; the
// caller's own status is left alone. A wait's span has heed.wait.basis, and an event may
// also have heed.wait.seconds and heed.message. A wait that the caller cancels gets no span.
//
// It uses that span's provider, and records nothing for a request with no span.
// Like the events, it holds no credential, query, path token or body.
package tracing

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/heed/heed"
)

const scopeName = "github.com/heed/heed/tracing"

// Observe records an event. Give it to [heed.WithEvents].
//
// Each attempt is a client span, as the HTTP semantic conventions describe it. The
// time that the call was held before it is a span named "heed.wait". Anything else,
// such as a deferral, is an event on the caller's span.
func Observe(e heed.Event) {
	caller := trace.SpanFromContext(e.Context())
	if !caller.IsRecording() {
		return
	}
	tracer := caller.TracerProvider().Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))
	began := e.Time.Add(-e.Took)
	if e.Held > 0 {
		_, wait := tracer.Start(e.Context(), "heed.wait", trace.WithTimestamp(began.Add(-e.Held)),
			trace.WithAttributes(attribute.String("heed.wait.basis", e.HeldFor)))
		wait.End(trace.WithTimestamp(began))
	}
	if e.Kind == heed.EventResponse {
		recordAttempt(tracer, &e, began)
		return
	}
	caller.AddEvent("heed."+string(e.Kind), trace.WithTimestamp(e.Time), trace.WithAttributes(details(&e)...))
}

// knownMethods are the ones that the conventions allow in a span's name.
var knownMethods = []string{"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}

func recordAttempt(tracer trace.Tracer, e *heed.Event, began time.Time) {
	method, path, _ := strings.Cut(e.Operation, " ")
	name, attributes := method, append(details(e), semconv.URLFull(e.Origin+path))
	if !slices.Contains(knownMethods, method) {
		attributes = append(attributes, semconv.HTTPRequestMethodOriginal(method))
		name, method = "HTTP", "_OTHER"
	}
	attributes = append(attributes, semconv.HTTPRequestMethodKey.String(method))
	if origin, err := url.Parse(e.Origin); err == nil {
		port, _ := strconv.Atoi(cmp.Or(origin.Port(), map[string]string{"http": "80", "https": "443"}[origin.Scheme]))
		attributes = append(attributes, semconv.ServerAddress(origin.Hostname()), semconv.ServerPort(port))
	}
	if e.Attempt > 1 {
		attributes = append(attributes, semconv.HTTPRequestResendCount(e.Attempt-1))
	}
	_, span := tracer.Start(e.Context(), name, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(began), trace.WithAttributes(attributes...))
	defer span.End(trace.WithTimestamp(e.Time))

	if e.Status == 0 {
		span.SetAttributes(semconv.ErrorTypeOther)
		span.SetStatus(codes.Error, e.Message)
		return
	}
	if span.SetAttributes(semconv.HTTPResponseStatusCode(e.Status)); e.Status >= 400 {
		span.SetAttributes(semconv.ErrorTypeKey.String(strconv.Itoa(e.Status)))
		span.SetStatus(codes.Error, "")
	}
}

// details are what heed knows that the conventions have no name for.
func details(e *heed.Event) (attributes []attribute.KeyValue) {
	for _, text := range [][2]string{
		{"heed.scope", e.Scope}, {"heed.verdict", string(e.Verdict)}, {"heed.source", string(e.Source)}, {"heed.message", e.Message},
	} {
		if text[1] != "" {
			attributes = append(attributes, attribute.String(text[0], text[1]))
		}
	}
	if e.Basis != "" {
		attributes = append(attributes, attribute.String("heed.wait.basis", e.Basis), attribute.Float64("heed.wait.seconds", e.Wait.Seconds()))
	}
	return attributes
}
