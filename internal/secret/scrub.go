package secret

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	// Redacted stands in for a credential.
	Redacted = "[redacted]"
	// MinLength is the length below which a value would be found in replies by chance.
	MinLength = 8
)

// A Scrubber replaces credentials wherever a reply echoes them. The zero value knows none.
type Scrubber struct {
	secrets [][]byte // longest first
	// Found is set once a credential has been replaced.
	Found bool
}

// AddRequest adds the certain credentials and known tokens in req's headers and URL.
func (s *Scrubber) AddRequest(req *http.Request) {
	for _, v := range Values(req) {
		if v.Kind >= Token {
			s.Add(v.Text)
		}
	}
}

// Add adds a value as it is, and as URLs and JSON strings spell it.
func (s *Scrubber) Add(value string) {
	if len(value) < MinLength {
		return
	}
	spellings := []string{value}
	if escaped := url.QueryEscape(value); escaped != value {
		quoted, _ := json.Marshal(value)
		inJSON := string(quoted[1 : len(quoted)-1])
		spellings = append(spellings, escaped, url.PathEscape(value), lowerEscapes.Replace(escaped), strings.ReplaceAll(value, "+", " "),
			inJSON, strings.ReplaceAll(inJSON, "/", `\/`), strings.ReplaceAll(inJSON, "+", `\u002B`), strings.ReplaceAll(inJSON, "=", `\u003d`))
	}
	for _, spelling := range spellings {
		if !slices.ContainsFunc(s.secrets, func(known []byte) bool { return string(known) == spelling }) {
			s.secrets = append(s.secrets, []byte(spelling))
		}
	}
	slices.SortFunc(s.secrets, func(a, b []byte) int { return len(b) - len(a) })
}

var lowerEscapes = strings.NewReplacer("%2B", "%2b", "%2F", "%2f", "%3A", "%3a", "%3D", "%3d")

// Text returns text without the credentials.
func (s *Scrubber) Text(text string) string {
	for _, value := range s.secrets {
		if strings.Contains(text, string(value)) {
			text, s.Found = strings.ReplaceAll(text, string(value), Redacted), true
		}
	}
	return text
}

// Holds reports whether text has a credential in it.
func (s *Scrubber) Holds(text string) bool {
	_, length := s.first([]byte(text))
	return length > 0
}

// Error returns err as it may be stored. A server's text can reach it through a parser's complaint.
func (s *Scrubber) Error(err error) error {
	if err = Error(err); err != nil && s.Holds(err.Error()) {
		return errors.New(s.Text(err.Error()))
	}
	return err
}

// Body is [Scrubber.Reader] for a body that is in memory.
func (s *Scrubber) Body(body []byte, isJSON bool) []byte {
	if _, length := s.first(body); length > 0 {
		body, _ = io.ReadAll(s.Reader(bytes.NewReader(body), isJSON))
	}
	return body
}

// Reader returns src without the credentials, in bounded memory. JSON stays
// JSON: a number that is a credential becomes a string.
func (s *Scrubber) Reader(src io.Reader, isJSON bool) io.Reader {
	if len(s.secrets) == 0 {
		return src
	}
	return &scrubbedReader{Scrubber: s, src: src, isJSON: isJSON}
}

// first returns where the first credential in src begins, and its length.
func (s *Scrubber) first(src []byte) (start, length int) {
	start = len(src)
	for _, value := range s.secrets {
		if i := bytes.Index(src[:min(len(src), start+len(value))], value); i >= 0 && i < start {
			start, length = i, len(value)
		}
	}
	return start, length
}

type scrubbedReader struct {
	*Scrubber
	src    io.Reader
	isJSON bool
	at     position // at the end of what is ready
	held   []byte   // the end of what was read, with which a credential may begin
	ready  bytes.Buffer
	err    error
}

func (r *scrubbedReader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 {
		if r.err != nil {
			return 0, r.err
		}
		var n int
		n, r.err = r.src.Read(p)
		r.held = append(r.held, p[:n]...)
		r.release()
	}
	return r.ready.Read(p)
}

// release moves to ready what no further byte can change.
func (r *scrubbedReader) release() {
	rest, undecided := r.held, 0
	if r.err == nil {
		undecided = r.undecided()
	}
	for len(rest) > undecided {
		start, length := r.first(rest)
		if settled := len(rest) - undecided; start >= settled {
			start, length = settled, 0
		}
		r.pass(rest[:start])
		if rest = rest[start:]; length == 0 {
			continue
		}
		if mark := r.markFor(rest[:length], rest[length:]); mark != "" {
			r.pass([]byte(mark))
			r.Found, rest = true, rest[length:]
		} else {
			r.pass(rest[:1])
			rest = rest[1:]
		}
	}
	r.held = append(r.held[:0], rest...)
}

// undecided returns the length of the longest end of what is held with which a
// credential begins. No more than that waits, so a stream's events pass as they come.
func (r *scrubbedReader) undecided() int {
	for n := min(len(r.held), len(r.secrets[0])); n > 0; n-- {
		if end := r.held[len(r.held)-n:]; slices.ContainsFunc(r.secrets, func(value []byte) bool { return bytes.HasPrefix(value, end) }) {
			return n
		}
	}
	return 0
}

func (r *scrubbedReader) pass(text []byte) {
	if r.ready.Write(text); r.isJSON {
		r.at.advance(text)
	}
}

const numberBytes = "0123456789.eE+-"

// markFor returns what stands in for a match, or "" if it is only part of a number or of an escape.
func (r *scrubbedReader) markFor(match, after []byte) string {
	end := r.at
	end.advance(match)
	switch {
	case !r.isJSON:
	case r.at.escape != 0, end.escape != 0, end.inString != r.at.inString:
		return ""
	case r.at.inString, len(bytes.Trim(match, numberBytes)) > 0:
	case strings.IndexByte(numberBytes, r.at.last) >= 0, len(after) > 0 && strings.IndexByte(numberBytes, after[0]) >= 0:
		return ""
	default:
		return `"` + Redacted + `"`
	}
	return Redacted
}

// A position is a place in JSON text.
type position struct {
	inString bool
	escape   int // bytes left of an escape, or -1 just after its backslash
	last     byte
}

func (p *position) advance(text []byte) {
	for _, c := range text {
		switch p.last = c; {
		case p.escape < 0 && c == 'u':
			p.escape = 4
		case p.escape != 0:
			p.escape = max(p.escape-1, 0)
		case c == '"':
			p.inString = !p.inString
		case c == '\\' && p.inString:
			p.escape = -1
		}
	}
}
