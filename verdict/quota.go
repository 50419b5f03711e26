package verdict

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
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

// A reset is one reading of when a quota is renewed.
type reset struct {
	in, step time.Duration
	at       time.Time
	basis    string
}

// readReset goes by the value's shape, since one header name means seconds
// from now on one server and seconds since 1970 on the next.
func (r *reading) readReset(text, basis string) (reset, bool) {
	if d, ok := parseDecimal(text); ok {
		unit := time.Second
		switch digits := d.magnitude(); {
		case digits < 10:
			return reset{in: d.times(unit), step: d.step(unit), basis: basis}, true
		case digits > 12:
			unit = time.Millisecond
		}
		at := parseEpoch(d, unit)
		return reset{r.until(at), d.step(unit), at, basis}, true
	}
	if in, step, ok := parseDuration(text); ok {
		return reset{in: in, step: step, basis: basis}, true
	}
	if clock, err := time.Parse(time.TimeOnly, text); err == nil { // a length, as .NET writes it
		return reset{in: clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), step: time.Second, basis: basis}, true
	}
	if at, step, ok := parseInstant(text, r.now); ok {
		return reset{r.until(at), step, at, basis}, true
	}
	return reset{}, false
}

// setReset takes the longest of the resets. For pacing, a relative one stands
// in for an absolute one that is longer only because Date drops its fraction.
func (q *quota) setReset(resets ...reset) {
	if len(resets) == 0 {
		return
	}
	best := slices.MaxFunc(resets, func(a, b reset) int { return cmp.Compare(a.in, b.in) })
	q.latest, q.basis = best.in, best.basis
	for _, other := range resets {
		if !best.at.IsZero() && other.at.IsZero() && best.in-other.in <= time.Second {
			best = other
		}
	}
	q.Reset, q.ResetAt, q.Step = best.in, best.at, best.step
}

// A family gathers the headers that describe one named quota.
type family struct {
	name      string
	remaining []float64
	resets    []reset
	limits    []member // "100" or "100;w=60"
	window    time.Duration
	loose     bool // its headers say only "limit" or "quota", which may be of anything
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

// parseQuotaHeader splits a header's name into the quota that it concerns and
// what it says about it: "x-ratelimit-reset-tokens" is the reset of "tokens".
func parseQuotaHeader(lower string) (name, role string, ok bool) {
	lower = strings.Replace(strings.TrimPrefix(lower, "x-"), "rate-limit", "ratelimit", 1)
	for word := range strings.SplitSeq(lower, "-") {
		switch {
		case word == "beta" && !ok: // announced, and not yet enforced
			return "", "", false
		case word == "ratelimit":
			ok = true
		case word == "remaining", word == "reset":
			role = word
		case word == "resets", word == "until":
			role = "reset"
		case role == "" && (word == "limit" || word == "max"):
			role = "limit"
		case role == "" && (word == "window" || word == "interval" || word == "period"):
			role = "window"
		case role == "" && word == "policy":
			role = word
		case role == "reset" && word == "after", role == "window" && word == "seconds":
		case (role == "window" || role == "reset") && (word == "milliseconds" || word == "ms"):
			role += "-ms"
		case name == "":
			name = word
		default:
			name += "-" + word
		}
	}
	return name, role, ok
}

func (r *reading) addToFamily(fam *family, role string, f field) {
	switch role {
	case "remaining":
		for _, m := range parseMembers(f.value) {
			if n := parseCount(m.value); n >= 0 {
				fam.remaining = append(fam.remaining, n)
				fam.window = cmp.Or(fam.window, m.window())
			}
		}
	case "reset", "reset-ms":
		for _, m := range parseMembers(f.value) {
			if d, ok := parseDecimal(m.value); ok && role == "reset-ms" && d.magnitude() < 10 {
				m.value += "ms"
			}
			if found, ok := r.readReset(m.value, f.name); ok {
				fam.resets = append(fam.resets, found)
			}
		}
	case "window":
		if found, ok := r.readReset(f.value, f.name); ok && found.at.IsZero() {
			fam.window = found.in
		}
	case "window-ms":
		fam.window, _ = parseWait(f.value, time.Millisecond)
	default: // a bare name, as in "X-Rate-Limit: 700", gives the size too
		fam.limits = append(fam.limits, parseMembers(f.value)...)
	}
}

func (m member) window() time.Duration {
	w, _ := parseWait(m.param("w"), time.Second)
	return w
}

// quotas returns the family's quota, or several where its headers are parallel
// lists, as in "Remaining: 0, 950" with "Reset: 1, 86000".
func (fam family) quotas() []quota {
	n := len(fam.remaining)
	sizesDiffer := len(fam.limits) == n && slices.ContainsFunc(fam.limits, func(m member) bool { return m.value != fam.limits[0].value })
	if n < 2 || n != len(fam.resets) || slices.Min(fam.remaining) == slices.Max(fam.remaining) && !sizesDiffer {
		return []quota{fam.quota()}
	}
	quotas := make([]quota, n)
	for i := range quotas {
		one := family{name: fam.name, remaining: fam.remaining[i : i+1], resets: fam.resets[i : i+1]}
		if len(fam.limits) == n {
			one.limits = fam.limits[i : i+1]
		}
		quotas[i] = one.quota()
		if i > 0 {
			quotas[i].Name += "#" + strconv.Itoa(i+1)
		}
	}
	return quotas
}

func (fam family) quota() quota {
	q := quota{Quota: Quota{Name: fam.name, Remaining: -1, Window: fam.window}}
	q.Refills = strings.HasSuffix(fam.name, "requests") || strings.HasSuffix(fam.name, "tokens")
	q.setReset(fam.resets...)
	if len(fam.remaining) > 0 {
		q.Remaining = slices.Min(fam.remaining)
	}
	if len(fam.limits) > 0 {
		q.setLimit(fam.limits[0].value)
		q.applyPolicy(fam.limits)
	}
	return q
}

// readQuotaList reads a header that holds whole quotas: `"day";r=5;t=30`, or
// "limit=100, remaining=5, reset=30" with commas or semicolons.
func (r *reading) readQuotaList(name string, f field) []quota {
	var quotas []quota
	add := func(name, limit, remaining, resetText string) {
		q := quota{Quota: Quota{Name: name, Remaining: parseCount(remaining)}}
		q.setLimit(limit)
		if found, ok := r.readReset(resetText, f.name); ok {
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
