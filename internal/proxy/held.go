package proxy

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/spool"
)

// notAKey matches the names of settings whose values may look like one.
var notAKey = regexp.MustCompile(`(?i)(id|account|agent|beta|organization|project|tenant|version|type)$|^(accept|sec-|if-|trace)|idempotency`)

// keysIn returns the credentials in a request. What is named or shaped like one counts, except in the path.
func keysIn(req *http.Request) []string {
	keys := secret.Keys(req)
	for _, fields := range []map[string][]string{req.Header, req.URL.Query()} {
		for name, values := range fields {
			if len(values) > 0 && secret.LooksRandom(values[0]) && !strings.Contains(values[0], " ") && !notAKey.MatchString(name) {
				keys = append(keys, values[0])
			}
		}
	}
	return keys
}

// HoldsCredential reports whether a request for an upstream's own URL, with the configured headers, has a credential.
func HoldsCredential(req *http.Request) bool { return keysIn(req) != nil }

// hideHeld keeps a reply from echoing to the caller a credential that only the sidecar has.
func (x *exchange) hideHeld(resp *http.Response) {
	if !x.upstream.Holds || resp.Request == nil {
		return
	}
	var held secret.Scrubber
	own := keysIn(x.in)
	for _, key := range keysIn(resp.Request) {
		if !slices.Contains(own, key) {
			held.Add(key)
		}
	}
	hideIn(resp.Header, &held)
	if !isPlainText(resp) {
		return
	}
	isJSON := strings.Contains(resp.Header.Get("Content-Type"), "json")
	size, body := resp.ContentLength, &hidingBody{held.Reader(resp.Body, isJSON), resp.Body, resp, &held}
	resp.Body, resp.ContentLength = body, -1
	resp.Header.Del("Content-Length")
	if size >= 0 && size <= spool.InMemory {
		text, err := io.ReadAll(body)
		if err != nil { // it breaks off for the caller too
			body.Reader = io.MultiReader(bytes.NewReader(text), body.Reader)
			return
		}
		body.Reader, resp.ContentLength = bytes.NewReader(text), int64(len(text))
		resp.Header.Set("Content-Length", strconv.Itoa(len(text)))
	}
}

func hideIn(header http.Header, held *secret.Scrubber) {
	for _, values := range header {
		for i, value := range values {
			values[i] = held.Text(value)
		}
	}
}

var textType = regexp.MustCompile(`(?i)^($|text/|message/http|application/[\w.+-]*(json|xml|urlencoded)\b)`)

// isPlainText reports a whole body in which a credential would stand as it was sent.
func isPlainText(resp *http.Response) bool {
	return resp.ContentLength != 0 && resp.Request.Method != http.MethodHead && resp.Header.Get("Content-Encoding") == "" &&
		!slices.Contains([]int{http.StatusSwitchingProtocols, http.StatusPartialContent, http.StatusNotModified}, resp.StatusCode) &&
		textType.MatchString(resp.Header.Get("Content-Type"))
}

// A hidingBody is a body without the held credentials, and sees to the trailers after it.
type hidingBody struct {
	io.Reader
	src  io.Closer
	resp *http.Response
	held *secret.Scrubber
}

func (b *hidingBody) Close() error {
	err := b.src.Close()
	hideIn(b.resp.Trailer, b.held)
	return err
}
