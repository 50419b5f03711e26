// Package explain says what heed would make of a saved response.
package explain

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/heed/heed/verdict"
)

const (
	readLimit     = 1 << 20 // how much of the input is read; the headers must end within it
	longestFolded = 8 << 10 // a header that spans lines
)

// Saved is a response as "curl -i" saves it.
type Saved struct {
	Response http.Response // without its Body
	Body     []byte        // as much of it as heed looks at
}

// Parse reads the last response in r, passing over a proxy's reply to CONNECT,
// redirects and interim replies. It is looser than [http.ReadResponse] because
// curl's output is not what was on the wire: it has HTTP/2 status lines, and a
// body that is already decoded.
func Parse(r io.Reader) (*Saved, error) {
	text, err := io.ReadAll(io.LimitReader(r, readLimit))
	if err != nil {
		return nil, err
	}
	if first, _, _ := bytes.Cut(text, []byte("\n")); bytes.ContainsRune(bytes.TrimSpace(first), '\r') {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // lines end in a bare CR
	}
	p := parser{rest: text, cut: len(text) == readLimit}
	for {
		resp, err := p.head()
		if err != nil {
			return nil, err
		}
		if !p.skipToNext(&resp) {
			return &Saved{resp, visibleBody(p.rest)}, nil
		}
	}
}

type parser struct {
	rest []byte
	line int  // the number of the last line taken
	cut  bool // the input goes on past rest
}

var (
	statusLine = regexp.MustCompile(`^\s*HTTP/\d(?:\.\d)?[ \t]+([1-9]\d\d)(?:\s|$)`)
	colours    = regexp.MustCompile(`\x1b\[[\d;]*[mK]`)
	headerLine = regexp.MustCompile("^([\\w!#$%&'*+.^`|~-]+)[ \t]*:(.*)$")
)

func (p *parser) next() string {
	line, rest, _ := bytes.Cut(p.rest, []byte("\n"))
	p.rest = rest
	p.line++
	// Text copied from a terminal or a web page brings colours and hard spaces.
	text := strings.ReplaceAll(colours.ReplaceAllString(string(line), ""), "\u00a0", " ")
	return strings.TrimRight(text, " \t\r")
}

// head reads a status line and its headers.
func (p *parser) head() (resp http.Response, err error) {
	line := ""
	for line == "" && len(p.rest) > 0 {
		line = p.next()
	}
	if line == "" {
		return resp, errors.New("there is no response in it: save one with 'curl -i URL'")
	}
	m := statusLine.FindStringSubmatch(line)
	if m == nil {
		return resp, fmt.Errorf(`line %d is not a status line such as "HTTP/1.1 429 Too Many Requests": save the response with 'curl -i URL'`, p.line)
	}
	resp = http.Response{Status: strings.TrimSpace(line), Header: http.Header{}}
	resp.StatusCode, _ = strconv.Atoi(m[1])

	// A line that is indented further than the header before it continues that header.
	var last []string
	var margin int
	for line = p.next(); line != "" && (len(p.rest) > 0 || !p.cut); line = p.next() { // the limit may fall inside a line
		if n := len(last) - 1; n >= 0 && indent(line) > margin && len(last[n]) < longestFolded {
			last[n] += " " + strings.TrimSpace(line)
			continue
		}
		m := headerLine.FindStringSubmatch(strings.TrimSpace(line))
		if m == nil {
			return resp, fmt.Errorf(`line %d is not a header such as "Retry-After: 30": if the body starts there, put an empty line before it`, p.line)
		}
		resp.Header.Add(m[1], strings.TrimSpace(m[2]))
		last, margin = resp.Header.Values(m[1]), indent(line)
	}
	if p.cut && len(p.rest) == 0 {
		return resp, fmt.Errorf("the headers run past the limit of %d MiB: keep only the response that you want explained", readLimit>>20)
	}
	// A blank line after every line would hide the headers in the body.
	if first, _, _ := bytes.Cut(p.rest, []byte("\n")); len(resp.Header) == 0 && knownHeader.Match(first) {
		return resp, fmt.Errorf("line %d is empty, so the header after it would be read as the body: remove the empty lines between headers", p.line)
	}
	return resp, nil
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

var knownHeader = regexp.MustCompile(`(?i)^(date|server|content-\w+|retry-after|[\w-]*rate-?limit[\w-]*):`)

// skipToNext moves on to the response that follows resp, if there is one.
func (p *parser) skipToNext(resp *http.Response) bool {
	length, _ := strconv.Atoi(resp.Header.Get("Content-Length"))
	if length > 0 && length < len(p.rest) && statusLine.Match(p.rest[length:]) {
		p.line += bytes.Count(p.rest[:length], []byte("\n"))
		p.rest = p.rest[length:]
		return true
	}
	if !statusLine.Match(p.rest) {
		return false
	}
	// curl leaves out the body of a reply that it follows up. In any other
	// reply that has a body, a status line is only text.
	switch status := resp.StatusCode; {
	case status < 200, status/100 == 3, status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired:
		return true
	default:
		hasBody := length > 0 || resp.Header.Get("Content-Type") != "" && resp.Header.Get("Content-Length") == ""
		return !hasBody || strings.Contains(strings.ToLower(resp.Status), "established")
	}
}

// visibleBody is the part of a saved body that [verdict.Peek] would see.
func visibleBody(body []byte) []byte {
	var r io.Reader = bytes.NewReader(body)
	// Content-Encoding proves nothing: curl keeps the header when it unpacks the body.
	if unpacked, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		r = unpacked
	}
	start, _ := io.ReadAll(io.LimitReader(r, verdict.PeekLimit)) // a damaged end leaves the start of use
	return start
}
