package heed_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

func TestADeferralUnwrapsItsCause(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.answer = dropped
		r := w.caller().call(heed.Call{MaxWait: heed.NoWait}, "GET /")
		if _ = wantError[*heed.DeferredError](w.T, r); !errors.Is(r.err, errDropped) || os.IsTimeout(r.err) {
			w.Errorf("got %v, want it to match the dropped connection and no timeout", r.err)
		}
	})
}

func TestTimeoutsSaySo(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		wantTimeout := func(name string, r result) {
			if timeout, ok := errors.AsType[net.Error](r.err); !ok || !timeout.Timeout() || !os.IsTimeout(r.err) {
				w.Errorf("%s: %v is no timeout", name, r.err)
			}
		}
		within := func(d time.Duration) context.Context {
			ctx, cancel := context.WithTimeoutCause(w.Context(), d, errors.New("too slow"))
			w.Cleanup(cancel)
			return ctx
		}
		w.answer = after(time.Hour, reply(200))
		for name, r := range map[string]result{
			"attempt": w.caller(heed.WithAttemptTimeout(time.Second)).send("POST " + newURL()),
			"context": w.caller().do(w.request(within(time.Second), "POST "+newURL())),
			"client":  resultOf((&http.Client{Transport: w.caller(), Timeout: time.Second}).Post(newURL(), "", nil)),
		} {
			_ = wantError[*heed.UncertainError](w.T, r)
			wantTimeout(name, r)
		}
		w.answer = reply(429, "Retry-After: 60")
		wantTimeout("deferred", w.caller().do(w.request(within(time.Second), "GET /")))

		w.answer = dropped
		if r := w.caller().send("POST " + newURL()); r.err == nil || os.IsTimeout(r.err) {
			w.Errorf("a dropped write gave %v", r.err)
		}
	})
}

func TestHalfARateIsAnError(t *testing.T) {
	inWorld(t, store.NewMemory(), func(w *world) {
		for _, opt := range []heed.Option{
			heed.WithRate(heed.Rate{Count: 2}), heed.WithRate(heed.Rate{Per: time.Second}), heed.WithRate(heed.Rate{Count: -1, Per: time.Second}),
			heed.For("other.test", heed.WithRate(heed.Rate{Count: 2})),
		} {
			if r := w.caller(opt, heed.For("third.test")).send("GET /"); r.err == nil || !strings.Contains(r.err.Error(), "Per: time.Second") {
				w.Errorf("got %v, want to be told how to write a rate", r.err)
			}
		}
		w.wantHits(0)
		w.caller(heed.WithRate(heed.Rate{})).succeed("GET /")
	})
}

func TestAReplacedDefaultTransportIsUsed(t *testing.T) {
	var served, wrapped, prepared int
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }))
	defer server.Close()
	original := http.DefaultTransport
	defer func() { http.DefaultTransport = original }()
	wrap := func(inner http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) { wrapped++; return inner.RoundTrip(req) })
	}
	client := heed.NewClient(heed.WithPrepare(func(*http.Request) error { prepared++; return nil }))
	dialling := &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		wrapped++
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
	for _, c := range []struct {
		name              string
		replacement       http.RoundTripper
		wrapped, prepared int
	}{
		{"a wrapper", wrap(original), 1, 1},
		{"another transport", dialling, 1, 1},
		{"the original again", original, 0, 1},
		{"heed itself", client.Transport, 0, 1},
		{"a wrapper round heed, which it finds out", wrap(client.Transport), 1, 2},
		{"the same, once it knows", wrap(client.Transport), 0, 1},
	} {
		http.DefaultTransport, served, wrapped, prepared = c.replacement, 0, 0, 0
		wantStatus(t, resultOf(client.Get(server.URL)), 200)
		if client.CloseIdleConnections(); served != 1 || wrapped != c.wrapped || prepared != c.prepared {
			t.Errorf("%s: served %d, wrapped %d, prepared %d", c.name, served, wrapped, prepared)
		}
	}
}

type traceKey struct{}

// traceLog is a log handler that keeps what each record's context has under traceKey.
type traceLog struct {
	slog.Handler
	seen *[]any
}

func (traceLog) Enabled(context.Context, slog.Level) bool { return true }

func (l traceLog) Handle(ctx context.Context, _ slog.Record) error {
	*l.seen = append(*l.seen, ctx.Value(traceKey{}))
	return nil
}

func TestEventsAndLogsCarryTheRequestsContext(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 1"), reply(200))
		var seen []any
		w.caller(heed.WithLogger(slog.New(traceLog{seen: &seen}))).do(w.request(context.WithValue(w.Context(), traceKey{}, 7), "GET /"))
		if len(w.events) < 3 {
			w.Fatalf("got %+v, want two responses and a wait", w.events)
		}
		for i, e := range w.events {
			if e.Context().Value(traceKey{}) != 7 || seen[i] != 7 {
				w.Errorf("the %s event has lost its context", e.Kind)
			}
		}
	})
}

func TestWorkspacesWithTokensInTheFormAreApart(t *testing.T) {
	inWorlds(t, func(w *world) {
		const form, first, second = "Content-Type: application/x-www-form-urlencoded", "token=xoxb-1-0123456789", "token=xoxb-2-0123456789"
		w.answer = either(func(h *hit) bool { return strings.Contains(h.body, first) }, reply(429, "Retry-After: 3600"), reply(200))
		c := w.caller()
		for _, text := range []string{"a", "b"} {
			_ = wantError[*heed.DeferredError](w.T, c.send("POST /api/chat.postMessage", form, first+"&text="+text))
		}
		c.succeed("POST /api/chat.postMessage", form, "text=a&"+second)
		w.wantHits(2)
	})
}
