package wire

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/heed/heed/verdict"
)

const (
	// errorBodyTime bounds the wait for the body of an error, since others may need to hear of it.
	errorBodyTime = 5 * time.Second
	// keptBody is how much of a reply is kept when it is not handed over, and
	// keepTime how long that may take, so that a stalled body holds nothing up.
	keptBody = 256 << 10
	keepTime = 100 * time.Millisecond
)

// peek returns as much of the reply's body as the verdict is to go by.
func (a *Attempt) peek() []byte {
	resp := a.Response
	switch failed := resp.StatusCode >= 400; {
	case resp.Body == nil || resp.Body == http.NoBody:
		return nil
	case !a.Whole || resp.StatusCode < 200 || failed && resp.Header.Get("Retry-After") != "":
		a.StopTimer()
		return verdict.Peek(resp)
	case failed:
		a.timeFor(min(a.Timeout, errorBodyTime))
	default:
		a.timeFor(a.Timeout)
		resp.Body = &download{ReadCloser: resp.Body, Sender: a.Sender, timer: a.timer, began: a.Ended}
	}
	return verdict.PeekWhole(resp)
}

// Receive has receive read resp, and reports whether the body broke off. A silence in it that outlasts the timeout closes it.
func (s *Sender) Receive(resp *http.Response, receive func(*http.Response)) (brokeOff bool) {
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	source := resp.Body
	if s.drained {
		receive(resp)
		return false
	}
	body := &download{ReadCloser: source, Sender: s, began: time.Now()}
	body.timer = time.AfterFunc(s.Timeout, func() { source.Close() })
	resp.Body = body
	receive(resp)
	body.timer.Stop()
	resp.Body = source
	return body.broke
}

// A Holder has something for as long as a reply is being read.
type Holder interface{ Release() }

// HandOver returns the attempt's result. held is released once the body is closed or read to the end.
func (a *Attempt) HandOver(held Holder) (*http.Response, error) {
	resp := a.Response
	a.body.attempt, a.body.held = a, held
	if resp == nil || resp.Body == nil || resp.Body == http.NoBody {
		a.body.release()
		return resp, a.Err
	}
	a.body.ReadCloser, resp.Body = resp.Body, &a.body
	if conn, ok := a.body.ReadCloser.(io.Writer); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = upgradedBody{&a.body, conn}
	}
	return resp, nil
}

// Keep ends the attempt. It returns a copy of the reply with the start of its body in memory, or nil.
func (a *Attempt) Keep() *http.Response {
	defer a.cancel(nil)
	resp := a.Response
	if resp == nil || resp.Body == nil {
		return resp
	}
	stalled := time.AfterFunc(keepTime, func() {
		a.cancel(nil)
		resp.Body.Close()
	})
	data, err := io.ReadAll(io.LimitReader(resp.Body, keptBody))
	if stalled.Stop() {
		resp.Body.Close()
	}
	kept := *resp
	if kept.Body = io.NopCloser(bytes.NewReader(data)); err != nil || len(data) == keptBody {
		kept.Header, kept.ContentLength = kept.Header.Clone(), int64(len(data))
		kept.Header.Del("Content-Length")
	}
	return &kept
}

// A replyBody ends its attempt when it is closed or read to the end.
type replyBody struct {
	io.ReadCloser
	attempt *Attempt
	held    Holder
	done    atomic.Bool
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *replyBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *replyBody) release() {
	if b.done.CompareAndSwap(false, true) {
		b.attempt.cancel(nil)
		b.held.Release()
	}
}

// upgradedBody is the two-way connection that follows a 101.
type upgradedBody struct {
	*replyBody
	io.Writer
}
