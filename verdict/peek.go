package verdict

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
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
	zipped := isZipped(resp)
	success, length := resp.StatusCode < 400, resp.ContentLength
	size, patience := int64(512), bodyPatience
	if length > 0 {
		size = min(length+1, PeekLimit) // one more, to see the end
	} else if success {
		patience = streamPatience
	}
	body := &peekedBody{source: resp.Body, ahead: make([]byte, 0, size), filled: make(chan struct{})}
	resp.Body = body
	go body.fill(PeekLimit, func(start []byte) bool {
		// An error's body is read to its end, so that its connection can be used again.
		return success && !zipped && int64(len(start)) != length && seenEnough(start)
	})
	start := body.await(patience)
	if zipped {
		return gunzip(start, PeekLimit)
	}
	return start
}

// PeekWhole is [Peek] for a caller who will read the body anyway. It blocks
// until the body has ended, has turned out to be a stream, or WholeLimit bytes have come.
func PeekWhole(resp *http.Response) []byte {
	if !worthPeeking(resp) {
		return nil
	}
	body := &peekedBody{source: resp.Body, ahead: make([]byte, 0, min(max(resp.ContentLength, 511)+1, WholeLimit)), filled: make(chan struct{})}
	resp.Body = body
	mayBeStream := resp.StatusCode < 400 && resp.ContentLength < 0 && !isZipped(resp)
	body.fill(WholeLimit, func(start []byte) bool { return mayBeStream && beginsWell(resp, start) })
	if isZipped(resp) {
		return gunzip(body.ahead, WholeLimit)
	}
	return slices.Clip(body.ahead)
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
// cannot be abandoned without losing bytes, so a goroutine does the reading
// ahead, and one that outlasts Peek's patience is left to finish its Read.
type peekedBody struct {
	source io.ReadCloser
	filled chan struct{} // closed when the reading ahead is over
	served int           // how much of ahead the caller has had

	mu      sync.Mutex
	ahead   []byte
	err     error // what ended the source, if anything has
	stopped bool
	closed  bool
}

func (b *peekedBody) fill(limit int, enough func([]byte) bool) {
	defer close(b.filled)
	for buf := b.ahead; len(buf) < limit; {
		buf = slices.Grow(buf, 1)
		n, err := b.source.Read(buf[len(buf):min(cap(buf), limit)])
		buf = buf[:len(buf)+n]

		b.mu.Lock()
		b.ahead, b.err = buf, err
		stopped := b.stopped
		b.mu.Unlock()
		if err != nil || stopped || enough(buf) {
			return
		}
	}
}

// await returns what has been read once the reading ahead or the patience runs out.
func (b *peekedBody) await(patience time.Duration) []byte {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-b.filled:
	case <-timer.C:
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
	return slices.Clip(b.ahead)
}

func (b *peekedBody) Read(p []byte) (int, error) {
	unserved, err := b.unserved()
	if len(unserved) == 0 && err == nil {
		<-b.filled
		unserved, err = b.unserved()
	}
	switch {
	case len(unserved) > 0:
		n := copy(p, unserved)
		b.served += n
		return n, nil
	case err != nil:
		return 0, err
	default:
		return b.source.Read(p)
	}
}

func (b *peekedBody) unserved() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, http.ErrBodyReadAfterClose
	}
	return b.ahead[b.served:], b.err
}

func (b *peekedBody) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	return b.source.Close()
}
