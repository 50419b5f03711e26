package limit

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed/verdict"
	"pgregory.net/rapid"
)

// send makes a request from an address, with headers written as "Name: value".
func send(l *Limiter, from string, headers ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = from
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Add(name, value)
	}
	l.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	return w
}

const ann, bob = "192.0.2.1:1000", "192.0.2.2:1000"

func TestHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(2, 5*time.Second, And(3, time.Minute))
		for i, step := range []struct {
			after time.Duration
			want  string
		}{
			{0, `200 "2-per-5s";r=1;t=5, "3-per-60s";r=2;t=60 `},
			{1300 * time.Millisecond, `200 "2-per-5s";r=0;t=4, "3-per-60s";r=1;t=59 `},
			{0, `429 "2-per-5s";r=0;t=4, "3-per-60s";r=1;t=59 4`},
			{3699 * time.Millisecond, `429 "2-per-5s";r=0;t=1, "3-per-60s";r=1;t=56 1`},
			{time.Millisecond, `200 "2-per-5s";r=1;t=5, "3-per-60s";r=0;t=55 `},
			{0, `429 "2-per-5s";r=1;t=5, "3-per-60s";r=0;t=55 55`},
		} {
			time.Sleep(step.after)
			w := send(l, ann)
			if got := fmt.Sprint(w.Code, " ", w.Header().Get("RateLimit"), " ", w.Header().Get("Retry-After")); got != step.want {
				t.Errorf("request %d: got %s, want %s", i+1, got, step.want)
			}
			if got, want := w.Header().Get("RateLimit-Policy"), `"2-per-5s";q=2;w=5, "3-per-60s";q=3;w=60`; got != want {
				t.Errorf("policy %s, want %s", got, want)
			}
		}
	})
}

func TestFractionalWindowIsNotMisstated(t *testing.T) {
	if got, want := send(New(5, 1500*time.Millisecond), ann).Header().Get("RateLimit-Policy"), `"5-per-1.5s";q=5`; got != want {
		t.Errorf("policy %s, want %s", got, want)
	}
}

func drawLimiter(t *rapid.T) *Limiter {
	count, period := rapid.IntRange(1, 6), rapid.Int64Range(1e8, 2e10)
	return New(count.Draw(t, "count"), time.Duration(period.Draw(t, "period")),
		And(count.Draw(t, "count 2"), time.Duration(period.Draw(t, "period 2"))))
}

func TestComingBackWhenToldGetsInAndASecondSoonerDoesNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			l := drawLimiter(t)
			for range 20 {
				time.Sleep(time.Duration(rapid.Int64Range(0, 2e9).Draw(t, "gap")))
				w := send(l, ann)
				if w.Code == http.StatusOK {
					continue
				}
				told, _ := strconv.Atoi(w.Header().Get("Retry-After"))
				time.Sleep(time.Duration(told-1) * time.Second)
				if send(l, ann).Code == http.StatusOK {
					t.Fatalf("told %d s, but got in a second sooner", told)
				}
				time.Sleep(time.Second)
				if send(l, ann).Code != http.StatusOK {
					t.Fatalf("refused after the %d s it was told", told)
				}
			}
		})
	})
}

func TestAClientThatReadsTheHeadersIsNeverRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			l := drawLimiter(t)
			for range 20 {
				v := verdict.Read(&http.Response{StatusCode: http.StatusOK, Header: mustAdmit(t, l).Header()}, nil, time.Now())
				time.Sleep(v.Wait)
			}
		})
	})
}

func mustAdmit(t *rapid.T, l *Limiter) *httptest.ResponseRecorder {
	w := send(l, ann)
	if w.Code != http.StatusOK {
		t.Fatalf("refused: %v", w.Header())
	}
	return w
}

