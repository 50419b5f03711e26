package verdict

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

const retryAfterBasis = "Retry-After"

// A hint is one statement of how long to wait, or of when a quota is renewed.
type hint struct {
	wait  time.Duration
	basis string
	step  time.Duration // the unit in which it was written
	at    time.Time     // if it was given as an instant
}

// readHint goes by the value's shape, since one header name means seconds
// from now on one server and seconds since 1970 on the next.
func (r *reading) readHint(text, basis string) (h hint, ok bool) {
	h.basis = basis
	if n := parseCount(text); n >= 1e9 {
		unit := time.Second
		if n >= 1e12 {
			unit = time.Millisecond
		}
		const latest = 1 << 62 // far past any wait
		h.at, h.step = time.UnixMicro(int64(math.Round(min(n*float64(unit/time.Microsecond), latest)))).UTC(), stepOf(text, unit)
	} else if n >= 0 {
		h.wait, h.step = scale(time.Second, n), stepOf(text, time.Second)
	} else if wait, step, ok := parseDuration(text); ok {
		h.wait, h.step = wait, step
	} else if clock, err := time.Parse(time.TimeOnly, text); err == nil { // a length, as .NET writes it
		h.wait, h.step = clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), time.Second
	} else if h.at, h.step, ok = parseInstant(text, r.now); !ok {
		return h, false
	}
	if !h.at.IsZero() {
		h.wait = r.until(h.at)
	}
	return h, true
}

func byWait(a, b hint) int { return cmp.Compare(a.wait, b.wait) }

// setWait works out the wait that suits v's kind.
func (r *reading) setWait(v *Verdict) {
	var told statement
	status := r.resp.StatusCode
	refusal := v.Kind == Limited || status == http.StatusTooManyRequests
	switch {
	case r.own:
	case v.Kind != OK || v.Alone:
		told = r.directHints(refusal || status == http.StatusServiceUnavailable)
	case r.stale:
	case status == http.StatusOK: // on a 202 or a redirect, Retry-After concerns only that resource
		told.hints = r.retryAfter(nil, false).hints
		if r.body.wait && !r.body.record {
			told.hints = append(told.hints, vendors().waits(r.resp, r.body.subject(), false)...)
		}
	}

	direct := told.hints
	hints := direct
	// Where a success gives its quota's reset twice, what is extra in one is rounding.
	h, spent := r.spentQuotaHint(v, len(direct) > 0)
	if spent && (v.Kind != OK || !slices.ContainsFunc(direct, func(d hint) bool { return h.wait-d.wait <= time.Second })) {
		hints = append(hints, h)
	}
	if len(hints) == 0 && refusal && !r.own {
		direct = r.body.waitInWords()
		hints = direct
	}
	if len(hints) == 0 && v.Kind == Limited && !r.apart {
		for _, q := range r.quotas { // the last resort for a refusal that no spent quota explains
			if q.latest > 0 {
				hints = append(hints, hint{wait: q.latest, basis: q.basis})
			}
		}
	}
	if len(hints) == 0 || told.doubtful && len(told.hints) == 0 {
		if told.unreadable && (v.Kind != Rejected || v.Alone) {
			v.Unreadable = cmp.Or(clip(r.fields.get("retry-after")), "(not text)")
		}
		return
	}
	longest := slices.MaxFunc(hints, byWait)
	v.SetWait(ceil(longest.wait, time.Millisecond), longest.basis)
	v.FromQuota = len(direct) == 0
	if longest.basis == retryAfterBasis && strings.Contains(r.fields.get("retry-after"), ":") {
		v.Rounding = 2 * time.Second
	}
	// Up to a second's difference is only rounding.
	v.Conflict = !v.FromQuota && longest.wait-slices.MinFunc(hints, byWait).wait > time.Second
}

// A statement is the waits that a response gives outright.
type statement struct {
	hints      []hint
	unreadable bool // Retry-After has a value that cannot be read
	doubtful   bool // it may be a Unix time, and nothing confirms that
}

