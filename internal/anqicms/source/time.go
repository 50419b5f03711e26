package source

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small containers have no zone files

	"golang.org/x/text/width"
)

// A DateOrder says which of the day and the month comes first.
type DateOrder string

// The orders.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// ParseDateOrder reads "dmy" or "mdy".
func ParseDateOrder(text string) (DateOrder, error) {
	if order := DateOrder(strings.ToLower(text)); order == DayFirst || order == MonthFirst {
		return order, nil
	}
	return "", fmt.Errorf("%q is not a date order: use dmy or mdy", text)
}

var zoneOffset = regexp.MustCompile(`^(?i:z|utc|gmt|(?:utc|gmt)? ?([+-])(\d\d?)(?::?([0-5]\d))?)$`)

// ParseZone reads a zone's name, such as Asia/Shanghai or Local, or an offset, such as +08:00.
func ParseZone(text string) (*time.Location, error) {
	if zone, ok := parseOffset(text); ok {
		return zone, nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a time zone: write it like Asia/Shanghai, UTC or +08:00", text)
	}
	return zone, nil
}

func parseOffset(text string) (*time.Location, bool) {
	m := zoneOffset.FindStringSubmatch(text)
	if m == nil {
		return nil, false
	}
	seconds := number(m[2])*3600 + number(m[3])*60
	if m[1] == "-" {
		seconds = -seconds
	}
	return time.FixedZone(text, seconds), number(m[2]) <= 14
}

// number reads digits that a pattern has matched, and none as zero.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// parseTime returns the one spelling that the site reads. It ignores any other,
// and publishes the document at once.
func parseTime(text string, serverZone *time.Location, order DateOrder) (string, error) {
	t, zoned, err := readTime(strings.ToLower(strings.Join(strings.Fields(width.Fold.String(text)), " ")), order)
	switch {
	case err != nil:
		return "", err
	case t.Year() < 1971 || t.Year() > 9000:
		return "", fmt.Errorf("%.40q is not a time that heed can read, and the site would publish the document now: write it like 2030-01-02 15:04", text)
	case zoned && serverZone == nil:
		return "", needsFlag("the site reads times in its server's zone, so %q has to be converted: give that zone, such as --timezone Asia/Shanghai or --timezone UTC", text)
	case zoned:
		t = t.In(serverZone)
	}
	return t.Format(time.DateTime), nil
}

var (
	unixTime = regexp.MustCompile(`^(\d{10})(\d{3})?$`)
	// The parts are the date, a half of the day, hours, minutes, seconds, a half again, and the zone.
	dateAndClock = regexp.MustCompile(`^(.*?(?:\d(?:t|,? at |,? )|日 ?))(上午|下午|晚上)? ?(\d\d?)(?:[:点时](?:(\d\d)分?)?(?::?(\d\d)秒?(?:[.,]\d+)?)?)? ?([ap]\.?m\.?)? ?([a-z+-].*)?$`)
)

// readTime returns the zero time for a text that is not one.
func readTime(text string, order DateOrder) (t time.Time, zoned bool, err error) {
	if m := unixTime.FindStringSubmatch(text); m != nil {
		return time.Unix(int64(number(m[1])), 0), true, nil
	}
	if t, err = readDate(text, order); err != nil || !t.IsZero() {
		return t, false, err
	}
	m := dateAndClock.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, false, nil
	}
	day, err := readDate(strings.TrimRight(strings.TrimSuffix(m[1], " at "), "t, "), order)
	hour, ok := clockHour(number(m[3]), cmp.Or(m[2], m[6]))
	zone, zoneOK := parseOffset(cmp.Or(m[7], "z"))
	if day.IsZero() || !ok || !zoneOK || number(m[4]) > 59 || number(m[5]) > 59 {
		return time.Time{}, false, err
	}
	return time.Date(day.Year(), day.Month(), day.Day(), hour, number(m[4]), number(m[5]), 0, zone), m[7] != "", nil
}

func clockHour(hour int, half string) (int, bool) {
	switch {
	case half == "":
		return hour, hour < 24
	case half == "晚上" && hour == 12:
		return 24, true
	case half == "上午" || half[0] == 'a':
		return hour % 12, hour <= 12
	}
	return hour%12 + 12, hour < 24
}

var (
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006年1月2日", "20060102", "2.1.2006",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2 2006", "January 2 2006",
	}
	// What is left out before the layouts are tried: a weekday, a day's "th", commas, a month's full stop.
	dateNoise = regexp.MustCompile(`^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(\d)(?:st|nd|rd|th)\b|,|([a-z])\.`)
	yearLast  = regexp.MustCompile(`^(\d\d?)[/-](\d\d?)[/-](\d{4})$`)
)

// readDate returns the zero time for a text that is not a date.
func readDate(text string, order DateOrder) (time.Time, error) {
	text = dateNoise.ReplaceAllString(text, "$1$2")
	if m := yearLast.FindStringSubmatch(text); m != nil {
		day, month := number(m[1]), number(m[2])
		if order == "" && day != month && day <= 12 && month <= 12 {
			return time.Time{}, needsFlag("%s could be day first or month first: add --date-order dmy or --date-order mdy", text)
		}
		if order == MonthFirst || order == "" && month > 12 {
			day, month = month, day
		}
		text = fmt.Sprintf("%s-%d-%d", m[3], month, day)
	}
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, nil
}