func TestWhoSharesAnAllowance(t *testing.T) {
	const proxy = "10.0.0.1:9"
	trust := TrustProxies(netip.MustParsePrefix("10.0.0.0/8"))
	byToken := ByCredential("authorization")
	signed := func(signature string) string {
		return "Authorization: AWS4-HMAC-SHA256 Credential=AKID/20260310/eu/s3/aws4_request, SignedHeaders=host, Signature=" + signature
	}
	for _, c := range []struct {
		name          string
		option        Option
		first, second []string // an address, then headers
		shared        bool
	}{
		{"two ports", nil, []string{ann}, []string{"192.0.2.1:2000"}, true},
		{"two addresses", nil, []string{ann}, []string{bob}, false},
		{"a mapped address", nil, []string{ann}, []string{"[::ffff:192.0.2.1]:1"}, true},
		{"one /64", nil, []string{"[2001:db8::1]:1"}, []string{"[2001:db8::2]:1"}, true},
		{"two /64s", nil, []string{"[2001:db8::1]:1"}, []string{"[2001:db8:0:1::1]:1"}, false},
		{"forwarded, unasked", nil, []string{ann}, []string{ann, "X-Forwarded-For: 198.51.100.1"}, true},
		{"forwarded by a stranger", trust, []string{ann}, []string{ann, "X-Forwarded-For: 198.51.100.1"}, true},
		{"two behind a proxy", trust, []string{proxy, "X-Forwarded-For: 192.0.2.1"}, []string{proxy, "X-Forwarded-For: 192.0.2.2"}, false},
		{"a claim ahead of the proxies'", trust, []string{ann}, []string{proxy, "X-Forwarded-For: 198.51.100.1, 192.0.2.1", "X-Forwarded-For: 10.0.0.2"}, true},
		{"an unreadable hop", trust, []string{proxy}, []string{proxy, "X-Forwarded-For: 198.51.100.1, unknown"}, true},
		{"one token, two addresses", byToken, []string{ann, "Authorization: Bearer a"}, []string{bob, "Authorization: bearer a"}, true},
		{"two tokens, one address", byToken, []string{ann, "Authorization: Bearer a"}, []string{ann, "Authorization: Bearer b"}, false},
		{"a second credential", byToken, []string{ann, "Authorization: Bearer a"}, []string{ann, "Authorization: Bearer a", "Authorization: x", "X-Api-Key: y"}, true},
		{"two signatures", byToken, []string{ann, signed("1")}, []string{bob, signed("2")}, true},
		{"no token", byToken, []string{ann}, []string{bob}, false},
		{"an unusual header", ByCredential("X-Who"), []string{ann, "X-Who: a"}, []string{ann, "X-Who: b"}, false},
		{"a key that looks like an address", ByCredential("X-Who"), []string{ann}, []string{bob, "X-Who: 192.0.2.1/32"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := New(1, time.Hour)
			if c.option != nil {
				l = New(1, time.Hour, c.option)
			}
			send(l, c.first[0], c.first[1:]...)
			if shared := send(l, c.second[0], c.second[1:]...).Code != http.StatusOK; shared != c.shared {
				t.Errorf("shared = %v, want %v", shared, c.shared)
			}
		})
	}
}

func TestMemoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(1, time.Minute, MaxClients(10), ByCredential("X-Api-Key"))
		for i := range 100 {
			if send(l, ann, fmt.Sprint("X-Api-Key: k", i)).Code != http.StatusOK {
				t.Fatalf("new client %d was refused", i)
			}
		}
		q := l.quotas[0]
		if len(q.windows) != 10 || len(q.queue) != 10 {
			t.Errorf("%d windows and %d queued, want 10", len(q.windows), len(q.queue))
		}
		if send(l, ann, "X-Api-Key: k99").Code == http.StatusOK {
			t.Error("a recent client was forgotten")
		}
		time.Sleep(time.Minute)
		if send(l, ann); len(q.windows) != 1 {
			t.Errorf("%d windows are kept after they ended", len(q.windows)-1)
		}
	})
}

func TestConcurrentRequestsAreCountedExactly(t *testing.T) {
	l := New(50, time.Hour)
	var admitted atomic.Int32
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			if send(l, ann).Code == http.StatusOK {
				admitted.Add(1)
			}
		})
	}
	if wg.Wait(); admitted.Load() != 50 {
		t.Errorf("admitted %d, want 50", admitted.Load())
	}
}

func TestNewRefusesANonLimit(t *testing.T) {
	defer func() {
		if message := fmt.Sprint(recover()); !strings.Contains(message, "must be positive") {
			t.Errorf("panic %q does not give the cause", message)
		}
	}()
	New(0, time.Second)
}