// directHints reads a refusal or an error. Unless it is known to be a refusal,
// its Retry-After may be one that the server stamps on every reply.
func (r *reading) directHints(refusal bool) statement {
	precise := vendors().waits(r.resp, r.body.subject(), true)
	var others []hint
	for _, f := range r.fields {
		for _, text := range split(f.value, ',') {
			switch name := strings.TrimPrefix(f.lower, "x-"); {
			case strings.HasSuffix(name, "retry-after-ms"):
				precise = appendHint(precise, text, time.Millisecond, f.name)
			case f.lower != "retry-after" && isOneOf(name, "retry-after", "ratelimit-retry-after", "rate-limit-retry-after"):
				others = r.appendReset(others, text, f.name)
			}
		}
	}
	told := r.retryAfter(precise, refusal)
	for _, w := range r.body.waits {
		// A field that names no unit is in milliseconds if that agrees with Retry-After.
		asMilliseconds := appendHint(nil, w.text, time.Millisecond, clip(w.key))
		if w.milliseconds || asMilliseconds != nil && asMilliseconds[0].wait > time.Second/2 && slices.ContainsFunc(told.hints, asMilliseconds[0].roundsTo) {
			others = append(others, asMilliseconds...)
		} else {
			others = r.appendReset(others, w.text, clip(w.key))
		}
	}
	told.hints = slices.Concat(told.hints, precise, others)
	return told
}

func (h hint) roundsTo(whole hint) bool { return ceil(h.wait, time.Second) == whole.wait }

// appendReset adds a wait in any of the forms that a reset can take.
func (r *reading) appendReset(hints []hint, text, basis string) []hint {
	if h, _ := r.readHint(text, basis); h.wait > 0 {
		return append(hints, h)
	}
	return hints
}

// waitInWords reads a message such as "try again in 20 seconds".
func (c *complaint) waitInWords() []hint {
	m := c.says(waitText)
	if m == nil {
		return nil
	}
	if wait, _, ok := parseDuration(strings.ToLower(m[1] + m[2] + m[3])); ok && wait > 0 {
		return []hint{{wait: wait, basis: "the message"}}
	}
	return nil
}

func appendHint(hints []hint, text string, unit time.Duration, basis string) []hint {
	if wait, ok := parseWait(text, unit); ok && wait > 0 {
		return append(hints, hint{wait: wait, basis: basis})
	}
	return hints
}

// retryAfter reads every value of Retry-After, leaving out one that is merely the
// rounding of a precise hint or, unless this is a refusal, the reset of a quota with room.
func (r *reading) retryAfter(precise []hint, refusal bool) (told statement) {
	for _, text := range split(r.fields.get("retry-after"), ',') {
		const year = 366 * 24 * time.Hour
		h, _ := r.readHint(text, retryAfterBasis)
		var isNumber bool
		if parseCount(text) >= 0 && h.at.Sub(r.now).Abs() <= year { // it reads as a Unix time
			if !slices.ContainsFunc(r.quotas, h.repeats) {
				told.unreadable, told.doubtful = true, true
				continue
			}
		} else if at, ok := parseHTTPDate(text, r.now); ok {
			h.wait = r.until(at)
		} else if h.wait, isNumber = parseWait(text, time.Second); !isNumber {
			told.unreadable = true
			continue
		}
		rounded := isNumber && slices.ContainsFunc(precise, func(p hint) bool { return p.roundsTo(h) })
		if !rounded && (refusal || !r.stamped(h)) {
			told.hints = append(told.hints, h)
		}
	}
	return told
}

// repeats reports that the wait is the quota's reset, but for the rounding of each.
func (h hint) repeats(q quota) bool {
	return q.basis != "" && (h.wait-q.latest).Abs() < 2*time.Second
}

// stamped reports a wait that only says when a quota with room will be renewed.
func (r *reading) stamped(h hint) bool {
	return slices.ContainsFunc(r.quotas, func(q quota) bool { return q.Remaining > 0 && !q.Refills && h.repeats(q) }) &&
		!slices.ContainsFunc(r.quotas, func(q quota) bool { return q.spent() && (q.basis == "" || h.repeats(q)) })
}

// spentQuotaHint returns the longest wait for a quota that is used up.
func (r *reading) spentQuotaHint(v *Verdict, told bool) (longest hint, ok bool) {
	for _, q := range r.quotas {
		short := v.Kind == Limited && q.need > q.Remaining && q.Remaining >= 0
		if !q.spent() && !short || q.Refills && told {
			continue
		}
		if wait := q.waitForRoom(v); wait > longest.wait {
			longest = hint{wait: wait, basis: q.basis}
		}
	}
	return longest, longest.wait > 0
}

// waitForRoom is how long until the quota has room for a request. One that
// refills has room well before its reset, which is when it will be full.
func (q quota) waitForRoom(v *Verdict) time.Duration {
	if !q.Refills || q.Limit <= q.Remaining {
		return q.latest
	}
	need := 1.0
	switch {
	case q.need > 0:
		need = q.need
	case q.Weighted && v.Kind == Limited:
		need = q.Limit // a request of unknown weight is sure to fit only then
	case q.Weighted:
		need = max(v.Cost, 1)
	}
	return scale(q.latest, (min(need, q.Limit)-q.Remaining)/(q.Limit-q.Remaining))
}
