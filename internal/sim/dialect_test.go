package sim

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// A dialect is what a limiter says about itself.
type dialect string

// These advertise no quota.
const (
	silent    dialect = "silent"      // a bare 429
	silent503 dialect = "silent-503"  // nginx
	silent403 dialect = "silent-403"  // HAProxy
	hangUp    dialect = "hang-up"     // the connection is closed, as by nginx's 444
	seconds   dialect = "retry-after" // Retry-After in seconds, rounded up
	date      dialect = "retry-date"  // Retry-After as a date
	millis    dialect = "retry-ms"    // Retry-After-Ms
)

// These do. Unless it says otherwise, a refusal has Retry-After too, and seconds are rounded up.
const (
	ietf       dialect = "ietf"        // RateLimit and RateLimit-Policy, a line for each rule
	draft7     dialect = "draft-7"     // their older form
	epoch      dialect = "epoch"       // X-RateLimit-*, the reset in epoch seconds: Express
	delta      dialect = "delta"       // the reset in seconds from now: Fastify, throttled
	floored    dialect = "floored"     // the same rounded down, as is Retry-After
	resetAfter dialect = "reset-after" // the reset in fractional seconds from now
	openAI     dialect = "openai"      // X-RateLimit-*-Requests, the reset being when a bucket is full
	koa        dialect = "koa"         // a fractional epoch, and Retry-After rounded down
	flask      dialect = "flask"       // Retry-After on every reply, rounded down from a reset that is rounded up
	ulule      dialect = "ulule"       // an epoch rounded down, and no Retry-After
	sethvargo  dialect = "sethvargo"   // the reset and Retry-After are dates, rounded down
	httprate   dialect = "httprate"    // an epoch rounded down, and Retry-After is always the period
	tollbooth  dialect = "tollbooth"   // RateLimit-* with a reset that is always 1, and no Retry-After
)

// advertises reports whether successes carry the quota that is left.
func (d dialect) advertises() bool {
	switch d {
	case silent, silent503, silent403, hangUp, seconds, date, millis:
		return false
	}
	return true
}

// A reply is a response as the server writes it. Its status is zero if the connection was closed.
type reply struct {
	http.Response
	now, clock time.Duration // when it is written, and what the server's clock adds to that
	announced  time.Duration // the end of the wait that it asks for
}

func roundUp(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }

func (p *reply) set(name string, value any) {
	if p.Header == nil {
		p.Header = make(http.Header, 6)
	}
	switch v := value.(type) {
	case string:
		p.Header[name] = []string{v}
	case int:
		p.Header[name] = []string{strconv.Itoa(v)}
	case int64:
		p.Header[name] = []string{strconv.FormatInt(v, 10)}
	}
}

func (p *reply) date(t time.Duration) string {
	return time.Unix(0, int64(p.clock+t)).UTC().Format(http.TimeFormat)
}

func (p *reply) retryAfter(secs int64) {
	p.set("Retry-After", secs)
	p.announced = p.now + time.Duration(secs)*time.Second
}

// refuse writes what a refusal has and a success has not.
func (p *reply) refuse(r *reading) {
	if p.StatusCode = http.StatusTooManyRequests; r.banned {
		p.StatusCode = http.StatusForbidden
	}
	switch r.dialect {
	case silent, ulule, tollbooth, flask:
	case silent503:
		p.StatusCode = http.StatusServiceUnavailable
	case silent403:
		p.StatusCode = http.StatusForbidden
	case hangUp:
		p.StatusCode = 0
	case date:
		p.set("Date", p.date(p.now))
		p.set("Retry-After", p.date(r.reopens+time.Second-1))
		p.announced = r.reopens
	case sethvargo:
		p.set("Retry-After", p.date(r.reopens))
		p.announced = (p.clock + r.reopens).Truncate(time.Second) - p.clock
	case millis, openAI:
		p.set("Retry-After-Ms", roundUp(r.reopens-p.now, time.Millisecond))
		p.announced = r.reopens
	case koa, floored:
		p.retryAfter(int64((r.reopens - p.now) / time.Second))
	case httprate:
		p.retryAfter(int64(r.period / time.Second))
	default:
		p.retryAfter(roundUp(r.reopens-p.now, time.Second))
	}
}

// describe writes a rule's quota, over that of an earlier rule with the same names.
func (p *reply) describe(r *reading) {
	limit, in, at := r.count, r.resets-p.now, p.clock+r.resets
	if r.kind == bucket && (r.dialect == openAI || r.limitIsBurst) {
		limit = r.burst
	}
	p.set("Date", p.date(p.now))
	var reset any
	switch r.dialect {
	case ietf:
		name := fmt.Sprintf(`"%d-in-%dsec"`, limit, r.period/time.Second)
		p.Header.Add("Ratelimit-Policy", fmt.Sprintf("%s; q=%d; w=%d", name, limit, r.period/time.Second))
		p.Header.Add("Ratelimit", fmt.Sprintf("%s; r=%d; t=%d", name, r.left, roundUp(in, time.Second)))
		return
	case draft7:
		p.set("Ratelimit-Policy", fmt.Sprintf("%d;w=%d", limit, r.period/time.Second))
		p.set("Ratelimit", fmt.Sprintf("limit=%d, remaining=%d, reset=%d", limit, r.left, roundUp(in, time.Second)))
		return
	case openAI:
		p.set("X-Ratelimit-Limit-Requests", limit)
		p.set("X-Ratelimit-Remaining-Requests", r.left)
		p.set("X-Ratelimit-Reset-Requests", fmt.Sprintf("%dms", roundUp(in, time.Millisecond)))
		return
	case tollbooth:
		p.set("X-Rate-Limit-Limit", fmt.Sprintf("%.2f", float64(r.count)/r.period.Seconds()))
		p.set("X-Rate-Limit-Duration", 1)
		p.set("Ratelimit-Limit", r.burst)
		p.set("Ratelimit-Remaining", r.left)
		p.set("Ratelimit-Reset", 1)
		return
	case resetAfter:
		p.set("X-Ratelimit-Reset-After", fmt.Sprintf("%.3f", float64(roundUp(in, time.Millisecond))/1000))
	case epoch:
		reset = roundUp(at, time.Second)
	case delta:
		reset = roundUp(in, time.Second)
	case floored:
		reset = int64(in / time.Second)
	case koa:
		reset = fmt.Sprintf("%d.%06d", at/time.Second, at%time.Second/time.Microsecond)
	case flask:
		reset = int64(at/time.Second) + 1
		p.set("Retry-After", int64((at.Truncate(time.Second)+time.Second-p.clock-p.now)/time.Second))
	case ulule, httprate:
		reset = int64(at / time.Second)
	case sethvargo:
		reset = p.date(r.resets)
	}
	p.set("X-Ratelimit-Reset", reset)
	p.set("X-Ratelimit-Limit", limit)
	p.set("X-Ratelimit-Remaining", r.left)
}

// respond writes the readings of one request as the server would.
func (s *server) respond(readings []reading, now time.Duration) *reply {
	p := &reply{Response: http.Response{StatusCode: http.StatusOK}, now: now, clock: s.start() + s.skew}
	for i := range readings {
		r := &readings[i]
		// Flask-Limiter describes its tightest limit, or the one that refused.
		if r.dialect.advertises() && (r.dialect != flask || i == 0 || !r.ok) {
			p.describe(r)
		}
		if !r.ok {
			p.refuse(r)
		}
	}
	return p
}
