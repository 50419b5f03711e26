package locale

import (
	"fmt"
	"strings"
	"time"
)

// A reading is one way to translate a text. The best accounts for most of the English.
type reading struct {
	text  string
	known int // bytes of the English
}

// A reader finds the best reading of a line and of its parts.
type reader struct {
	*Locale
	best map[string]reading
}

func (r reader) read(text string) reading {
	best, done := r.best[text]
	if done {
		return best
	}
	best = reading{text: text}
	r.best[text] = best
	consider := func(other reading) {
		if other.known > best.known {
			best = other
		}
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		consider(reading{t.In(r.zone).Format("2006-01-02 15:04:05 (UTC-07:00)"), len(text)})
	}
	if start, ok := strings.CutSuffix(text, ":"); ok { // it leads up to the next line
		head := r.read(start)
		consider(reading{head.text + "：", head.known})
	}
	for _, at := range cuts(text) {
		head, separator, tail := r.read(text[:at]), text[at:at+2], r.read(text[at+2:])
		if head.known > 0 && head.text[len(head.text)-1] != text[at-1] { // and so not within a value, such as a file's name
			separator = fullWidth[separator]
		}
		consider(reading{head.text + separator + tail.text, head.known + tail.known})
	}
	for i := range r.formats {
		if values := r.formats[i].read(text); values != nil {
			consider(r.print(&r.formats[i], values))
		}
	}
	r.best[text] = best
	return best
}

func (r reader) print(f *format, values []string) reading {
	known, args := f.fixed, make([]any, len(values))
	for i, value := range values {
		if args[i] = value; f.nested[i] {
			inner := r.read(value)
			args[i], known = inner.text, known+inner.known
		}
	}
	return reading{fmt.Sprintf(f.translation, args...), known}
}

var fullWidth = map[string]string{": ": "：", "; ": "；", ", ": "，"}

// cuts finds where one message may end and the next begin: at a separator that is not within quotes.
func cuts(text string) (at []int) {
	quoted := false
	for i := 0; i+1 < len(text); i++ {
		switch {
		case quoted && text[i] == '\\':
			i++
		case text[i] == '"':
			quoted = !quoted
		case !quoted && text[i+1] == ' ' && fullWidth[text[i:i+2]] != "":
			at = append(at, i)
		}
	}
	return at
}
