package verdict

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// LongestWait is where waits saturate. It is short enough that adding it to
// the present, or adding a margin to it, cannot overflow.
const LongestWait = 200 * 365 * 24 * time.Hour

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// parseCount reads digits with an optional fraction, and gives -1 for anything else.
func parseCount(text string) float64 {
	if whole, fraction, dotted := strings.Cut(text, "."); !isDigits(whole) || dotted && !isDigits(fraction) {
		return -1
	}
	n, _ := strconv.ParseFloat(text, 64) // it can only overflow
	return min(n, math.MaxFloat64)
}

// scale multiplies d by a factor that is not negative. It rounds up, but
// not for the error of floats, in which 2.007 × 1000 is above 2007.
func scale(d time.Duration, factor float64) time.Duration {
	product := min(float64(d)*factor, float64(LongestWait))
	return time.Duration(max(math.Round(product), math.Ceil(product*(1-1e-15))))
}

// parseWait reads a plain number of the given unit.
func parseWait(text string, unit time.Duration) (time.Duration, bool) {
	n := parseCount(text)
	return scale(unit, max(n, 0)), n >= 0
}

// stepOf returns what the last digit of a number of units stands for.
func stepOf(text string, unit time.Duration) time.Duration {
	_, fraction, _ := strings.Cut(text, ".")
	for range len(fraction) - len(strings.TrimLeft(fraction, "0123456789")) {
		unit /= 10
	}
	return max(unit, 1)
}

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	"millisecond": time.Millisecond, "second": time.Second, "sec": time.Second, "minute": time.Minute, "min": time.Minute, "hour": time.Hour,
}

// parseDuration reads numbers with units, such as "1m3.5s". Unlike
// [time.ParseDuration] it saturates, takes no sign, and reports the precision.
func parseDuration(text string) (total, step time.Duration, ok bool) {
	const numeric = "0123456789."
	for text != "" {
		rest := strings.TrimLeft(text, numeric)
		end := strings.IndexAny(rest+"0", numeric)
		number, unit := text[:len(text)-len(rest)], durationUnits[rest[:end]]
		part, isNumber := parseWait(number, unit)
		if !isNumber || unit == 0 {
			return 0, 0, false
		}
		total += min(part, LongestWait-total)
		step, text = min(stepOf(number, unit), time.Second), rest[end:]
	}
	return total, step, step != 0
}

// ceil rounds a wait up to a multiple of unit.
func ceil(d, unit time.Duration) time.Duration { return (d + unit - 1).Truncate(unit) }

const rfc850 = "Monday, 02-Jan-06 15:04:05 GMT"

var httpDateLayouts = []string{
	http.TimeFormat, rfc850, time.ANSIC,
	// Not in RFC 9110, but sent all the same, and unambiguous.
	"Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2-Jan-2006 15:04:05 GMT",
}

// parseHTTPDate reads an HTTP-date. It needs now to place a two-digit year.
func parseHTTPDate(text string, now time.Time) (time.Time, bool) {
	if start, ok := strings.CutSuffix(text, " UTC"); ok {
		text = start + " GMT"
	}
	for _, layout := range httpDateLayouts {
		t, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if layout == rfc850 {
			// RFC 9110 §5.6.7: the latest such year that is at most 50 years ahead.
			t = t.AddDate((now.Year()/100+1-t.Year()/100)*100, 0, 0)
			for t.After(now.AddDate(50, 0, 0)) {
				t = t.AddDate(-100, 0, 0)
			}
		}
		return t, true
	}
	return time.Time{}, false
}

// parseInstant reads an RFC 3339 time, with or without seconds, or an HTTP-date.
func parseInstant(text string, now time.Time) (at time.Time, step time.Duration, ok bool) {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, stepOf(text, time.Second), true
	}
	if at, err := time.Parse("2006-01-02T15:04Z07:00", text); err == nil {
		return at, time.Minute, true
	}
	at, ok = parseHTTPDate(text, now)
	return at, time.Second, ok
}

// maxParts bounds the work that one header can cause.
const maxParts = 256

// split cuts text at each sep that is outside quotes, and drops empty parts.
// The comma after a weekday belongs to its date.
//
// This is looser than RFC 9651 on purpose: a strict parser drops a whole field
// for one capital letter or a fractional number, and with it a wait.
func split(text string, sep byte) []string {
	var parts []string
	start, quoted := 0, false
	for i := 0; i <= len(text) && len(parts) < maxParts; i++ {
		switch {
		case i == len(text) || text[i] == sep && !quoted && !isWeekday(text[start:i]):
			if part := strings.TrimSpace(text[start:i]); part != "" {
				parts = append(parts, part)
			}
			start = i + 1
		case text[i] == '"':
			quoted = !quoted
		case text[i] == '\\' && quoted && i+1 < len(text):
			i++
		}
	}
	return parts
}

func isWeekday(text string) bool {
	text = strings.TrimSpace(text)
	for day := time.Sunday; day <= time.Saturday; day++ {
		if name := day.String(); strings.EqualFold(text, name[:3]) || strings.EqualFold(text, name) {
			return true
		}
	}
	return false
}

// A member is one item of a list, such as `"day";r=5;t=30`.
type member struct {
	value  string
	params []string
}

func parseMembers(list string) []member {
	var members []member
	for _, item := range split(list, ',') {
		if parts := split(item, ';'); len(parts) > 0 {
			members = append(members, member{unquote(parts[0]), parts[1:]})
		}
	}
	return members
}

// param returns the value of the named parameter, or "".
func (m member) param(name string) string {
	for _, p := range m.params {
		if key, value, _ := strings.Cut(p, "="); strings.EqualFold(strings.TrimSpace(key), name) {
			return unquote(strings.TrimSpace(value))
		}
	}
	return ""
}

func unquote(text string) string { return strings.Trim(text, `"`) }

// clip bounds a name or code that a server supplied, since these get stored and shown.
func clip(text string) string {
	const longest = 100
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), longest)], ""))
}
