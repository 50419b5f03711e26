package verdict

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A quota is a [Quota] with what is needed to turn it into a wait.
type quota struct {
	Quota
	basis  string        // the header or field that gave the reset
	latest time.Duration // the longest of its resets, where it has several
	need   float64       // the units that the request asked for, if the server says
	noCap  bool          // its limit is given as 0 or -1
}

func (q quota) spent() bool { return q.Remaining == 0 }

func (q *quota) setLimit(text string) {
	size := parseCount(text)
	q.Limit, q.noCap = max(size, 0), size == 0 || text == "-1"
}

// setReset takes the longest of the resets. For pacing, a relative one stands
// in for an absolute one that is longer only because Date drops its fraction.
func (q *quota) setReset(resets ...hint) {
	if len(resets) == 0 {
		return
	}
	best := slices.MaxFunc(resets, byWait)
	q.latest, q.basis = best.wait, best.basis
	for _, other := range resets {
		if !best.at.IsZero() && other.at.IsZero() && best.wait-other.wait <= time.Second {
			best = other
		}
	}
	q.Reset, q.ResetAt, q.Step = best.wait, best.at, best.step
}

// maxQuotas bounds the work that one response can cause, and what is kept of it.
const maxQuotas = 64

// readQuotas finds every quota in the headers.
func (r *reading) readQuotas() []quota {
	var (
		families []family
		policies []member
		quotas   []quota
	)
	for _, f := range r.fields {
		name, role, ok := parseQuotaHeader(f.lower)
		loose := !ok
		if loose {
			name, role, ok = parseQuotaHeader(asRateLimit(f.lower))
		}
		switch {
		case !ok, loose && (role == "" || role == "policy"), max(len(families), len(policies), len(quotas)) >= maxQuotas:
		case role == "policy":
			policies = append(policies, parseMembers(f.value)...)
		case role == "" && strings.Contains(f.value, "="):
			quotas = append(quotas, r.readQuotaList(name, f)...)
		default:
			i := slices.IndexFunc(families, func(fam family) bool { return fam.name == name && fam.loose == loose })
			if i < 0 {
				i, families = len(families), append(families, family{name: name, loose: loose})
			}
			r.addToFamily(&families[i], role, f)
		}
	}
	for _, fam := range families {
		if !fam.loose || len(fam.remaining) > 0 && len(fam.resets) > 0 {
			quotas = append(quotas, fam.quotas()...)
		}
	}
	for i := range quotas {
		quotas[i].complete(policies)
		quotas[i].mendUnit()
	}
	// A limit of 0 is no cap, unless it is all there is to explain a refusal.
	shut := len(quotas) == 1 && r.resp.StatusCode == http.StatusTooManyRequests
	quotas = mergeTwins(slices.DeleteFunc(quotas, func(q quota) bool {
		return q.Remaining < 0 && q.Reset == 0 || q.noCap && !shut || q.isMoney()
	}))
	slices.SortStableFunc(quotas, func(a, b quota) int { return strings.Compare(a.Name, b.Name) })
	return quotas
}

// asRateLimit respells a name such as x-user-quota-remaining, or returns "".
func asRateLimit(lower string) string {
	for _, word := range []string{"-quota-", "-limit-"} {
		if before, after, ok := strings.Cut(lower, word); ok {
			return before + "-ratelimit-" + after
		}
	}
	return ""
}

// isMoney reports a sum of money, of which a request may take any part.
func (q quota) isMoney() bool {
	for word := range strings.SplitSeq(q.Name, "-") {
		if isOneOf(word, "usd", "eur", "gbp", "cny", "dollars", "cents", "balance", "spend") {
			return true
		}
	}
	return false
}

// mendUnit reads a relative reset as milliseconds where, as seconds, it would far outlast the quota's window.
func (q *quota) mendUnit() {
	short := q.latest / 1000
	if q.ResetAt.IsZero() && q.Step == time.Second && !q.Refills && q.latest > 10*q.Window && short <= q.Window && q.Window > 0 {
		q.Reset, q.latest, q.Step = short, short, time.Millisecond
	}
}

