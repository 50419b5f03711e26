package heed_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

func TestAWaitIsExplainedBeforeItBegins(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 1800", "Retry-After-Ms: 1000"), reply(200))
		var log bytes.Buffer
		own := 0
		c := w.caller(heed.WithMaxWait(time.Hour), heed.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		wantStatus(w.T, c.call(heed.Call{Job: "sync", Batch: "b7", OnEvent: func(heed.Event) { own++ }}, "GET /v1/users/42"), 200)

		if waits := w.heard(heed.EventWait); len(waits) != 1 || waits[0].Time.Sub(w.began) != w.latency || own != len(w.events) {
			w.Errorf("events %+v, of which the call heard %d", w.events, own)
		}
		want := `level=INFO msg="heed: wait" scope=` + w.url + ` operation="GET /v1/users/*" job=sync batch=b7 attempt=2 wait=30m0s basis=Retry-After source=origin conflict=true status=429` + "\n"
		if _, got, _ := strings.Cut(log.String(), " "); !strings.EqualFold(got, want) {
			w.Errorf("logged\n%swant\n%s", got, want)
		}
	})
}

func TestCallersBehindOneWaitShareItsEvent(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 30"), reply(200))
		c := w.caller()
		spread(100, 100, func(int) { c.succeed("GET /") })
		notable := slices.DeleteFunc(w.events, func(e heed.Event) bool { return e.Level < slog.LevelInfo })
		if len(notable) != 1 {
			w.Errorf("got %+v", notable)
		}
	})
}

func TestSecretsAppearNowhere(t *testing.T) {
	inWorld(t, store.NewMemory(), func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 1", "Set-Cookie: session=MARKER", "X-Request-Id: for-MARKER-token"), reply(500, "Location: /?key=MARKER"), dropped, reply(429, "Retry-After: 3600"))
		quoting := roundTripFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := w.RoundTrip(req)
			if err != nil {
				err = &url.Error{Op: "Get", URL: req.URL.String(), Err: err}
			}
			return resp, err
		})
		var seen bytes.Buffer
		logger := slog.New(slog.NewJSONHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug}))
		c := w.callerOver(quoting, heed.WithLogger(logger), heed.WithAttempts(0, 2), heed.WithScope(heed.Scope{Paths: []string{"/botMARKER"}, Field: "tenant"}))
		target := strings.Replace(w.url, "//", "//me:MARKER@", 1) + "/botMARKER/send?token=MARKER"
		for range 2 {
			_, err := c.RoundTrip(w.request(w.Context(), "PUT "+target, "Authorization: Bearer MARKER-token", `{"tenant":"MARKER","model":"MARKER"}`))
			if err == nil {
				w.Fatal("no error")
			}
			fmt.Fprintln(&seen, err)
		}
		status, _ := c.Status(w.Context())
		records, _ := w.store.List(w.Context(), "")
		if fmt.Fprintf(&seen, "%+v %+v %s", w.events, status, records); strings.Contains(seen.String(), "MARKER") {
			w.Errorf("a secret is in:\n%s", &seen)
		}
	})
}

func TestOneWaitIsAnnouncedOnce(t *testing.T) {
	spent := reply(200, "X-RateLimit-Limit: 100", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 5")
	for name, c := range map[string]struct {
		first, second canned
		want          int
	}{
		"a quota, then a refusal": {spent, reply(429, "Retry-After: 5"), 1},
		"two refusals":            {reply(429, "Retry-After: 1"), reply(429, "Retry-After: 1"), 1},
		"a later end":             {spent, reply(429, "Retry-After: 9"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				// Two callers, so that the second reply reaches the first only through the scope.
				one, other := w.caller(), w.caller()
				spread(40, 4, func(int) { one.succeed("GET /") }) // a cold scope sends one at a time
				w.hits, w.answer = nil, inTurn(after(50*time.Millisecond, c.second), c.first, reply(200))
				var waits int
				count := heed.Call{OnEvent: func(e heed.Event) {
					if e.Kind == heed.EventWait && e.Source == heed.SourceOrigin {
						waits++
					}
				}}
				together(func() { other.call(heed.Call{MaxWait: heed.NoWait}, "GET /") }, func() {
					time.Sleep(time.Millisecond)
					wantStatus(w.T, one.call(count, "GET /"), 200)
					wantStatus(w.T, one.call(count, "GET /"), 200)
				})
				if waits != c.want {
					w.Errorf("%d waits were announced, want %d", waits, c.want)
				}
			})
		})
	}
}
