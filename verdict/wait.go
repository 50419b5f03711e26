package verdict

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

const retryAfterBasis = "Retry-After"

// A hint is one statement of how long to wait.
type hint struct {
	wait  time.Duration
	basis string
}

func byWait(a, b hint) int { return cmp.Compare(a.wait, b.wait) }

// setWait works out the wait that suits v's kind.
func (r *reading) setWait(v *Verdict) {
	var direct []hint
	var unreadable bool
	switch {
	case v.Kind == Limited, v.Kind == ServerError, v.Alone:
		direct, unreadable = r.directHints()
	case v.Kind == OK && r.resp.StatusCode == http.StatusOK:
		// On a 202 or a redirect, Retry-After concerns only that resource.
		direct, _ = r.retryAfter(nil)
	}

	hints := direct
	if h, ok := r.spentQuotaHint(v, len(direct) > 0); ok {
		hints = append(hints, h)
	}
	if len(hints) == 0 && v.Kind == Limited {
		if r.body.secondaryLimit() {
			v.MinBackoff = time.Minute
		} else {
			hints = r.anyResets()
		}
	}
	if len(hints) == 0 {
		if unreadable {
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

// directHints returns the waits that the response states outright, and
// whether it has a Retry-After that cannot be read.
func (r *reading) directHints() (hints []hint, unreadable bool) {
	var precise []hint
	for _, f := range r.fields {
		if strings.HasSuffix(f.lower, "retry-after-ms") || f.lower == "x-amz-retry-after" {
			for _, text := range split(f.value, ',') {
				precise = appendHint(precise, text, time.Millisecond, f.name)
			}
		}
	}
	hints, unreadable = r.retryAfter(precise)
	hints = append(hints, precise...)
	for _, path := range []string{"retry_after", "parameters.retry_after"} {
		hints = appendHint(hints, r.body.text(path), time.Second, path)
	}
	hints = appendHint(hints, r.body.text("retry_after_ms"), time.Millisecond, "retry_after_ms")
	for _, text := range r.body.each("error.details", "retryDelay") {
		if wait, _, ok := parseDuration(text); ok && wait > 0 {
			hints = append(hints, hint{wait, "retryDelay"})
		}
	}
	return hints, unreadable
}

func appendHint(hints []hint, text string, unit time.Duration, basis string) []hint {
	if wait, ok := parseWait(text, unit); ok && wait > 0 {
		return append(hints, hint{wait, basis})
	}
	return hints
}

// retryAfter reads every value of Retry-After, leaving out a number that is
// merely the rounding of one of the precise hints.
func (r *reading) retryAfter(precise []hint) (hints []hint, unreadable bool) {
	for _, text := range split(r.fields.get("retry-after"), ',') {
		if wait, ok := parseWait(text, time.Second); ok {
			if !slices.ContainsFunc(precise, func(h hint) bool { return ceil(h.wait, time.Second) == wait }) {
				hints = append(hints, hint{wait, retryAfterBasis})
			}
		} else if at, ok := parseHTTPDate(text, r.now); ok {
			hints = append(hints, hint{r.until(at), retryAfterBasis})
		} else {
			unreadable = true
		}
	}
	return hints, unreadable
}

// spentQuotaHint returns the longest wait for a quota that is used up.
func (r *reading) spentQuotaHint(v *Verdict, told bool) (longest hint, ok bool) {
	for _, q := range r.quotas {
		short := v.Kind == Limited && q.need > q.Remaining && q.Remaining >= 0
		if !q.spent() && !short || q.Refills && told {
			continue
		}
		if wait := q.waitForRoom(v); wait > longest.wait {
			longest = hint{wait, q.basis}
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

// anyResets is the last resort for a refusal that no spent quota explains.
func (r *reading) anyResets() []hint {
	var hints []hint
	for _, q := range r.quotas {
		if q.latest > 0 {
			hints = append(hints, hint{q.latest, q.basis})
		}
	}
	return hints
}
