package anqicms

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

func TestTheDefaultRateNeverTripsTheLimiter(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.Limiter, r.options = true, []heed.Option{heed.WithRate(DefaultRate)}
		s, err := r.try(append(numbered(250), awkward...)...)
		if err != nil || s.Done != 250+len(awkward) || s.Refusals != 0 {
			r.Fatalf("%+v, %v", s, err)
		}
		if took := s.EndedAt.Sub(s.StartedAt); took > 33*time.Minute {
			r.Errorf("it took %v", took)
		}
	})
}

func TestTheBanIsAWaitThatOutlivesTheProcess(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.Limiter, r.options = true, []heed.Option{heed.WithMaxWait(time.Minute)}
		start, rows := time.Now(), numbered(75)
		s, err := r.try(rows...)
		if err != nil || s.Reason != job.Deferred || s.Done != 49 || s.Pending != 26 || s.ResumeAt.Before(start.Add(time.Hour)) {
			r.Fatalf("%+v, %v", s, err)
		}

		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if time.Since(start) < time.Hour {
				r.Error("a request was sent into the ban")
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		time.Sleep(20 * time.Minute)
		if s, err = r.try(rows...); err != nil || s.Reason != job.Deferred || s.Pending != 26 || s.ResumeAt.After(start.Add(65*time.Minute)) {
			r.Fatalf("%+v, %v", s, err)
		}
		r.options = nil
		r.run(repeat("done", 75), 75, rows...)
		if took := time.Since(start); took > 65*time.Minute {
			r.Errorf("it took %v: the rest should follow soon after the ban", took)
		}
	})
}

func TestHowLongEachRefusalWaits(t *testing.T) {
	for _, c := range []struct {
		status           int
		body, retryAfter string
		want             time.Duration
	}{
		{403, "Your IP is blocked.", "", time.Hour},
		{429, "Too many requests from this IP.", "", time.Hour},
		{429, "Too many requests from this IP.", "7", 7 * time.Second},
		{429, "Too Many Requests", "", memoryGuard},
	} {
		withRig(t, func(r *rig) {
			r.onWrites(1, func(w http.ResponseWriter, req *http.Request) bool {
				if c.retryAfter != "" {
					w.Header().Set("Retry-After", c.retryAfter)
				}
				return answerWith(c.status, c.body)(w, req)
			})
			start := time.Now()
			r.run("done", 1, row{"title": "A"})
			if took := time.Since(start); took < c.want || took > 2*c.want {
				r.Errorf("%+v: it took %v", c, took)
			}
		})
	}
}

func TestABare429NowAndThenCostsOnlyItsWait(t *testing.T) {
	withRig(t, func(r *rig) {
		var requests atomic.Int64
		r.site.BeforeWrite = func(url.Values) { time.Sleep(10 * time.Millisecond) }
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if requests.Add(1)%100 == 0 {
				return answerWith(429, "")(w, req)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		s, err := r.try(numbered(500)...)
		if took := s.EndedAt.Sub(s.StartedAt); err != nil || s.Done != 500 || took > 3*10*memoryGuard {
			r.Errorf("it took %v: %+v, %v", took, s, err)
		}
	})
}

type hosts map[string][]string

func (h hosts) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	for _, addr := range h[host] {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	if addrs == nil {
		err = errors.New("no such host")
	}
	return addrs, err
}

func TestExempt(t *testing.T) {
	resolver := hosts{"cms.lan": {"::ffff:10.0.0.5"}, "www.test": {"203.0.113.7"}, "both.test": {"10.0.0.5", "203.0.113.7"}}
	for host, want := range map[string]bool{
		"127.0.0.1": true, "localhost": true, "192.168.1.2": true, "172.16.0.9": true, "cms.lan": true,
		"203.0.113.7": false, "2001:db8::1": false, "www.test": false, "both.test": false, "unknown.test": false, "10.test": false,
	} {
		if got := Exempt(t.Context(), resolver, host); got != want {
			t.Errorf("%s: got %v", host, got)
		}
	}
}
