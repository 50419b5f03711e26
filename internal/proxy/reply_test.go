package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/spool"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

// pausedSidecar has been told to wait five minutes, in the scope with no credential.
func pausedSidecar(t *testing.T, config Config) *sidecar {
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, n int64) {
		switch {
		case n == 1:
			refuse(w, "300")
		case r.Header.Get("Authorization") == "":
			t.Error("a request was sent into the wait")
		}
	})
	s := start(t, up.URL, config)
	s.get(t, "/").want(t, http.StatusTooManyRequests, "deferred")
	return s
}

func wantDeferral(t *testing.T, r reply) {
	t.Helper()
	r.want(t, http.StatusTooManyRequests, "deferred")
	r.wantProxy(t, notSent)
	r.wantHeader(t, "X-Should-Retry", "false")
	r.wantHeader(t, headerOutcome, outcomeUnsent)
	if v := r.verdict(); v.Kind != verdict.Limited || v.Wait < 270*time.Second || v.Wait > 310*time.Second {
		t.Errorf("the deferral reads as %s with a wait of %v", v.Kind, v.Wait)
	}
}

func TestAWaitThatDoesNotFit(t *testing.T) {
	t.Parallel()
	s := pausedSidecar(t, Config{})
	for _, patience := range []string{"0", "1", "4m"} {
		wantDeferral(t, s.post(t, "Heed-Max-Wait", patience))
	}
	s.get(t, "/", "Authorization", "Bearer other").want(t, http.StatusOK, "")
}

func TestANamedScopeJoinsCredentials(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, _ *http.Request, _ int64) { refuse(w, "300") })
	s := startFor(t, up.URL)
	for _, token := range []string{"Bearer a", "Bearer b"} {
		wantDeferral(t, s.get(t, "/", "Heed-Scope", "account", "Authorization", token))
	}
	up.wantHits(t, 1)
}

func TestCost(t *testing.T) {
	t.Parallel()
	up := newAPI(t, answerOK)
	s := startFor(t, up.URL, heed.WithRate(heed.Rate{Count: 100, Per: time.Hour, Weighted: true}))
	s.get(t, "/", "Heed-Cost", "150").want(t, http.StatusBadRequest, "costs 150")
	s.get(t, "/", "Heed-Cost", "60").want(t, http.StatusOK, "ok")
	s.get(t, "/", "Heed-Cost", "60").want(t, http.StatusTooManyRequests, "deferred")
	up.wantHits(t, 1)
}

func TestTheQueueIsBoundedAndPlacesAreGivenBack(t *testing.T) {
	t.Parallel()
	s := pausedSidecar(t, Config{Queue: 3})
	ctx, hangUp := context.WithCancel(t.Context())
	for _, size := range []int{0, 10, 4 * spool.InMemory} {
		go do(request(ctx, http.MethodPost, s.url, bytes.NewReader(make([]byte, size)), "Heed-Max-Wait", "1h"))
	}
	s.awaitPending(t, 3)
	wantDeferral(t, s.get(t, "/", "Heed-Max-Wait", "1h"))
	s.get(t, "/", "Authorization", "Bearer other").want(t, http.StatusOK, "")

	s.pending.Add(beyondQueue)
	r := s.get(t, "/", "Authorization", "Bearer other")
	r.want(t, http.StatusServiceUnavailable, "busy")
	r.wantProxy(t, notSent)
	s.pending.Add(-beyondQueue)

	hangUp()
	s.awaitPending(t, 0)
}

func TestDrain(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.Method == http.MethodGet {
			refuse(w, "100")
			return
		}
		<-finish
	})
	s := startFor(t, up.URL)
	waiting, inFlight, stopped := make(chan reply), make(chan reply), make(chan error)
	go func() { waiting <- s.get(t, "/") }()
	go func() { inFlight <- s.post(t, "Authorization", "Bearer other") }()
	testenv.Eventually(t, 30*time.Second, "both are sent", func() bool { return up.hits.Load() == 2 })
	go func() { stopped <- s.stop() }()

	r := <-waiting
	close(finish)
	r.want(t, http.StatusServiceUnavailable, "stopping")
	r.wantProxy(t, notSent)
	(<-inFlight).want(t, http.StatusOK, "")
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestAWriteThatOutlastsTheDrainIsUncertain(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(_ http.ResponseWriter, r *http.Request, _ int64) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	s := start(t, up.URL, Config{Drain: time.Millisecond})
	inFlight := make(chan reply)
	go func() { inFlight <- s.post(t) }()
	testenv.Eventually(t, 30*time.Second, "it is sent", func() bool { return up.hits.Load() == 1 })
	if err := s.stop(); !errors.Is(err, errDrainCut) {
		t.Errorf("Serve = %v", err)
	}
	(<-inFlight).wantProxy(t, notKnown)
}

