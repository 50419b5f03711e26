package fetch

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Whatever is typed is either refused, or makes exactly one well-formed request.
func FuzzRequest(f *testing.F) {
	f.Add("localhost/a?b", "X-A: 1", "a=1", "%{http_code}", 0)
	f.Add("https://u:p@localhost/../x", "Accept:", "q=a b", "%header{a}%%", 3)
	f.Add("http://[::1]:1", "X-A;", "{}", `\n`, 4)
	f.Add("localhost", "A: 1\r\nB: 2", "", "", 2)
	f.Fuzz(func(t *testing.T, url, header, data, writeOut string, kind int) {
		if strings.Contains(header+data, "@") || strings.Contains(strings.ToLower(header), "trailer") {
			t.Skip("names a file, or needs a chunked body")
		}
		options := Options{URL: url, Headers: []string{header}, Data: []Data{{DataKind(uint(kind) % 5), data}}, WriteOut: writeOut}
		options.Authorize = func(req *http.Request) (*http.Request, error) { return req, nil }
		fetch, err := Prepare(options, nil, io.Discard)
		if err != nil {
			return
		}
		defer fetch.Close()
		req, err := fetch.Request(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var wire bytes.Buffer
		if req.Write(&wire) != nil {
			return // refused before it leaves
		}
		rest := bufio.NewReader(&wire)
		read, err := http.ReadRequest(rest)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadAll(read.Body); err != nil || rest.Buffered() > 0 {
			t.Errorf("%v, with %d bytes left over", err, rest.Buffered())
		}
	})
}

func TestATerminalGetsNoControlCharacters(t *testing.T) {
	var screen strings.Builder
	terminal := &terminal{screen: &screen}
	for _, c := range []byte("héllo\r\n\x1b[2Jbye") {
		_, _ = terminal.Write([]byte{c})
	}
	terminal.Close()
	if want := "héllo\n\\x1b[2Jbye"; screen.String() != want {
		t.Errorf("shown as %q, want %q", screen.String(), want)
	}
}
