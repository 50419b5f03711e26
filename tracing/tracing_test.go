package tracing

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

const latency = 20 * time.Millisecond

// A rig is an API that gives each status in turn and the last for ever. Zero is no reply.
type rig struct {
	statuses []int
	client   *http.Client
	tracer   trace.Tracer
	exporter *tracetest.InMemoryExporter
}

func newRig(statuses ...int) *rig {
	r := &rig{statuses: statuses, exporter: tracetest.NewInMemoryExporter()}
	r.tracer = sdk.NewTracerProvider(sdk.WithSyncer(r.exporter)).Tracer("test")
	r.client = &http.Client{Transport: heed.NewTransport(r, heed.WithStore(store.NewMemory()), heed.WithEvents(Observe))}
	return r
}

func (r *rig) RoundTrip(*http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: r.statuses[0], Header: http.Header{}, Body: http.NoBody}
	if len(r.statuses) > 1 {
		r.statuses = r.statuses[1:]
	}
	switch time.Sleep(latency); resp.StatusCode {
	case 0:
		return nil, errors.New("connection reset")
	case http.StatusTooManyRequests:
		resp.Header.Set("Retry-After", "30")
	}
	return resp, nil
}

// call sends a request under a span of its own, and returns that span and its children.
func (r *rig) call(ctx context.Context, method string) (caller tracetest.SpanStub, children tracetest.SpanStubs) {
	ctx, span := r.tracer.Start(ctx, "caller")
	req, _ := http.NewRequestWithContext(ctx, method, "https://me:SECRET@api.test/v1/users/SECRET?token=SECRET", nil)
	if resp, err := r.client.Do(req); err == nil {
		resp.Body.Close()
	}
	span.End()
	for _, s := range r.exporter.GetSpans() {
		if s.SpanContext.Equal(span.SpanContext()) {
			caller = s
		} else if s.Parent.Equal(span.SpanContext()) {
			children = append(children, s)
		}
	}
	return caller, children
}

// want checks attributes, written as key=value. One with no value must be absent.
func want(t *testing.T, attributes []attribute.KeyValue, pairs ...string) {
	t.Helper()
	got := map[string]string{}
	for _, a := range attributes {
		got[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	for _, pair := range pairs {
		if key, value, _ := strings.Cut(pair, "="); got[key] != value {
			t.Errorf("%s is %q, want %q", key, got[key], value)
		}
	}
	if strings.Contains(fmt.Sprint(got), "SECRET") {
		t.Errorf("a secret is in %v", got)
	}
}

func wantNames(t *testing.T, spans tracetest.SpanStubs, names ...string) {
	t.Helper()
	if !slices.EqualFunc(spans, names, func(s tracetest.SpanStub, name string) bool { return s.Name == name }) {
		t.Fatalf("got %d spans, want %q: %+v", len(spans), names, spans)
	}
}

func TestAttemptsAndWaitsFillTheCallersSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, spans := newRig(429, 0, 200).call(t.Context(), "GET")
		wantNames(t, spans, "GET", "heed.wait", "GET", "heed.wait", "GET")
		at := caller.StartTime
		for _, s := range spans {
			if !s.StartTime.Equal(at) {
				t.Errorf("%s begins %v after what came before", s.Name, s.StartTime.Sub(at))
			}
			at = s.EndTime
		}
		if waited := spans[1].EndTime.Sub(spans[1].StartTime); !at.Equal(caller.EndTime) || waited < 30*time.Second {
			t.Errorf("the spans end at %v of %v, with a wait of %v", at, caller.EndTime, waited)
		}
		for i, status := range map[int]codes.Code{0: codes.Error, 2: codes.Error, 4: codes.Unset} {
			want(t, spans[i].Attributes, "http.request.method=GET", "server.address=api.test", "server.port=443", "url.full=https://api.test/v1/users/*")
			if spans[i].SpanKind != trace.SpanKindClient || spans[i].Status.Code != status {
				t.Errorf("span %d is of kind %v with status %v", i, spans[i].SpanKind, spans[i].Status)
			}
		}
		want(t, spans[0].Attributes, "http.response.status_code=429", "error.type=429", "http.request.resend_count=", "heed.verdict=limited")
		want(t, spans[1].Attributes, "heed.wait.basis=Retry-After")
		want(t, spans[2].Attributes, "http.response.status_code=", "error.type=_OTHER", "http.request.resend_count=1")
		want(t, spans[3].Attributes, "heed.wait.basis="+heed.BasisError)
		want(t, spans[4].Attributes, "http.response.status_code=200", "error.type=", "http.request.resend_count=2")
		want(t, caller.Events[0].Attributes, "heed.wait.seconds=30", "heed.source=origin")
		if caller.Status.Code != codes.Unset {
			t.Errorf("the caller's status is %v", caller.Status)
		}
	})
}

func TestACallBehindAnothersWaitShowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(429, 200)
		go r.call(t.Context(), "GET")
		time.Sleep(10 * time.Second)
		_, spans := r.call(t.Context(), "GET")
		wantNames(t, spans, "heed.wait", "GET")
		want(t, spans[0].Attributes, "heed.wait.basis=Retry-After")
		if waited := spans[0].EndTime.Sub(spans[0].StartTime); waited < 20*time.Second || waited > 22*time.Second {
			t.Errorf("it waited %v, want the last 20s", waited)
		}
		time.Sleep(time.Minute)
	})
}

func TestHowACallEndedIsAnEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deferred, _ := newRig(429).call(heed.WithCall(t.Context(), heed.Call{MaxWait: time.Second}), "GET")
		uncertain, spans := newRig(0).call(t.Context(), "PURGE")
		for name, caller := range map[string]tracetest.SpanStub{"heed.deferred": deferred, "heed.uncertain": uncertain} {
			if len(caller.Events) != 1 || caller.Events[0].Name != name {
				t.Errorf("got %+v, want %s", caller.Events, name)
			}
		}
		wantNames(t, spans, "HTTP")
		want(t, spans[0].Attributes, "http.request.method=_OTHER", "http.request.method_original=PURGE")
	})
}