func failWith(status int, body string, headers ...string) func(http.ResponseWriter, *http.Request, int64) {
	return func(w http.ResponseWriter, _ *http.Request, _ int64) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// The sidecar makes at most two attempts in these.
var failures = map[string]struct {
	method   string
	handle   func(http.ResponseWriter, *http.Request, int64) // nil: nothing is listening
	keys     bool                                            // the sidecar makes up idempotency keys
	attempts int64

	status int
	text   string
	proxy  verdict.Proxy
	retry  string      // X-Should-Retry
	states []job.State // what heed's library may make of it
}{
	"a write with no reply": {
		method: "POST", handle: dropReply, attempts: 1,
		status: 502, text: "uncertain", proxy: notKnown, retry: "false", states: []job.State{job.Uncertain},
	},
	"a write that gets a 503": {
		method: "POST", handle: failWith(503, "oops", "X-Should-Retry", "true"), attempts: 1,
		status: 503, text: "oops", proxy: passedOn, retry: "false", states: []job.State{job.Uncertain},
	},
	"a write that is never sent": {
		method: "POST",
		status: 502, text: "not sent", proxy: notSent, retry: "false", states: []job.State{job.Pending},
	},
	"a write that is deferred": {
		method: "POST", handle: failWith(429, "", "Retry-After", "300"), attempts: 1,
		status: 429, text: "deferred", proxy: notSent, retry: "false", states: []job.State{job.Pending},
	},
	"a write that is always refused": {
		method: "POST", handle: failWith(429, "slow down", "Retry-After", "0.01"), attempts: 2,
		status: 429, text: "slow down", proxy: passedOn, retry: "false", states: []job.State{job.Pending},
	},
	"a write under the sidecar's key that is lost and then deferred": {
		method: "POST", keys: true, attempts: 2,
		handle: func(w http.ResponseWriter, r *http.Request, n int64) {
			if n == 1 {
				dropReply(w, r, n)
			}
			refuse(w, "300")
		},
		status: 502, text: "uncertain", proxy: notKnown, retry: "false", states: []job.State{job.Uncertain},
	},
	"a read that always gets a 500": {
		method: "GET", handle: failWith(500, "the reason"), attempts: 2,
		status: 500, text: "the reason", proxy: passedOn, retry: "false", states: []job.State{job.Failed, job.Pending},
	},
	"an unreadable wait": {
		method: "GET", handle: failWith(429, "slow down", "Retry-After", "soon"), attempts: 1,
		status: 429, text: "slow down", proxy: passedOn, retry: "false", states: []job.State{job.Pending},
	},
	"the upstream's own final 429": {
		method: "POST", handle: failWith(429, "never", "X-Should-Retry", "false"), attempts: 1,
		status: 429, text: "never", proxy: passedOn, retry: "false", states: []job.State{job.Failed},
	},
	"a 404": {
		method: "GET", handle: failWith(404, "no such"), attempts: 1,
		status: 404, text: "no such", proxy: passedOn, states: []job.State{job.Failed},
	},
}

func TestFailures(t *testing.T) {
	t.Parallel()
	for name, c := range failures {
		setUp := func(t *testing.T) (*api, *http.Request) {
			up, opts := newAPI(t, c.handle), []heed.Option{heed.WithAttempts(2, 2)}
			base := up.URL
			if c.handle == nil {
				base = "http://user:SECRET@" + testenv.FreeAddr(t)
			}
			if c.keys {
				opts = append(opts, heed.WithIdempotencyKeys("Idempotency-Key"))
			}
			return up, request(t.Context(), c.method, startFor(t, base, opts...).url+"/botSECRET/send?key=SECRET", strings.NewReader("x"))
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up, req := setUp(t)
			r := do(req)
			r.want(t, c.status, c.text)
			r.wantProxy(t, c.proxy)
			r.wantHeader(t, "X-Should-Retry", c.retry)
			if unknown := r.Header.Get(headerOutcome) == outcomeUnknown; unknown != (c.states[0] == job.Uncertain) {
				t.Errorf("%s is %q", headerOutcome, r.Header.Get(headerOutcome))
			}
			if all := fmt.Sprint(r.Header, r.text); strings.Contains(all, "SECRET") {
				t.Errorf("a secret shows in %s", all)
			}
			up.wantHits(t, c.attempts)
		})
		t.Run(name+" under the library", func(t *testing.T) {
			t.Parallel()
			up, req := setUp(t)
			var report heed.Report
			resp, err := newTransport(t, plain).RoundTrip(req.WithContext(heed.WithCall(t.Context(), heed.Call{Report: &report})))
			if err == nil {
				defer resp.Body.Close()
			}
			if o := job.Judge(resp, err, report); !slices.Contains(c.states, o.State) || o.Attempts != 1 {
				t.Errorf("the outcome is %+v, want one attempt and %v", o, c.states)
			}
			up.wantHits(t, c.attempts)
		})
	}
}
