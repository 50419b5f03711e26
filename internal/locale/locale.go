// Package locale puts what a command says into its user's language.
//
// It works on finished lines, on their way to the terminal. The same messages go
// into results and JSON, which stay in English, and some are written by the
// system or by libraries. So a line is matched against the English formats in a
// catalogue, and the values found in it are printed with the translation.
package locale

import (
	"bytes"
	"cmp"
	_ "embed"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/language"
)

//go:embed zh.toml
var chinese string

// maxCuts bounds the separators in a line that is translated, since every stretch between two is read.
const maxCuts = 60

// A Locale translates. A nil one leaves all text as it is.
type Locale struct {
	formats []format
	zone    *time.Location
}

// FromEnv returns the locale that the environment asks for, or nil for English.
func FromEnv(getenv func(string) string) *Locale {
	name := cmp.Or(getenv("HEED_LANG"), getenv("LC_ALL"), getenv("LC_MESSAGES"), getenv("LANG"), systemLanguage())
	name, _, _ = strings.Cut(name, ".") // zh_CN.UTF-8
	if base, _, _ := language.Make(name).Raw(); base.String() != "zh" {
		return nil
	}
	return Chinese(time.Local)
}

// Chinese returns the locale for Simplified Chinese, with times in the given zone.
func Chinese(zone *time.Location) *Locale {
	l := &Locale{zone: zone}
	for _, section := range sections() {
		for english, translation := range section {
			l.formats = append(l.formats, newFormat(english, translation))
		}
	}
	slices.SortFunc(l.formats, func(a, b format) int { return strings.Compare(a.english, b.english) })
	return l
}

func sections() (all map[string]map[string]string) {
	if _, err := toml.Decode(chinese, &all); err != nil {
		panic(err) // it is embedded, and tested
	}
	return all
}

// Text translates a message, or a chain of them such as a wrapped error. What it doesn't know stays as it is.
func (l *Locale) Text(text string) string {
	if l == nil || len(cuts(text)) > maxCuts {
		return text
	}
	return reader{l, map[string]reading{}}.read(text).text
}

// A Writer translates the lines that are written to Out. Each write must be of whole lines.
type Writer struct {
	*Locale
	Out io.Writer
}

func (w Writer) Write(p []byte) (int, error) {
	var out bytes.Buffer
	for line := range strings.Lines(string(p)) {
		text := strings.TrimSuffix(line, "\n")
		if strings.HasPrefix(text, " ") { // a command to copy
			out.WriteString(line)
		} else {
			out.WriteString(w.Text(text) + line[len(text):])
		}
	}
	if _, err := w.Out.Write(out.Bytes()); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Unwrap returns what a writer writes to in the end, and its locale if it is a [Writer].
func Unwrap(w io.Writer) (io.Writer, *Locale) {
	if translating, ok := w.(Writer); ok {
		return translating.Out, translating.Locale
	}
	return w, nil
}
