package verdict

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A family gathers the headers that describe one named quota.
type family struct {
	name      string
	remaining []float64
	resets    []hint
	limits    []member // "100" or "100;w=60"
	window    time.Duration
	loose     bool // its headers say only "limit" or "quota", which may be of anything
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
			if n := parseCount(m.value); role == "reset-ms" && n >= 0 && n < 1e9 {
				m.value += "ms"
			}
			if found, ok := r.readHint(m.value, f.name); ok {
				fam.resets = append(fam.resets, found)
			}
		}
	case "window":
		if found, ok := r.readHint(f.value, f.name); ok && found.at.IsZero() {
			fam.window = found.wait
		}
	case "window-ms":
		fam.window, _ = parseWait(f.value, time.Millisecond)
	default: // a bare name, as in "X-Rate-Limit: 700", gives the size too
		fam.limits = append(fam.limits, parseMembers(f.value)...)
	}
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
