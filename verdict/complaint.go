package verdict

import (
	"cmp"
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A complaint is what a body says about its errors. It is gathered only from the
// places where APIs put such things: data and echoed input use the same words.
type complaint struct {
	codes    []string
	messages []string
	captions []string // what serves as a message when there is none
	raw      string   // the errors as JSON, which serve when nothing else does
	waits    []statedWait
	begun    bool // an error arose after the work had started
	visited  int
}

// A statedWait is the value of a field such as retry_after.
type statedWait struct {
	key, text    string
	milliseconds bool
}

// maxVisits bounds the work that one body can cause.
const maxVisits = 20_000

// gather reads an error, a list of errors or an envelope. The keys in skip hold results.
func (c *complaint) gather(value gjson.Result, depth int, skip ...role) {
	const deepest = 8
	if c.visited++; c.visited > maxVisits || depth > deepest {
		return
	}
	if value.Type != gjson.JSON {
		c.add(value, &c.captions)
		return
	}
	list := value.IsArray()
	for key, member := range value.All() {
		switch role := roleOf(key.Str); {
		case c.visited > maxVisits:
			return
		case list:
			c.gather(member, depth+1, skip...)
		case key.Str == "path": // in GraphQL, the field that failed
			c.begun = c.begun || member.IsArray() && member.Get("1").Exists()
		case role == waitSeconds, role == waitMilliseconds:
			c.waits = append(c.waits, statedWait{key.Str, scalar(member), role == waitMilliseconds})
		case slices.Contains(skip, role), role == unknown, role == aside, role == identity, role == finding, role == flag:
		case member.Type == gjson.JSON:
			if c.gather(member, depth+1); role == manyErrors && !isEmpty(member) {
				c.raw = cmp.Or(c.raw, member.Raw)
			}
		case (role == message || role == errorText) && isConstant(member.Str):
			c.messages, c.codes = appendText(c.messages, member.Str), appendText(c.codes, member.Str)
		case role == message, role == errorText:
			c.messages = appendText(c.messages, member.Str)
		case role == caption, role == results, role == details:
			c.captions = appendText(c.captions, member.Str)
		case role == oneError:
			c.add(member, &c.messages)
		default:
			c.add(member, &c.captions)
		}
	}
}

// add takes a single word for a code, and anything else for prose.
func (c *complaint) add(value gjson.Result, prose *[]string) {
	switch text := scalar(value); {
	case isProse(text):
		*prose = appendText(*prose, text)
	case !saysSuccess(text) && !saysFailure(text):
		c.codes = appendText(c.codes, text)
	}
}

func isProse(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r > unicode.MaxASCII })
}

// appendText keeps the start of each different text, up to a number that no real reply needs.
func appendText(texts []string, text string) []string {
	const most, longest = 64, 1000
	if text = text[:min(len(text), longest)]; text == "" || len(texts) == most || slices.Contains(texts, text) {
		return texts
	}
	return append(texts, text)
}

var (
	xmlCode    = regexp.MustCompile(`<Code>([^<]{1,100})</Code>`)
	xmlMessage = regexp.MustCompile(`<(?:[Mm]essage|title|faultstring)>([^<]+)</`)
)

// gatherText reads a body that is XML, HTML or plain text.
func (c *complaint) gatherText(text string) {
	if !strings.HasPrefix(text, "<") {
		if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
			c.messages = appendText(c.messages, text)
		}
		return
	}
	if m := xmlCode.FindStringSubmatch(text); m != nil {
		c.codes = append(c.codes, m[1])
	}
	if m := xmlMessage.FindStringSubmatch(text); m != nil {
		c.messages = appendText(c.messages, html.UnescapeString(m[1]))
	}
}

// code returns the first code whose letters match, or "".
func (c *complaint) code(pattern *regexp.Regexp) string {
	return c.codeWhere(func(code string) bool { return pattern.MatchString(letters(code)) })
}

func (c *complaint) codeWhere(matches func(string) bool) string {
	if i := slices.IndexFunc(c.codes, matches); i >= 0 {
		return clip(c.codes[i])
	}
	return ""
}

// says returns the first match of pattern in the messages, with its groups, or nil.
func (c *complaint) says(pattern *regexp.Regexp) []string {
	for _, text := range slices.Concat(c.messages, c.captions) {
		if m := pattern.FindStringSubmatch(text); m != nil {
			return m
		}
	}
	return nil
}

// message returns the server's words on one line. It drops the whole of a word
// that does not fit, since half a credential could not be recognised and hidden.
func (d *document) message() string {
	const longest = 300
	texts := slices.DeleteFunc(slices.Concat(d.messages, d.captions, d.codes), saysFailure)
	text := cmp.Or(cmp.Or(texts...), d.raw)
	if text == "" && !d.results {
		text = firstSentence(d.root)
	}
	text = strings.Join(strings.Fields(text[:min(len(text), 4*longest)]), " ")
	if len(text) > longest {
		text = strings.TrimRightFunc(strings.ToValidUTF8(text[:longest], ""), func(r rune) bool { return r != ' ' && r <= unicode.MaxASCII }) + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, ""))
}

// firstSentence finds a complaint under a key of the API's own, as in {"email":["is taken"]}.
// It is only shown: no decision rests on it.
func firstSentence(root gjson.Result) string {
	for key, member := range root.All() {
		if member.IsArray() {
			member = member.Get("0")
		}
		if role := roleOf(key.Str); root.IsObject() && role == unknown && isProse(member.Str) {
			return key.Str + ": " + member.Str
		}
	}
	return ""
}
