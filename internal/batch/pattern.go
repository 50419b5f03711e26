package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/jsontext"
	"github.com/heed/heed/internal/secret"
)

// A pattern is text with holes, each filled from a cell and escaped for the place where it stands.
type pattern []piece

// A piece is literal text or, if it has a column, a hole.
type piece struct {
	text   string
	column string
	escape func(cell string) (string, error)
	// inner marks a hole inside a string of the GraphQL or JSON that the value is written in.
	inner bool
	// bare marks a hole that stands for a whole JSON value.
	bare bool
}

// wholeMark begins a cell that is a JSON row's list or object. It is not valid UTF-8, so no text does.
const wholeMark = "\xfe"

// A hole's name has no quote and no space at its start, which sets it apart
// from the braces of JSON and of most GraphQL. "{{" is a literal brace.
var holePattern = regexp.MustCompile(`\{\{|\{([^\s{}"][^{}"]*)\}`)

// split finds the holes in text. Their escapes are left for the caller to set.
func split(text string) pattern {
	var p pattern
	literal, end := "", 0
	for _, m := range holePattern.FindAllStringSubmatchIndex(text, -1) {
		literal, end = literal+text[end:m[0]], m[1]
		if m[2] < 0 {
			literal += "{"
			continue
		}
		p, literal = append(p, piece{text: literal}, piece{column: text[m[2]:m[3]]}), ""
	}
	return append(p, piece{text: literal + text[end:]})
}

// place sets each hole's escape from the literal text before it.
func (p pattern) place(escapeFor func(before string) (func(string) (string, error), error)) (err error) {
	before := ""
	for i := range p {
		if before += p[i].text; p[i].column != "" {
			if p[i].escape, err = escapeFor(before); err != nil {
				return fmt.Errorf("{%s} %w", p[i].column, err)
			}
		}
	}
	return nil
}

func (p pattern) columns() (names []string) {
	for _, piece := range p {
		if piece.column != "" {
			names = append(names, piece.column)
		}
	}
	return names
}

// fill returns the text with each hole filled from cell.
func (p pattern) fill(cell func(column string) string) (string, error) {
	var text strings.Builder
	for _, piece := range p {
		text.WriteString(piece.text)
		if piece.column != "" {
			value, whole := strings.CutPrefix(cell(piece.column), wholeMark)
			if whole && piece.bare {
				text.WriteString(value)
				continue
			}
			if piece.inner {
				value, _ = escapeJSONCell(value) // GraphQL's strings are escaped as JSON's are
			}
			escaped, err := piece.escape(value)
			if err != nil {
				return "", fmt.Errorf("{%s} %w", piece.column, err)
			}
			text.WriteString(escaped)
		}
	}
	return text.String(), nil
}

// pastHost matches the start of a URL whose host is settled, or of a path.
var pastHost = regexp.MustCompile(`^(?i:https?://[^/?#]+[/?]|/([^/]|$)|\?)`)

func urlPattern(text string) (pattern, error) {
	p := split(strings.TrimSpace(text))
	if len(p) > 1 && !pastHost.MatchString(p[0].text) {
		return nil, fmt.Errorf("{%s} could change the host: it must come after the / that begins the path "+
			`(a table of whole URLs needs no template, only a column named "url")`, p[1].column)
	}
	if err := p.readBraces(lastField); err != nil {
		return nil, err
	}
	err := p.place(func(before string) (func(string) (string, error), error) {
		_, query, inQuery := strings.Cut(before, "?")
		switch {
		case strings.Contains(before, "#"):
			return nil, errors.New("comes after a #, and that part of a URL is never sent: write the # as %23")
		case !inQuery:
			return escapePathCell, nil
		case !strings.Contains(query[strings.LastIndexByte(query, '&')+1:], "="):
			return nil, errors.New("could add a parameter: put it after the parameter's name and =")
		default:
			return escapeQueryCell, nil
		}
	})
	for i := range p { // {+name} keeps its slashes, as in RFC 6570
		if strings.Contains(p[i].text, "?") {
			break
		}
		if name, ok := strings.CutPrefix(p[i].column, "+"); ok && name != "" {
			p[i].column, p[i].escape = name, escapeSegments
		}
	}
	return p, err
}

// escapeSegments escapes what lies between a cell's slashes, each part as a cell of its own.
func escapeSegments(cell string) (_ string, err error) {
	segments := strings.Split(cell, "/")
	for i, segment := range segments {
		if segment == "" && len(segments) > 1 {
			return "", errors.New("has a slash at its start or end, or two in a row, so the URL's path could name something else: remove it")
		}
		if segments[i], err = escapePathCell(segment); err != nil {
			return "", err
		}
	}
	return strings.Join(segments, "/"), nil
}

