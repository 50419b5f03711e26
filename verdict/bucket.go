package verdict

import (
	"strings"
	"time"
)

// costBucket reads the bucket of points that a GraphQL API reports in its body.
func (d *document) costBucket() (quota, bool) {
	const path = "extensions.cost.throttleStatus"
	status := d.get(path)
	if !status.IsObject() {
		return quota{}, false
	}
	q := quota{basis: path, need: parseCount(scalar(d.get("extensions.cost.requestedQueryCost"))), Quota: Quota{
		Name:      "cost",
		Limit:     parseCount(status.Get("maximumAvailable").Raw),
		Remaining: parseCount(status.Get("currentlyAvailable").Raw),
		Rate:      parseCount(status.Get("restoreRate").Raw),
		Refills:   true,
		Weighted:  true,
	}}
	if q.Rate <= 0 || q.Remaining < 0 || q.Limit < q.Remaining {
		return quota{}, false
	}
	q.Reset = scale(time.Second, (q.Limit-q.Remaining)/q.Rate)
	q.latest = q.Reset
	return q, true
}

// callBucket reads Shopify's "used/size" header. The header gives no rate, but
// each plan's bucket drains in 20 seconds. That is good enough to pace by, and
// is never passed off as a wait that the server asked for.
func (fs fields) callBucket() (Quota, bool) {
	const drain = 20 * time.Second
	for _, f := range fs {
		if !strings.HasSuffix(f.lower, "-api-call-limit") {
			continue
		}
		usedText, sizeText, _ := strings.Cut(f.value, "/")
		if used, size := parseCount(usedText), parseCount(sizeText); used >= 0 && size > 0 {
			used = min(used, size)
			return Quota{Name: "calls", Limit: size, Remaining: size - used, Reset: scale(drain, used/size), Window: drain, Refills: true}, true
		}
	}
	return Quota{}, false
}
