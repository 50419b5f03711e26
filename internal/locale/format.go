package locale

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var (
	verbPattern = regexp.MustCompile(`%[-+#0-9.]*(?:\[(\d)\])?([a-z])`)
	percent     = strings.NewReplacer("%", "%%")
	countedNoun = regexp.MustCompile(`^%d [\w ]+$`)
)

// A verb is a place for a value in a format.
type verb struct {
	start, end int
	arg        int // from zero
	letter     string
}

func verbsOf(text string) (verbs []verb) {
	arg := 0
	for _, m := range verbPattern.FindAllStringSubmatchIndex(text, -1) {
		if m[2] >= 0 {
			n, _ := strconv.Atoi(text[m[2]:m[3]])
			arg = n - 1
		}
		verbs = append(verbs, verb{m[0], m[1], arg, text[m[4]:m[5]]})
		arg++
	}
	return verbs
}

// withTextVerbs makes a translation take its values as the text that the English made of them.
func withTextVerbs(translation string) string {
	var out strings.Builder
	done := 0
	for _, v := range verbsOf(translation) {
		fmt.Fprintf(&out, "%s%%[%d]s", percent.Replace(translation[done:v.start]), v.arg+1)
		done = v.end
	}
	return out.String() + percent.Replace(translation[done:])
}

// A format reads the values back out of what it has printed.
type format struct {
	english, translation string
	fixed                int    // how many of its bytes are not verbs
	longest              string // run of those, which rules out most texts quickly
	verbs                []verb
	nested               []bool // by argument: it may be a message itself. A quoted one is the user's own text
	pattern              func() *regexp.Regexp
}

func newFormat(english, translation string) format {
	f := format{english: english, translation: withTextVerbs(translation), verbs: verbsOf(english)}
	pattern, done := "(?s)^", 0
	fixed := func(text string) {
		if pattern, f.fixed = pattern+regexp.QuoteMeta(text), f.fixed+len(text); len(text) > len(f.longest) {
			f.longest = text
		}
	}
	for _, v := range f.verbs {
		fixed(english[done:v.start])
		switch done = v.end; v.letter {
		case "d":
			pattern += `(-?\d+)`
		case "q":
			pattern += `("(?:[^"\\]|\\.)*"|\[.*?\]|'.*?')`
		default:
			pattern += `(.+?)`
		}
		if v.arg == len(f.nested) {
			f.nested = append(f.nested, v.letter != "d" && v.letter != "q")
		}
	}
	if fixed(english[done:]); countedNoun.MatchString(english) {
		pattern += "s?"
	}
	f.pattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern + "$") })
	return f
}

// read returns the values, or nil if the text is not of this format.
func (f *format) read(text string) []string {
	if !strings.Contains(text, f.longest) {
		return nil
	}
	m := f.pattern().FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	values := make([]string, len(f.nested))
	for i, v := range f.verbs {
		values[v.arg] = m[i+1]
	}
	return values
}
