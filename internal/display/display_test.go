package display

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/heed/heed"
)

func TestText(t *testing.T) {
	for _, c := range [][2]string{
		{Safe("a\x1b[2Jb\r\n\u009b\u202e\xff 标题"), `a\x1b[2Jb\r\n\u009b\u202e` + "\ufffd 标题"},
		{SafeLines("a\r\n\tb\rc"), "a\n\tb\\rc"},
		{Quote("https://a.example#1f"), "https://a.example#1f"},
		{Quote("#1f"), "'#1f'"},
		{Quote("it's $HOME"), `'it'\''s $HOME'`},
		{Count(1, "process") + ", " + Count(2, "process") + ", " + Count(0, "job"), "1 process, 2 processes, 0 jobs"},
		{Time(time.Unix(0, 1)), "1970-01-01T00:00:01Z"},
		{Duration(2540 * time.Millisecond), "2.5s"},
		{Duration(10 * time.Minute), "10m"},
		{Duration(90 * time.Minute), "1h30m"},
		{Duration(2 * time.Hour), "2h"},
		{Event(heed.Event{Kind: heed.EventWait, Wait: time.Second, Scope: "a", Basis: heed.BasisBackoff, Status: 403}), "waiting 1s for a (backoff after 403 Forbidden)"},
		{Pace(17.54) + " " + Pace(0.5) + " " + Pace(0.01), "17.5/s 30/m 36/h"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "2.5": 2500 * time.Millisecond, "1h30m": 90 * time.Minute, "1.5d": 36 * time.Hour} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%s is %v (%v), want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1s", "NaN", "1h1d", "d", "999999d", "5 minutes"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"\x1b]0;title\a", "\xc2\x9b", "7d", "1e9", "-0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if safe := Safe(text); !utf8.ValidString(safe) || strings.ContainsFunc(safe, unicode.IsControl) {
			t.Errorf("Safe gave %q", safe)
		}
		if d, _ := ParseDuration(text); d < 0 {
			t.Errorf("ParseDuration gave %v", d)
		}
	})
}
