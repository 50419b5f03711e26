package fetch

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/secret"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxInline bounds what goes from a file into the URL or the headers.
const maxInline = 1 << 20

// firstHop returns the request that the flags describe, with the method that they imply.
// A nil value in its header marks one that the user removed.
func (f *Fetch) firstHop() (*http.Request, error) {
	text := f.URL
	if scheme, _, found := strings.Cut(text, "://"); !found || strings.ContainsAny(scheme, "/?") {
		text = "http://" + text
	}
	u, err := aswritten.ParseHTTP(text)
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(text, " "):
		return nil, errors.New("the URL is malformed: write a space as %20")
	case f.Method != "" && !httpguts.ValidHeaderFieldName(f.Method):
		return nil, fmt.Errorf("-X: %q is not a method: write one word, such as POST", f.Method)
	}
	req := &http.Request{Method: http.MethodGet, URL: u.ResolveReference(u), Header: http.Header{}} // drops . and .. segments
	if req.URL.User = nil; f.Head {
		req.Method = http.MethodHead
	}
	if err := f.readCookies(req); err != nil {
		return nil, fmt.Errorf("-b: %w", err)
	}
	if err := f.addHeaders(req.Header, u.User); err != nil {
		return nil, err
	}
	return req, f.addBody(req)
}

func (f *Fetch) addHeaders(header http.Header, inURL *url.Userinfo) error {
	header.Set("Accept", "*/*")
	if slices.ContainsFunc(f.Data, func(d Data) bool { return d.Kind == JSON }) {
		header.Set("Content-Type", "application/json")
		header.Set("Accept", "application/json")
	}
	user := f.User
	if password, _ := inURL.Password(); user == "" && inURL != nil {
		user = inURL.Username() + ":" + password
	}
	if user != "" {
		if !strings.Contains(user, ":") {
			return errors.New("-u takes USER:PASSWORD; for no password, end it with a colon")
		}
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user)))
	}
	if err := aswritten.AddHeader(header, "User-Agent", f.UserAgent); err != nil {
		return fmt.Errorf("-A: %w", err)
	}
	typed := http.Header{}
	for i, arg := range f.Headers {
		if err := f.addTyped(typed, arg); err != nil {
			return fmt.Errorf("-H number %d: %w", i+1, err)
		}
	}
	if maps.Copy(header, typed); f.Compressed {
		askForKnownCodings(header)
	}
	return nil
}

// addTyped reads "Name: value", "Name:" to remove a header, "Name;" to send it empty, or @FILE for one of those a line.
func (f *Fetch) addTyped(header http.Header, arg string) error {
	lines := []string{arg}
	if name, isFile := strings.CutPrefix(arg, "@"); isFile {
		text, err := f.readText(name)
		if err != nil {
			return err
		}
		lines = linesOf(text)
	}
	for _, line := range lines {
		name, value, hasColon := strings.Cut(strings.TrimSpace(line), ":")
		name, empty := strings.CutSuffix(name, ";")
		switch key := http.CanonicalHeaderKey(name); {
		case strings.TrimSpace(line) == "":
		case hasColon == empty || !httpguts.ValidHeaderFieldName(name):
			return errors.New(`write a header as "Name: value"`)
		case hasColon && value == "":
			header[key] = header.Values(key)
		default:
			if err := aswritten.AddHeader(header, name, value); err != nil {
				return err
			}
			f.names = append(f.names, name)
		}
	}
	return nil
}

// readText reads a small file of text, in whichever Unicode an editor has saved it.
func (f *Fetch) readText(name string) (string, error) {
	r, err := f.open(name)
	return readInline(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), err)
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
}

func readInline(r io.Reader, err error) (string, error) {
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(r, maxInline+1))
	if len(text) > maxInline {
		return "", errors.New("more than 1 MiB is too much for anything but a body: check that it is the right file")
	}
	return string(text), err
}

func (f *Fetch) addBody(req *http.Request) error {
	posts, puts := len(f.Data) > 0 && !f.Get, f.Upload != ""
	if posts && puts || f.Head && (posts || puts) {
		return errors.New("-d asks for POST, -T for PUT and -I for HEAD: give one of them, and -X to change the method")
	}
	if len(f.Data) > 0 && f.Get {
		query, err := readInline(f.join(f.Data))
		if err != nil {
			return err
		} else if strings.ContainsFunc(query, func(r rune) bool { return r <= ' ' }) {
			return errors.New("-G puts the data in the URL, where it cannot have spaces: use --data-urlencode")
		}
		if query != "" && req.URL.RawQuery != "" && !strings.HasSuffix(req.URL.RawQuery, "&") {
			query = "&" + query
		}
		req.URL.RawQuery, _, _ = strings.Cut(req.URL.RawQuery+query, "#") // the rest is a fragment
	}
	var r io.Reader
	var err error
	switch {
	case posts:
		req.Method = http.MethodPost
		r, err = f.join(f.Data)
	case puts:
		req.Method = http.MethodPut
		r, err = f.open(f.Upload)
		if u := req.URL; f.Upload != "-" && (u.Path == "" || strings.HasSuffix(u.Path, "/")) {
			req.URL = u.ResolveReference(&url.URL{Path: filepath.Base(f.Upload), RawQuery: u.RawQuery})
		}
	}
	if err != nil || r == nil {
		return err
	}
	return f.setBody(req, r)
}

// Request returns the latest hop as it is sent. -X replaces the method on every hop, as in curl.
func (f *Fetch) Request(ctx context.Context) (_ *http.Request, err error) {
	hop := f.chain.Request
	req := hop.Clone(secret.Declare(aswritten.WithNames(ctx, f.names...), slices.Collect(maps.Keys(hop.Header))...))
	req.Method, req.Host = cmp.Or(f.Method, hop.Method), hop.Header.Get("Host")
	f.addCookies(req)
	if _, given := req.Header["Content-Type"]; !given && hop.Method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if req.ContentLength != 0 {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		} else if strings.EqualFold(req.Header.Get("Transfer-Encoding"), "chunked") {
			req.ContentLength = -1
		}
	}
	for _, framing := range []string{"Host", "Content-Length", "Transfer-Encoding"} {
		req.Header.Del(framing) // net/http writes these from the request's fields
	}
	return f.Authorize(req)
}
