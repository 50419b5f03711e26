package display

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed"
)

const day = 24 * time.Hour

// Time writes t in UTC, rounded up to the second so that it is never early.
func Time(t time.Time) string {
	return t.Add(time.Second - 1).UTC().Format(time.RFC3339)
}

// Duration writes d no more exactly than a person needs: "250ms", "2.5s", "1m30s", "2h", "30d".
func Duration(d time.Duration) string {
	switch {
	case d >= 7*day:
		return strconv.Itoa(int(d.Round(day)/day)) + "d"
	case d < time.Second:
		d = d.Round(time.Millisecond)
	case d < time.Minute:
		d = d.Round(100 * time.Millisecond)
	default:
		d = d.Round(time.Second)
	}
	text := d.String()
	if d >= time.Minute && d%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d >= time.Hour && d%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// ParseDuration reads a length of time as people write it: "90s", "1h30m",
// "7d", or a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	spelled, scale := text, int64(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		spelled, scale = days+"h", 24
	} else if _, err := strconv.ParseFloat(text, 64); err == nil {
		spelled += "s"
	}
	d, err := time.ParseDuration(spelled)
	if err != nil || d < 0 || int64(d) > int64(100*365*day)/scale || scale > 1 && strings.ContainsAny(text, "hms") {
		return 0, fmt.Errorf("%q is not a length of time: write it like 30s, 5m, 2h or 7d", text)
	}
	return d * time.Duration(scale), nil
}

// Pace writes requests a second in the unit that suits it: "17.5/s", "30/m".
func Pace(perSecond float64) string {
	count, unit := perSecond, "/s"
	for _, next := range []string{"/m", "/h"} {
		if count < 1 {
			count, unit = count*60, next
		}
	}
	return strings.TrimSuffix(strconv.FormatFloat(count, 'f', 1, 64), ".0") + unit
}

// Milliseconds rounds up, so that a wait is never shown as shorter than it was.
func Milliseconds(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

// ParseWait is [ParseDuration] for a bound. It gives [heed.NoWait] for zero, which the transport takes for its default.
func ParseWait(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	return cmp.Or(d, heed.NoWait), err
}
