package verdict

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Read returns the meaning of a response that arrived at now. body is the
// start of its body, as [Peek] returns it, and may be empty or cut short.
//
// The hooks run last, in order. When one changes Kind or Alone and sets no
// wait of its own, the wait is read again to suit.
func Read(resp *http.Response, body []byte, now time.Time, hooks ...Hook) Verdict {
	r := reading{resp: resp, now: now, raw: body, fields: signalFields(resp.Header)}
	r.body.parse(resp, body)
	v := Verdict{Kind: OK}
	if b := &r.body; resp.StatusCode >= 400 || r.fields != nil || b.outcome != worked || b.denied || r.saysNothing() || b.costs || b.wait {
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

	own   bool // the request itself is at fault, so a wait that comes with it is not for others
	apart bool // the limit is one that the quota headers do not describe
}

func (r *reading) verdict() Verdict {
	v := Verdict{
		Proxy: readProxyStatus(r.fields.get("proxy-status")),
		Cost:  max(parseCount(r.fields.get("x-ms-request-charge")), 0),
	}
	if r.body.costs {
		r.body.setCost(&v)
	}
	if r.stale = parseCount(headerValue(r.resp.Header, "Age")) > 0; !r.stale {
		r.quotas = r.readQuotas()
		if r.body.costs || r.resp.StatusCode >= 400 {
			if bucket, ok := r.body.costBucket(); ok {
				r.quotas = append(r.quotas, bucket)
			}
		}
	}
	if r.setKind(&v); v.Kind != OK || v.HasData {
		v.Message = r.body.message()
	}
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
	// What went with the old kind goes with it.
	if v.Row == before.Row {
		v.Row = ""
	}
	if v.Kind != Rejected {
		v.Exhausted, v.BadCredential = v.Exhausted && !before.Exhausted, v.BadCredential && !before.BadCredential
	}
	r.own = false
	if v.Kind == OK && before.Kind != OK {
		if v.HasData, v.Message = false, ""; v.Reason == before.Reason {
			v.Reason = ""
		}
	} else if v.Kind != OK {
		r.body.gatherAll()
		v.Message = cmp.Or(v.Message, r.body.message())
	}
	if v.Kind == Limited && r.resp.StatusCode < 300 {
		v.HasData = v.HasData || r.body.root.IsObject() && (r.body.results || !gjson.Valid(r.body.text))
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
	if global || r.apart {
		return false
	}
	return scope == "shared" || slices.ContainsFunc(r.quotas, quota.spent)
}