// escapePathCell refuses what would name another resource however it is
// escaped: DELETE /users/{id} must never become DELETE /users/ or DELETE /.
func escapePathCell(cell string) (string, error) {
	if strings.TrimSpace(cell) == "" {
		return "", errors.New("is empty, so the URL's path would name something else: fill it in, or remove the row")
	}
	// Some servers decode %2F before they resolve dots.
	segments := strings.FieldsFunc(strings.TrimSpace(cell), func(r rune) bool { return r == '/' || r == '\\' })
	if len(segments) == 0 || strings.TrimSpace(cell) == "." || slices.Contains(segments, "..") {
		return "", errors.New(`is only a dot or a slash, or has ".." in it, so the URL's path could name something else: correct it, or remove the row`)
	}
	return url.PathEscape(cell), nil
}

func escapeQueryCell(cell string) (string, error) { return aswritten.QueryValue(cell), nil }

func headerPattern(name, value string) (pattern, error) {
	if strings.HasPrefix(value, `{"`) { // some APIs take their arguments so
		return jsonPattern(value)
	}
	p := split(value)
	if err := p.checkDoubled(); err != nil {
		return nil, err
	}
	return p, p.place(func(string) (func(string) (string, error), error) {
		if name == "Host" {
			return nil, errors.New("could change the host")
		}
		return func(cell string) (string, error) {
			if cell = strings.TrimSpace(cell); !httpguts.ValidHeaderFieldValue(cell) || name == "Cookie" && strings.Contains(cell, ";") {
				return "", fmt.Errorf("has a line break or another character that cannot go in the %s header: remove it", name)
			}
			return cell, nil
		}, nil
	})
}

// formPattern reads fields written name=value, with & between them. It escapes literal text, whether or not its writer already has.
func formPattern(text string) (pattern, error) {
	var p pattern
	for i, field := range strings.Split(text, "&") {
		name, value, ok := strings.Cut(field, "=")
		if !ok || len(split(name)) > 1 {
			return nil, errors.New("write each field as name=value, with a {column} only in the value, and a literal & as %26")
		}
		if i > 0 {
			p = append(p, piece{text: "&"})
		}
		p = append(p, piece{text: url.QueryEscape(secret.Unescape(name)) + "="})
		for _, part := range split(value) {
			p = append(p, piece{text: url.QueryEscape(secret.Unescape(part.text)), column: part.column, escape: escapeQueryCell})
		}
	}
	return p, p.readBraces(lastField)
}

// probe stands in a JSON template's strings while it is checked.
const probe = "\uE000"

var (
	jsonEscape  = regexp.MustCompile(`\\.`)
	probeInName = regexp.MustCompile(probe + `[^"]*"\s*:`)
)

func jsonPattern(text string) (pattern, error) {
	p := split(text)
	sample := ""
	for i := range p {
		switch sample += p[i].text; {
		case p[i].column == "":
		case strings.Count(jsonEscape.ReplaceAllString(sample, ""), `"`)%2 == 1:
			p[i].escape, sample = escapeJSONCell, sample+probe
		default:
			p[i].escape, p[i].bare, sample = bareJSONCell, true, sample+"null"
		}
	}
	if err := p.readBraces(lastString); err != nil {
		return nil, err
	}
	if !json.Valid([]byte(sample)) {
		return nil, fmt.Errorf(`not valid JSON%s: write it like {"name":"{name}","age":{age}}`, p.faultInJSON(text))
	}
	if probeInName.MatchString(jsonEscape.ReplaceAllString(sample, "")) {
		return nil, errors.New("a {column} in a field's name could add a field: use it only in values")
	}
	return p, nil
}

// faultInJSON says where and how the text of a JSON template goes wrong.
func (p pattern) faultInJSON(text string) string {
	holes := slices.DeleteFunc(slices.Clone(p), func(piece piece) bool { return piece.column == "" })
	// Each hole's stand-in is as long as the hole, so that offsets hold.
	sample := holePattern.ReplaceAllStringFunc(text, func(hole string) string {
		standIn := "{"
		if hole != "{{" {
			standIn, holes = map[bool]string{true: `""`, false: "x"}[holes[0].bare], holes[1:]
		}
		return standIn + strings.Repeat(" ", len(hole)-len(standIn))
	})
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(sample), new(any)))
	if !ok {
		return ""
	}
	lines := strings.Split(text[:max(fault.Offset-1, 0)], "\n")
	return fmt.Sprintf(" at line %d, column %d (%v)", len(lines), utf8.RuneCountInString(lines[len(lines)-1])+1, fault)
}

func escapeJSONCell(cell string) (string, error) {
	quoted := jsontext.AppendString(nil, cell)
	return string(quoted[1 : len(quoted)-1]), nil
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// bareJSONCell fills a hole that has no quotes around it.
func bareJSONCell(cell string) (string, error) {
	cell = strings.TrimSpace(cell)
	switch word := strings.ToLower(cell); {
	case word == "":
		return "null", nil
	case word == "true", word == "false", word == "null": // spreadsheets write TRUE
		return word, nil
	case jsonNumber.MatchString(cell):
		return cell, nil
	}
	return "", errors.New("has no quotes around it in the JSON template, so it must be true, false or a number such as 1234.5 (or, in a JSON row, a list or an object): correct the cell, or add the quotes to send text")
}
