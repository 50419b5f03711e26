// Package display writes values for people to read on a terminal.
package display

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Safe makes text from a server or a file harmless on a terminal, and keeps it
// to one line. Control characters and those that reorder text are written as
// escapes, such as \x1b.
func Safe(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// SafeLines is [Safe] for text whose line breaks and tabs are to be kept.
func SafeLines(text string) string {
	return betweenBreaks.ReplaceAllStringFunc(strings.ReplaceAll(text, "\r\n", "\n"), Safe)
}

var (
	betweenBreaks = regexp.MustCompile(`[^\n\t]+`)
	plainWord     = regexp.MustCompile(`^[\pL\pN_@%+=:,./-][\pL\pN_@%+=:,./#-]*$`)
)

// Quote writes text as one word of a shell command.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Count writes a number with its noun: "1 worker", "2 workers".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ly"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
