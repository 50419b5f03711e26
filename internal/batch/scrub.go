package batch

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/secret"
)

const (
	redacted = "[redacted]"
	// minSecret is the length below which a value would be found in replies by chance.
	minSecret = 8
)

// wordAsData matches a parameter such as token=ethereum or appid=12345678, which
// is named like a credential but is too easily guessed to be one.
var wordAsData = regexp.MustCompile(`^(token|sign|appid|pass)=([a-z]{1,10}|\d{1,10})$`)

// A scrubber replaces a request's credentials wherever a reply echoes them.
type scrubber struct {
	secrets [][]byte // longest first
	found   bool
}

// addRequest adds the credentials in req's headers and URL.
func (s *scrubber) addRequest(req *http.Request) {
	for name, values := range req.Header {
		for _, value := range values {
			if isCredentialHeader(name, value) {
				s.addHeader(name, value)
			}
		}
	}
	for field := range strings.SplitSeq(req.URL.RawQuery, "&") {
		if name, value, _ := strings.Cut(field, "="); isCredentialParam(name, value) && !wordAsData.MatchString(field) {
			s.addEncoded(value)
		}
	}
}

// addBody adds the credentials in a row's JSON or form.
func (s *scrubber) addBody(r *row) {
	switch r.bodyType {
	case jsonType:
		gjson.Parse(r.body).ForEach(func(name, value gjson.Result) bool {
			if isCredentialField(name.Str) {
				s.add(value.Str)
			}
			return true
		})
	case formType:
		for field := range strings.SplitSeq(r.body, "&") {
			if name, value, _ := strings.Cut(field, "="); isCredentialField(name) {
				s.addEncoded(value)
			}
		}
	}
}

func (s *scrubber) addHeader(name, value string) {
	scheme, token, hasScheme := strings.Cut(value, " ")
	switch {
	case name == "Cookie":
		s.add(value)
		for cookie := range strings.SplitSeq(value, ";") {
			// Short cookies are settings, such as a language, that a reply may well repeat.
			if _, value, _ := strings.Cut(cookie, "="); len(value) >= 2*minSecret {
				s.add(value)
			}
		}
	case hasScheme:
		s.add(strings.TrimSpace(token))
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "Basic") {
			s.addBasic(string(pair))
		}
	default:
		s.add(value)
	}
}

func (s *scrubber) addBasic(pair string) {
	user, password, _ := strings.Cut(pair, ":")
	if s.add(password); len(password) < minSecret && !strings.Contains(user, "@") {
		s.add(user) // some APIs take their key as the user's name
	}
}

func (s *scrubber) addEncoded(value string) {
	s.add(value)
	if decoded, err := url.QueryUnescape(value); err == nil {
		s.add(decoded)
	}
}

// add adds a value as it is, and as a URL or a JSON string would spell it.
func (s *scrubber) add(value string) {
	if len(value) < minSecret {
		return
	}
	for _, spelling := range []string{value, url.QueryEscape(value), strings.ReplaceAll(value, "/", `\/`)} {
		if !slices.ContainsFunc(s.secrets, func(known []byte) bool { return string(known) == spelling }) {
			s.secrets = append(s.secrets, []byte(spelling))
		}
	}
	slices.SortFunc(s.secrets, func(a, b []byte) int { return len(b) - len(a) })
}

// text returns text without the credentials.
func (s *scrubber) text(text string) string {
	for _, value := range s.secrets {
		if strings.Contains(text, string(value)) {
			text, s.found = strings.ReplaceAll(text, string(value), redacted), true
		}
	}
	return text
}

func (s *scrubber) bytes(data []byte) []byte {
	if _, length := s.first(data); length == 0 {
		return data
	}
	return []byte(s.text(string(data)))
}

// holds reports whether text has a credential in it.
func (s *scrubber) holds(text string) bool {
	_, length := s.first([]byte(text))
	return length > 0
}

// error returns err as it may be stored. A server's text can reach it through a parser's complaint.
func (s *scrubber) error(err error) error {
	if err = secret.Error(err); err != nil && s.holds(err.Error()) {
		return errors.New(s.text(err.Error()))
	}
	return err
}

// reader returns src without the credentials, in bounded memory.
func (s *scrubber) reader(src io.Reader) io.Reader {
	if len(s.secrets) == 0 {
		return src
	}
	return &scrubbedReader{scrubber: s, src: src}
}

type scrubbedReader struct {
	*scrubber
	src   io.Reader
	held  []byte // the end of what was read, with which a credential may begin
	ready bytes.Buffer
	err   error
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
	rest, undecided := r.held, len(r.secrets[0])-1
	if r.err != nil {
		undecided = 0
	}
	for len(rest) > undecided {
		start, length := r.first(rest)
		if settled := len(rest) - undecided; start >= settled {
			start, length = settled, 0
		}
		if r.ready.Write(rest[:start]); length > 0 {
			r.ready.WriteString(redacted)
			r.found = true
		}
		rest = rest[start+length:]
	}
	r.held = append(r.held[:0], rest...)
}

// first returns where the first credential in src begins, and its length.
func (s *scrubber) first(src []byte) (start, length int) {
	start = len(src)
	for _, value := range s.secrets {
		if i := bytes.Index(src, value); i >= 0 && i < start {
			start, length = i, len(value)
		}
	}
	return start, length
}
