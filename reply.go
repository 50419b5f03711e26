package heed

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/secret"
)

const (
	// keptBody is how much of a reply is kept when it is not handed over.
	keptBody = 256 << 10
	// keepPatience is how long that may take, so that a stalled body holds nothing up.
	keepPatience = 100 * time.Millisecond
)

// A replyBody ends its attempt when it is closed or read to the end.
type replyBody struct {
	io.ReadCloser
	attempt *attempt
	done    atomic.Bool
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.attempt.release()
	}
	return n, err
}

func (b *replyBody) Close() error {
	err := b.ReadCloser.Close()
	b.attempt.release()
	return err
}

// upgradedBody is the two-way connection that follows a 101.
type upgradedBody struct {
	*replyBody
	io.Writer
}

// handOver gives the attempt's result to the caller.
func (a *attempt) handOver() (*http.Response, error) {
	if a.resp == nil {
		a.release()
		return nil, secret.Error(a.err)
	}
	source := a.resp.Body
	if source == nil || source == http.NoBody {
		a.release()
		return a.resp, nil
	}
	a.body.ReadCloser, a.body.attempt = source, a
	a.resp.Body = &a.body
	if conn, ok := source.(io.Writer); ok && a.resp.StatusCode == http.StatusSwitchingProtocols {
		a.resp.Body = upgradedBody{&a.body, conn}
	}
	return a.resp, nil
}

// detach closes the reply, and returns a copy that holds the start of its body in memory.
func (a *attempt) detach() *http.Response {
	defer a.release()
	if a.resp == nil {
		return a.x.last
	}
	kept := *a.resp
	if kept.Body == nil {
		return &kept
	}
	stalled := time.AfterFunc(keepPatience, func() {
		a.cancel(nil)
		a.resp.Body.Close()
	})
	data, err := io.ReadAll(io.LimitReader(a.resp.Body, keptBody))
	if stalled.Stop() {
		a.resp.Body.Close()
	}
	if err != nil || len(data) == keptBody {
		kept.Header, kept.ContentLength = kept.Header.Clone(), int64(len(data))
		kept.Header.Del("Content-Length")
	}
	kept.Body = io.NopCloser(bytes.NewReader(data))
	return &kept
}

// release gives back, once, all that the attempt holds.
func (a *attempt) release() {
	if !a.body.done.CompareAndSwap(false, true) {
		return
	}
	a.cancel(nil)
	a.x.releaseSlot()
	a.x.freeWorker()
}
