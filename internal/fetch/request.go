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

	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/internal/written"
)

// maxInline bounds what goes from a file into the URL or the headers.
const maxInline = 1 << 20

// A hop is one request of a chain of redirects.
type hop struct {
	method string // what the flags imply; -X replaces it on every hop, as in curl
	url    *url.URL
	header http.Header // a nil value marks a header that the user removed
	body   *body
}

func (f *Fetch) firstHop() (h hop, err error) {
	if h.url, err = parseURL(f.URL); err != nil {
		return h, err
	}
	if f.Method != "" && !httpguts.ValidHeaderFieldName(f.Method) {
		return h, fmt.Errorf("-X: %q is not a method: write one word, such as POST", f.Method)
	}
	if h.header, err = f.headers(h.url); err != nil {
		return h, err
	}
	h.url.User = nil // it is in the headers now
	h.method = http.MethodGet
	if f.Head {
		h.method = http.MethodHead
	}
	return h, f.addBody(&h)
}

// parseURL leaves the text out of its errors, since it may hold a credential.
func parseURL(text string) (*url.URL, error) {
	if scheme, _, found := strings.Cut(text, "://"); !found || strings.ContainsAny(scheme, "/?") {
		text = "http://" + text
	}
	u, err := written.ParseURL(text)
	switch {
	case err != nil || strings.Contains(text, " "):
		return nil, errors.New("the URL is malformed: check its port, and percent-encode any space or stray %")
	case !written.IsHTTP(u):
		return nil, errors.New("the URL must start with http:// or https://, and have a host")
	}
	return u.ResolveReference(u), nil // drops . and .. segments
}

func (f *Fetch) headers(u *url.URL) (http.Header, error) {
	header := http.Header{"User-Agent": {f.UserAgent}, "Accept": {"*/*"}}
	if slices.ContainsFunc(f.Data, func(d Data) bool { return d.Kind == JSON }) {
		header.Set("Content-Type", "application/json")
		header.Set("Accept", "application/json")
	}
	user := f.User
	if password, _ := u.User.Password(); user == "" && u.User != nil {
		user = u.User.Username() + ":" + password
	}
	if user != "" {
		if !strings.Contains(user, ":") {
			return nil, errors.New("-u takes USER:PASSWORD; for no password, end it with a colon")
		}
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user)))
	}
	if !httpguts.ValidHeaderFieldValue(f.UserAgent) {
		return nil, errors.New("-A: remove the line break or control character")
	}
	typed, err := f.typedHeaders()
	maps.Copy(header, typed)
	return header, err
}

func (f *Fetch) typedHeaders() (http.Header, error) {
	header := http.Header{}
	for i, arg := range f.Headers {
		lines := []string{arg}
		if name, isFile := strings.CutPrefix(arg, "@"); isFile {
			text, err := readInline(f.sources.open(name))
			if err != nil {
				return nil, fmt.Errorf("-H: %w", err)
			}
			lines = strings.FieldsFunc(strings.TrimPrefix(text, "\uFEFF"), func(r rune) bool { return r == '\r' || r == '\n' })
		}
		for _, line := range lines {
			if err := addHeader(header, line); err != nil {
				return nil, fmt.Errorf("-H number %d: %w", i+1, err)
			}
			name, _, _ := strings.Cut(strings.TrimSpace(line), ":")
			f.names = append(f.names, strings.TrimSuffix(name, ";"))
		}
	}
	return header, nil
}

// addHeader reads "Name: value", "Name:" to remove a header, or "Name;" to send it empty.
func addHeader(header http.Header, line string) error {
	if line = strings.TrimSpace(line); line == "" {
		return nil
	}
	name, value, hasColon := strings.Cut(line, ":")
	empty := false
	if !hasColon {
		name, empty = strings.CutSuffix(line, ";")
	}
	if !hasColon && !empty || !httpguts.ValidHeaderFieldName(name) {
		return errors.New(`write a header as "Name: value"`)
	}
	name, value = http.CanonicalHeaderKey(name), strings.TrimSpace(value)
	switch {
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("remove the line break or control character from %s", name)
	case value != "" || empty:
		header[name] = append(header[name], value)
	case header[name] == nil:
		header[name] = nil
	}
	return nil
}

func readInline(r io.Reader, err error) (string, error) {
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(r, maxInline+1))
	if len(text) > maxInline {
		return "", errors.New("more than 1 MiB is too much for a URL or for headers: send it as a body")
	}
	return string(text), err
}

func (f *Fetch) addBody(h *hop) error {
	posts, puts := len(f.Data) > 0 && !f.Get, f.Upload != ""
	switch {
	case posts && puts, f.Head && (posts || puts):
		return errors.New("-d asks for POST, -T for PUT and -I for HEAD: give one of them, and -X to change the method")
	case len(f.Data) > 0 && f.Get:
		query, err := readInline(f.sources.join(f.Data))
		if err != nil {
			return err
		}
		if strings.ContainsFunc(query, func(r rune) bool { return r <= ' ' }) {
			return errors.New("-G puts the data in the URL, where it cannot have spaces: use --data-urlencode")
		}
		h.url.RawQuery = strings.Trim(h.url.RawQuery+"&"+query, "&")
	}
	var r io.Reader
	var err error
	switch {
	case posts:
		h.method = http.MethodPost
		r, err = f.sources.join(f.Data)
	case puts:
		h.method = http.MethodPut
		r, err = f.sources.open(f.Upload)
		if f.Upload != "-" && (h.url.Path == "" || strings.HasSuffix(h.url.Path, "/")) {
			h.url = h.url.ResolveReference(&url.URL{Path: filepath.Base(f.Upload), RawQuery: h.url.RawQuery})
		}
	}
	if err == nil && r != nil {
		h.body, err = f.sources.replayable(r, f.Upload != "-")
	}
	return err
}

// request returns the hop as a request with the given method, or its own if that is empty.
func (h hop) request(ctx context.Context, method string) (*http.Request, error) {
	req := &http.Request{Method: cmp.Or(method, h.method), URL: h.url, Header: h.header.Clone(), Host: h.header.Get("Host")}
	if _, given := req.Header["Content-Type"]; !given && h.method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if h.body != nil && h.body.size != 0 {
		var err error
		if req.Body, err = h.body.open(); err != nil {
			return nil, err
		}
		req.GetBody, req.ContentLength = h.body.open, h.body.size
		if strings.EqualFold(h.header.Get("Transfer-Encoding"), "chunked") {
			req.ContentLength = -1
		}
	}
	for _, framing := range []string{"Host", "Content-Length", "Transfer-Encoding"} {
		req.Header.Del(framing) // net/http writes these from the request's fields
	}
	return req.WithContext(secret.Declare(ctx, slices.Collect(maps.Keys(h.header))...)), nil
}

// travelHeaders are the only ones that follow a redirect to another origin.
// curl drops just Authorization and Cookie, but any header may hold a key.
var travelHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Type", "Range", "User-Agent"}

// follow returns the hop that a redirect with this status leads to.
func (h hop) follow(status int, to *url.URL) hop {
	if secret.Origin(to) != secret.Origin(h.url) {
		h.header = maps.Clone(h.header)
		maps.DeleteFunc(h.header, func(name string, _ []string) bool { return !slices.Contains(travelHeaders, name) })
	}
	if asked := wire.RedirectOf(h.method, status); asked == wire.Unclear && h.method == http.MethodPost || asked == wire.Look && h.method != http.MethodHead {
		h.method, h.body = http.MethodGet, nil
	}
	h.url = to
	return h
}
