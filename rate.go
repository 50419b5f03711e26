package heed

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Rate is a limit of Count requests in any period of length Per.
type Rate struct {
	Count int
	Per   time.Duration
	// Weighted counts each request's cost instead of one.
	Weighted bool
}

var (
	ratePattern = regexp.MustCompile(`^(\d+) *(tokens|points|units)? */ *([\d.]*) *([a-z]+)$`)
	rateUnits   = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
	}
)

const maxRatePeriod = 366 * 24 * time.Hour

// ParseRate reads a rate such as "20/s", "100/5m", "5000/d" or, weighted by
// cost, "90000 tokens/m".
func ParseRate(text string) (Rate, error) {
	if m := ratePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); m != nil {
		count, err := strconv.Atoi(m[1])
		periods, _ := strconv.ParseFloat(cmp.Or(m[3], "1"), 64) // what cannot be read is out of range
		if per := periods * float64(rateUnits[m[4]]); err == nil && count > 0 && per >= float64(time.Millisecond) && per <= float64(maxRatePeriod) {
			return Rate{Count: count, Per: time.Duration(per), Weighted: m[2] != ""}, nil
		}
	}
	return Rate{}, fmt.Errorf("%q is not a rate: write a whole count and a period, such as 20/s, 100/5m or \"90000 tokens/m\"", text)
}

// String writes the rate as [ParseRate] reads it.
func (r Rate) String() string {
	count := strconv.Itoa(r.Count)
	if r.Weighted {
		count += " units"
	}
	unit := "ms"
	for _, u := range []string{"s", "m", "h", "d"} {
		if r.Per%rateUnits[u] == 0 {
			unit = u
		}
	}
	if r.Per == rateUnits[unit] {
		return count + "/" + unit
	}
	return count + "/" + strconv.FormatFloat(float64(r.Per)/float64(rateUnits[unit]), 'f', -1, 64) + unit
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}
