package verdict

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Read returns the meaning of a response that arrived at now. body is the
// start of its body, as [Peek] returns it, and may be empty or cut short.
//
// The hooks run last, in order. When one changes Kind or Alone and sets no
// wait of its own, the wait is read again to suit.
func Read(resp *http.Response, body []byte, now time.Time, hooks ...Hook) Verdict {
	r := reading{resp: resp, now: now, raw: body, fields: signalFields(resp.Header), body: parseDocument(body, resp.StatusCode)}
	v := Verdict{Kind: OK}
	if resp.StatusCode >= 400 || r.fields != nil || r.body.json != "" {
		v = r.verdict()
	}
	for _, hook := range hooks {
		if hook != nil {
			v = r.amend(v, hook)
		}
	}
	return v
}

// A reading is one response being read.
type reading struct {
	resp   *http.Response
	now    time.Time
	fields fields
	raw    []byte
	body   document
	quotas []quota
	stale  bool // a cache answered, so its quota figures are old
}

func (r *reading) verdict() Verdict {
	v := Verdict{
		Proxy: readProxyStatus(r.fields.get("proxy-status")),
		Cost:  max(parseCount(r.fields.get("x-ms-request-charge")), 0),
	}
	r.body.setCost(&v)
	if r.stale = parseCount(headerValue(r.resp.Header, "Age")) > 0; !r.stale {
		r.quotas = r.readQuotas()
		if bucket, ok := r.body.costBucket(); ok {
			r.quotas = append(r.quotas, bucket)
		}
	}
	r.setKind(&v)
	r.setWait(&v)
	r.setQuotas(&v)
	return v
}

func (r *reading) amend(v Verdict, hook Hook) Verdict {
	before := v
	hook(r.resp, r.raw, &v)
	if v.Kind == before.Kind && v.Alone == before.Alone {
		return v
	}
	if v.Kind == Limited && r.resp.StatusCode < 300 {
		r.body = parseDocument(r.raw, http.StatusTooManyRequests)
		v.HasData = v.HasData || r.body.hasData()
	}
	if v.HasWait == before.HasWait && v.Wait == before.Wait && v.Basis == before.Basis {
		v.Wait, v.HasWait, v.Rounding, v.Basis, v.FromQuota, v.Conflict, v.Unreadable = 0, false, 0, "", false, false, ""
		r.setWait(&v)
	}
	return v
}

// date returns the response's Date header, or the zero time.
func (r *reading) date() time.Time {
	if text := headerValue(r.resp.Header, "Date"); text != "" {
		date, _ := parseHTTPDate(text, r.now)
		return date
	}
	return time.Time{}
}

// until measures an instant against the server's own clock where it can, so
// that a difference between that clock and ours drops out.
func (r *reading) until(at time.Time) time.Duration {
	from := r.date()
	if from.IsZero() {
		from = r.now
	}
	return min(max(at.Sub(from), 0), LongestWait)
}

func (r *reading) setKind(v *Verdict) {
	status := r.resp.StatusCode
	var permanent string
	throttle := r.body.throttleCode(status)
	if status >= 400 {
		permanent = r.body.permanentCode()
		if code := r.fields.get("x-amzn-errortype"); isThrottleCode(code) {
			throttle, _, _ = strings.Cut(code, ":")
		}
	}
	switch {
	case permanent != "":
		v.Kind, v.Exhausted, v.Reason = Rejected, true, permanent
	case status/100 == 4 && r.fields.shouldRetry("false"):
		v.Kind, v.NoRetry, v.Exhausted = Rejected, true, status == http.StatusPaymentRequired
	case status == http.StatusTooManyRequests, throttle != "", status == http.StatusForbidden && r.forbiddenByLimit():
		v.Kind, v.Reason = Limited, clip(throttle)
		v.HasData = status < 300 && r.body.hasData()
	case status >= 500:
		v.Kind, v.NoRetry = ServerError, r.fields.shouldRetry("false")
	case status >= 400:
		v.Kind, v.Alone, v.Exhausted = Rejected, r.mayRepeat(), status == http.StatusPaymentRequired
	default:
		v.Kind = OK
	}
}

func (r *reading) forbiddenByLimit() bool {
	return r.fields.get("retry-after") != "" || slices.ContainsFunc(r.quotas, quota.spent) || r.body.mentions("rate limit")
}

// mayRepeat recognises a 4xx that is neither a limit nor final.
func (r *reading) mayRepeat() bool {
	switch status := r.resp.StatusCode; {
	case r.fields.shouldRetry("true"), status == http.StatusRequestTimeout:
		return true
	case status == http.StatusRequestEntityTooLarge:
		return r.fields.get("retry-after") != ""
	default:
		return status == http.StatusConflict && r.keyInUse()
	}
}

// keyInUse tells a 409 that means "the first request with this idempotency key
// is still running" from an ordinary conflict, such as a name that is in use.
func (r *reading) keyInUse() bool {
	if r.resp.Request == nil || !hasIdempotencyKey(r.resp.Request.Header) {
		return false
	}
	if r.fields.get("retry-after") != "" {
		return true
	}
	text := strings.NewReplacer("_", " ", "-", " ").Replace(strings.ToLower(string(r.raw)))
	return stillRunning.MatchString(text) && !strings.Contains(text, "different")
}

// stillRunning takes "in use" only when it is said of a key, or of nothing at all.
var stillRunning = regexp.MustCompile(`in ?progress|in ?flight|outstanding|being processed|still (processing|running)|(key|idempoten)[^"]*in ?use|(^|")in ?use`)

func hasIdempotencyKey(header http.Header) bool {
	for name := range header {
		if strings.Contains(strings.ToLower(name), "idempoten") {
			return true
		}
	}
	return false
}

// setQuotas fills in the quotas and the partition that they cover.
func (r *reading) setQuotas(v *Verdict) {
	if r.stale {
		return
	}
	bucket := r.fields.get("x-ratelimit-bucket")
	partition := cmp.Or(bucket, r.fields.get("x-ratelimit-resource"))
	if partition != "" && v.Kind == Limited && !r.refusedByPartition() {
		return // without their partition, its quotas would pass for the whole scope's
	}
	v.Partition, v.PerResource = clip(partition), bucket != ""
	for _, q := range r.quotas[:min(len(r.quotas), maxQuotas)] {
		v.Quotas = append(v.Quotas, q.Quota)
		if !q.ResetAt.IsZero() && v.Date.IsZero() {
			v.Date = r.date()
		}
	}
	if calls, ok := r.fields.callBucket(); ok {
		v.Quotas = append(v.Quotas, calls)
	}
}

// refusedByPartition reports whether a refusal concerns only the partition that it names.
func (r *reading) refusedByPartition() bool {
	scope := strings.ToLower(r.fields.get("x-ratelimit-scope"))
	global := scope == "global" || strings.EqualFold(r.fields.get("x-ratelimit-global"), "true") || r.body.get("global").Bool()
	if global || r.body.secondaryLimit() {
		return false
	}
	return scope == "shared" || slices.ContainsFunc(r.quotas, quota.spent)
}
