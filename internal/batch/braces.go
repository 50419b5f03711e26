package batch

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A template's value may be written in a language that has braces and quotes of its own.
var (
	startsGraphQL  = regexp.MustCompile(`^\s*(#.*\n\s*)*((query|mutation|subscription)\s*\w*\s*(\([^)]*\)\s*)?(@[^{]*)?|fragment\s+\w+\s+on\s+\w+\s*)?\{\s*[\w.#]`)
	startsJSON     = regexp.MustCompile(`^\s*(\[\s*)*(\{\s*"|\[\s*")`)
	innerString    = regexp.MustCompile(`(?s)""".*?"""|"([^"\\]|\\.)*"`)
	endsInFragment = regexp.MustCompile(`fragment\s+\w+\s+on\s+\w+\s*$`)
	endsInField    = regexp.MustCompile(`[\w)]\s*$`)
)

// readBraces refuses a hole that may as well be literal text, and marks those
// that need a second escape. valueSoFar picks the value that ends the given text.
func (p pattern) readBraces(valueSoFar func(before string) string) error {
	before := ""
	for i := range p {
		if before += p[i].text; p[i].column == "" {
			continue
		}
		value := valueSoFar(before)
		graphQL := startsGraphQL.MatchString(value + "x")
		code, _, quoted := strings.Cut(innerString.ReplaceAllString(value, "_"), `"`)
		open := strings.Count(code, "{")+strings.Count(code, "[") > strings.Count(code, "}")+strings.Count(code, "]")
		switch {
		case !graphQL && !startsJSON.MatchString(value), strings.Count(value, `"""`)%2 == 1: // a block string has no escapes
		case !open && !endsInFragment.MatchString(code): // it was only an example, and prose follows
		case quoted:
			p[i].inner = true
		case graphQL && endsInField.MatchString(code) && strings.Count(code, "(") == strings.Count(code, ")") && !isAlias(p[i+1:]):
			return fmt.Errorf("{%s} could be a GraphQL selection or a column: write { %[1]s } for the selection, or ,{%[1]s} with a comma for the cell", p[i].column)
		}
		before += "x"
	}
	return p.checkDoubled()
}

// isAlias reports whether what follows a hole makes it part of a name, as in user{n}: user(…).
func isAlias(after pattern) bool {
	return len(after) > 0 && (strings.HasPrefix(after[0].text, ":") || strings.HasPrefix(after[0].text, "%3A"))
}

// checkDoubled refuses {{name}}, which is a cell to some template languages and a literal {name} to others.
func (p pattern) checkDoubled() error {
	text := ""
	for _, piece := range p {
		text += piece.text
	}
	text = strings.NewReplacer("%7B", "{", "%7D", "}", "+", " ").Replace(text)
	if m := doubledBrace.FindStringSubmatch(text); m != nil && strings.Count(text, "}") > strings.Count(text, "{") {
		return fmt.Errorf("{{%s}} could be a column or literal text: write {%[1]s} for the cell, or {{%[1]s} for the text", strings.TrimSpace(m[1]))
	}
	return nil
}

var doubledBrace = regexp.MustCompile(`\{([^{}"]*)\}\}`)

// lastField returns the value of the last field of a query or a form.
func lastField(text string) string {
	_, value, _ := strings.Cut(text[strings.LastIndexByte(text, '&')+1:], "=")
	if plain, err := url.QueryUnescape(value); err == nil {
		return plain
	}
	return value
}

var closedStrings = regexp.MustCompile(`^([^"]|"([^"\\]|\\.)*")*`)

// lastString returns the text of the string that JSON breaks off in, or "" if it does so elsewhere.
func lastString(text string) string {
	return gjson.Parse(text[len(closedStrings.FindString(text)):] + `"`).Str
}
