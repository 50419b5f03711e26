// Package limit is HTTP middleware that limits each client's requests and tells
// the truth about it: a client that comes back when told gets in.
//
// Every response carries RateLimit and RateLimit-Policy, as in the IETF's draft
// on rate limit headers, and a refusal is a 429 with Retry-After. Counts are
// kept in the process's memory.
package limit

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// A Limiter counts requests by client. It is safe for concurrent use, and the
// handlers that it wraps share one allowance.
type Limiter struct {
	key        func(*http.Request) string
	proxies    []netip.Prefix
	maxClients int
	policy     string // the RateLimit-Policy header

	mu     sync.Mutex
	quotas []*quota
}

// An Option changes a setting of a [Limiter].
type Option func(*Limiter)

// New returns a limiter that admits count requests from each address in a
// window of the given period. A window opens with the client's first request,
// and refused requests do not count. New panics unless both are positive.
func New(count int, period time.Duration, opts ...Option) *Limiter {
	l := &Limiter{maxClients: 100_000}
	And(count, period)(l)
	for _, opt := range opts {
		opt(l)
	}
	policies := make([]string, len(l.quotas))
	for i, q := range l.quotas {
		policies[i] = fmt.Sprintf("%q;q=%d", q.name, q.count)
		if q.period%time.Second == 0 { // the header has no way to say a fraction
			policies[i] += fmt.Sprintf(";w=%d", q.period/time.Second)
		}
	}
	l.policy = strings.Join(policies, ", ")
	return l
}

// And adds another window, such as a daily cap. A request must fit them all.
// Use it rather than one limiter inside another, where neither would know when
// the other reopens.
func And(count int, period time.Duration) Option {
	if count < 1 || period <= 0 {
		panic(fmt.Sprintf("limit: %d requests per %v is no limit: the count and the period must be positive", count, period))
	}
	return func(l *Limiter) { l.quotas = append(l.quotas, newQuota(count, period)) }
}

// MaxClients bounds how many clients are remembered; the default is 100,000.
// Past that, the one whose window is nearest its end gets a new window early.
func MaxClients(n int) Option { return func(l *Limiter) { l.maxClients = max(n, 1) } }

// Wrap returns a handler that passes admitted requests to next and refuses the rest,
// with an application/problem+json body. Only a hash of each client is kept. A period
// that is not whole seconds is enforced exactly, but has no w in RateLimit-Policy.
func (l *Limiter) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		standings, wait := l.take(l.client(r))
		w.Header().Add("RateLimit-Policy", l.policy)
		w.Header().Add("RateLimit", l.describe(standings))
		if wait > 0 {
			refuse(w, seconds(wait))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// take counts a request in every quota, or in none if it has to wait.
func (l *Limiter) take(c client) (standings []standing, wait time.Duration) {
	standings = make([]standing, len(l.quotas))
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now() // under the lock, so that windows open in order
	for i, q := range l.quotas {
		standings[i] = q.look(c, now)
		if standings[i].remaining == 0 {
			wait = max(wait, standings[i].reset)
		}
	}
	if wait == 0 {
		for i, q := range l.quotas {
			q.spend(c, now, l.maxClients)
			standings[i].remaining--
		}
	}
	return standings, wait
}

// describe writes the RateLimit header.
func (l *Limiter) describe(standings []standing) string {
	items := make([]string, len(standings))
	for i, s := range standings {
		items[i] = fmt.Sprintf("%q;r=%d;t=%d", l.quotas[i].name, s.remaining, seconds(s.reset))
	}
	return strings.Join(items, ", ")
}

func refuse(w http.ResponseWriter, retryAfter int64) {
	w.Header().Set("Retry-After", fmt.Sprint(retryAfter))
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = fmt.Fprintf(w, `{"title":"Too Many Requests","status":429,"detail":"Try again in %d s."}`+"\n", retryAfter)
}

// seconds rounds a positive wait up, so that nobody is told to come back too soon.
func seconds(d time.Duration) int64 { return int64((d-1)/time.Second) + 1 }
