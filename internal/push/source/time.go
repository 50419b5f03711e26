package source

import (
	"cmp"
	"fmt"
	"net/mail"
	"regexp"
	"strings"
	"time"
)

// layouts are the six forms of the W3C note, then what generators and
// spreadsheets write instead. Parsing takes a fraction after any seconds.
var layouts = func() []string {
	all := []string{
		time.RFC3339, "2006-1-2", "2006-01", "2006",
		"2006/1/2", "2006.1.2", "2006年1月2日", "2.1.2006", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006",
	}
	for _, day := range []string{"2006-1-2T", "2006-1-2 ", "2006/1/2 "} {
		for _, clock := range []string{"15:04:05", "15:04"} {
			for _, zone := range []string{"Z07:00", "", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
				all = append(all, day+clock+zone)
			}
		}
	}
	return all
}()

// feedZone matches the zones that feeds write and mail does not: Z, +08:00, GMT+8, or none.
var feedZone = regexp.MustCompile(`^(.* \d\d?:\d\d(?::\d\d)?) ?(?:[Zz]|(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?)?$`)

// parseTime reads a lastmod or a feed's date. One with no zone is taken as UTC,
// so that it means the same on every run. No text gives the zero time.
func parseTime(text string) (time.Time, bool) {
	if text = strings.TrimSpace(text); text == "" || len(text) > 64 {
		return time.Time{}, text == ""
	}
	text = strings.Join(strings.Fields(text), " ")
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	if m := feedZone.FindStringSubmatch(text); m != nil {
		text = fmt.Sprintf("%s %s%02s%02s", m[1], cmp.Or(m[2], "+"), m[3], m[4])
	}
	t, err := mail.ParseDate(text) // RSS
	return t, err == nil
}