// mergeTwins joins a quota that has a reset and no name to one with the same
// figures that is named for its window, such as "month", and has no reset.
func mergeTwins(quotas []quota) []quota {
	plain := slices.IndexFunc(quotas, func(q quota) bool { return q.Name == "" && q.Reset > 0 })
	if plain < 0 {
		return quotas
	}
	p, twin := quotas[plain], -1
	for i, q := range quotas {
		same := q.Named && q.basis == "" && q.Limit == p.Limit && q.Remaining == p.Remaining && q.Window+time.Second >= p.Reset
		if same && (twin < 0 || q.Window < quotas[twin].Window) {
			twin = i
		}
	}
	if twin < 0 {
		return quotas
	}
	p.Name, p.Window, p.Named = quotas[twin].Name, quotas[twin].Window, true
	quotas[twin] = p
	return slices.Delete(quotas, plain, plain+1)
}

func (m member) window() time.Duration {
	w, _ := parseWait(m.param("w"), time.Second)
	return w
}

// readQuotaList reads a header that holds whole quotas: `"day";r=5;t=30`, or
// "limit=100, remaining=5, reset=30" with commas or semicolons.
func (r *reading) readQuotaList(name string, f field) []quota {
	var quotas []quota
	add := func(name, limit, remaining, resetText string) {
		q := quota{Quota: Quota{Name: name, Remaining: parseCount(remaining)}}
		q.setLimit(limit)
		if found, ok := r.readHint(resetText, f.name); ok {
			q.setReset(found)
		}
		if q.Remaining >= 0 {
			quotas = append(quotas, q)
		}
	}
	var pairs member
	flush := func() {
		add(name, cmp.Or(pairs.param("limit"), pairs.param("total")), pairs.param("remaining"),
			cmp.Or(pairs.param("reset"), pairs.param("resets")))
		pairs = member{}
	}
	for _, m := range parseMembers(f.value) {
		if m.param("r") != "" {
			add(m.value, "", m.param("r"), m.param("t"))
			continue
		}
		if key, _, _ := strings.Cut(m.value, "="); pairs.param(key) != "" {
			flush() // a repeated key starts the next line's quota
		}
		pairs.params = append(append(pairs.params, m.value), m.params...)
	}
	flush()
	return quotas
}

// applyPolicy finds the quota among policies, by name (`"day";q=100;w=60`) or by size ("100;w=60").
func (q *quota) applyPolicy(policies []member) {
	for _, p := range policies {
		if size := parseCount(p.param("q")); size >= 0 && p.value == q.Name {
			unit := p.param("qu")
			q.Limit, q.noCap, q.Window = size, size == 0, p.window()
			q.Weighted = unit != "" && !strings.HasSuffix(unit, "requests") && unit != "request"
			return
		}
		size := parseCount(p.value)
		if q.Window == 0 && size > 0 && (size == q.Limit || q.Limit == 0 && len(policies) == 1) {
			q.Limit, q.Window = size, p.window()
		}
	}
}

var namedWindows = map[string]time.Duration{
	"second": time.Second, "secondly": time.Second, "minute": time.Minute, "hour": time.Hour, "hourly": time.Hour,
	"day": 24 * time.Hour, "daily": 24 * time.Hour, "week": 7 * 24 * time.Hour,
	"month": 31 * 24 * time.Hour, "year": 366 * 24 * time.Hour,
}

// complete adds what the policies and the quota's own name say about it.
func (q *quota) complete(policies []member) {
	q.applyPolicy(policies)
	for word := range strings.SplitSeq(q.Name, "-") {
		if q.Window == 0 && namedWindows[word] > 0 {
			q.Window, q.Named = namedWindows[word], true
		}
		q.Weighted = q.Weighted || word == "tokens" || word == "points" || word == "credits" || word == "cost" || word == "complexity"
	}
	q.Name = clip(q.Name)
}
