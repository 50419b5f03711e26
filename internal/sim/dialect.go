package sim

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// A Dialect is what a limiter says about itself.
type Dialect string

// The dialects. The first five advertise no quota.
const (
	Silent     Dialect = "silent"      // a bare 429
	Silent503  Dialect = "silent-503"  // a bare 503, as nginx sends
	Seconds    Dialect = "retry-after" // Retry-After in whole seconds
	Date       Dialect = "retry-date"  // Retry-After as a date
	Millis     Dialect = "retry-ms"    // Retry-After-Ms
	IETF       Dialect = "ietf"        // RateLimit and RateLimit-Policy
	Epoch      Dialect = "epoch"       // X-RateLimit-*, the reset in epoch seconds
	Delta      Dialect = "delta"       // X-RateLimit-*, the reset in whole seconds from now
	ResetAfter Dialect = "reset-after" // X-RateLimit-*, the reset in fractional seconds from now
	OpenAI     Dialect = "openai"      // X-RateLimit-*-Requests, the reset being when a bucket is full
)

// Advertises reports whether successes carry the quota that is left.
func (d Dialect) Advertises() bool {
	return d != Silent && d != Silent503 && d != Seconds && d != Date && d != Millis
}

func roundUp(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }

// respond writes a reading as the server would. It also returns the end of the wait that it announces.
func (s *server) respond(r reading, now time.Duration) (resp *http.Response, announced time.Duration) {
	resp = &http.Response{StatusCode: http.StatusOK, Header: make(http.Header, 5)}
	set := func(name string, value int64) { resp.Header[name] = []string{strconv.FormatInt(value, 10)} }
	clock := func(t time.Duration) time.Duration { return start + s.Skew + t }
	date := func(t time.Duration) []string { return []string{time.Unix(0, int64(t)).UTC().Format(http.TimeFormat)} }

	if !r.ok {
		resp.StatusCode, announced = http.StatusTooManyRequests, r.reopens
		switch s.Dialect {
		case Silent:
			announced = 0
		case Silent503:
			resp.StatusCode, announced = http.StatusServiceUnavailable, 0
		case Date:
			resp.Header["Date"] = date(clock(now))
			resp.Header["Retry-After"] = date(clock(r.reopens) + time.Second - 1)
		case Millis, OpenAI:
			set("Retry-After-Ms", roundUp(r.reopens-now, time.Millisecond))
		default:
			set("Retry-After", roundUp(r.reopens-now, time.Second))
			announced = now + time.Duration(roundUp(r.reopens-now, time.Second))*time.Second
		}
	}

	switch s.Dialect {
	case IETF:
		resp.Header["Ratelimit-Policy"] = []string{fmt.Sprintf(`"main";q=%d;w=%d`, s.Count, s.Period/time.Second)}
		resp.Header["Ratelimit"] = []string{fmt.Sprintf(`"main";r=%d;t=%d`, r.left, roundUp(r.resets-now, time.Second))}
		return resp, announced
	case OpenAI:
		set("X-Ratelimit-Limit-Requests", int64(s.Burst))
		set("X-Ratelimit-Remaining-Requests", int64(r.left))
		resp.Header["X-Ratelimit-Reset-Requests"] = []string{fmt.Sprintf("%dms", roundUp(r.resets-now, time.Millisecond))}
		return resp, announced
	case Epoch:
		resp.Header["Date"] = date(clock(now))
		set("X-Ratelimit-Reset", roundUp(clock(r.resets), time.Second))
	case Delta:
		set("X-Ratelimit-Reset", roundUp(r.resets-now, time.Second))
	case ResetAfter:
		ms := roundUp(r.resets-now, time.Millisecond)
		resp.Header["X-Ratelimit-Reset-After"] = []string{fmt.Sprintf("%d.%03d", ms/1000, ms%1000)}
	default:
		return resp, announced
	}
	set("X-Ratelimit-Limit", int64(s.Count))
	set("X-Ratelimit-Remaining", int64(r.left))
	return resp, announced
}
