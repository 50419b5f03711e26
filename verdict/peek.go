package verdict

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// The most of a body that [Peek] and [PeekWhole] return.
const (
	PeekLimit  = 64 << 10
	WholeLimit = 1 << 20
)

// How long Peek waits for a body. A success of unknown length may be a stream
// that is quiet for now, so it gets less.
const (
	bodyPatience   = 500 * time.Millisecond
	streamPatience = 250 * time.Millisecond
)

// Peek returns the start of resp's body, for [Read], and leaves resp.Body to
// give all of it: every byte, then the same error or end. The result must not be modified.
//
// It returns nothing for streams, binary types and large successes, and waits
// at most half a second for the rest. Closing resp.Body ends a read that is still pending.
func Peek(resp *http.Response) []byte {
	if !worthPeeking(resp) || resp.StatusCode < 400 && resp.ContentLength > PeekLimit ||
		len(resp.Trailer) > 0 { // a read left pending would write to that map behind the caller's back
		return nil
	}
	patience := bodyPatience
	success, length := resp.StatusCode < 400, resp.ContentLength
	if success && length <= 0 {
		patience = streamPatience
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	return peek(resp, PeekLimit, timer.C, func(start []byte) bool {
		// An error's body is read to its end, so that its connection can be used again.
		return success && (int64(len(start)) == length && length > 0 || seenEnough(start))
	})
}

// PeekWhole is [Peek] for a caller who will read the body anyway. It blocks
// until the body has ended, has turned out to be a stream, or WholeLimit bytes have come.
func PeekWhole(resp *http.Response) []byte {
	if !worthPeeking(resp) {
		return nil
	}
	mayBeStream := resp.StatusCode < 400 && resp.ContentLength < 0
	return peek(resp, WholeLimit, nil, func(start []byte) bool { return mayBeStream && beginsWell(resp, start) })
}

// peek reads ahead to the end, the limit, enough or the timeout, which may be nil.
func peek(resp *http.Response, limit int, timeout <-chan time.Time, enough func([]byte) bool) []byte {
	size, zipped := int64(512), isZipped(resp)
	if resp.ContentLength > 0 {
		size = min(resp.ContentLength, int64(limit)) + 1 // one more, to see the end
	}
	b := &peekedBody{ReadCloser: resp.Body, ahead: make([]byte, 0, size)}
	resp.Body = b
	for more := true; more; {
		more = b.readAhead(limit, timeout) && len(b.ahead) < limit && (zipped || !enough(b.ahead))
	}
	if zipped {
		return gunzip(b.ahead, int64(limit))
	}
	return slices.Clip(b.ahead)
}

func isZipped(resp *http.Response) bool {
	return strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip")
}

var (
	streamTypes = []string{"event-stream", "eventstream", "ndjson", "jsonl", "json-seq", "stream+json", "stream=", "grpc", "multipart/"}
	binaryTypes = []string{"image/", "audio/", "video/", "font/"}
	// Servers often send JSON under their framework's default type.
	maybeJSONTypes = []string{"json", "text/plain", "text/html"}
)

func worthPeeking(resp *http.Response) bool {
	switch status := resp.StatusCode; {
	case status < 200, status == http.StatusNoContent, status == http.StatusPartialContent, status == http.StatusNotModified,
		resp.Body == nil, resp.Body == http.NoBody,
		resp.ContentLength == 0 && resp.Header.Get("Content-Length") == "0",
		resp.Request != nil && resp.Request.Method == http.MethodHead:
		return false
	}
	if encoding := resp.Header.Get("Content-Encoding"); encoding != "" && !isZipped(resp) && !strings.EqualFold(encoding, "identity") {
		return false
	}
	contentType := strings.ToLower(resp.Header.Get("Content-Type"))
	is := func(types []string) bool {
		return slices.ContainsFunc(types, func(t string) bool { return strings.Contains(contentType, t) })
	}
	if contentType == "application/json" || contentType == "" {
		return true
	}
	return !is(streamTypes) && !is(binaryTypes) && (resp.StatusCode >= 400 || is(maybeJSONTypes))
}

// seenEnough reports that a success is no JSON object, or that its first one
// is complete. Either way it may be a stream, whose reader should not wait.
func seenEnough(start []byte) bool {
	start = trimStart(start)
	if len(start) == 0 {
		return false
	}
	line, _, several := bytes.Cut(start, []byte("\n"))
	return start[0] != '{' || several && gjson.ValidBytes(line) || start[len(start)-1] == '}' && gjson.ValidBytes(start)
}

// beginsWell reports a first line that is plain text, or a whole record that is no error.
func beginsWell(resp *http.Response, start []byte) bool {
	line, _, ended := bytes.Cut(bytes.TrimLeft(start[:min(len(start), PeekLimit)], " \t\r\n\ufeff"), []byte("\n"))
	if !ended || line[0] == '[' || line[0] == '<' || line[0] == '{' && !gjson.ValidBytes(line) {
		return false
	}
	var first document
	first.parse(resp, line)
	return first.outcome == worked
}

// gunzip unpacks as much of data as it can, up to limit.
func gunzip(data []byte, limit int64) []byte {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(r, limit)) // data is often cut short
	return text
}

// A peekedBody gives what was read ahead, then the rest of its source. A Read
// cannot be abandoned without losing bytes, so one that may outlast Peek's
// patience has a goroutine, which is left to finish it.
type peekedBody struct {
	io.ReadCloser
	ahead   []byte
	err     error      // what ended the source, if anything has
	pending chan chunk // gives the result of a Read that is under way
}

type chunk struct {
	data []byte
	err  error
}

// readAhead reads once, and reports whether there may be more.
func (b *peekedBody) readAhead(limit int, timeout <-chan time.Time) bool {
	if len(b.ahead) == cap(b.ahead) {
		b.ahead = slices.Grow(b.ahead, 3*len(b.ahead))
	}
	room := b.ahead[len(b.ahead):min(cap(b.ahead), limit)]
	if timeout == nil {
		return b.add(b.readInto(room))
	}
	b.pending = make(chan chunk, 1)
	go func() { b.pending <- b.readInto(room) }()
	select {
	case c := <-b.pending:
		return b.add(c)
	case <-timeout:
		return false
	}
}

func (b *peekedBody) readInto(room []byte) chunk {
	n, err := b.ReadCloser.Read(room)
	return chunk{room[:n], err}
}

func (b *peekedBody) add(c chunk) bool {
	b.ahead, b.err, b.pending = append(b.ahead, c.data...), c.err, nil
	return c.err == nil
}

func (b *peekedBody) Read(p []byte) (int, error) {
	if len(b.ahead) == 0 && b.pending != nil {
		b.add(<-b.pending)
	}
	switch {
	case len(b.ahead) > 0:
		n := copy(p, b.ahead)
		b.ahead = b.ahead[n:]
		return n, nil
	case b.err != nil:
		return 0, b.err
	default:
		return b.ReadCloser.Read(p)
	}
}
