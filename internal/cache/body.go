package cache

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// closeGrace is how long Close waits for the end of a body. A JSON decoder
// stops at the last brace, when the end is only a moment behind.
const closeGrace = 100 * time.Millisecond

// A body is one member's reader. Ending it, by any means, leaves the flight.
type body struct {
	flight *flight
	ctx    context.Context
	source io.Reader
	left   int64 // bytes to come, or negative when that is not known
	err    error
	closed atomic.Bool
	end    func()
}

func (f *flight) bodyFor(ctx context.Context, source io.ReadCloser, length int64) io.ReadCloser {
	leave := sync.OnceFunc(func() {
		source.Close()
		f.leave()
	})
	unwatch := context.AfterFunc(ctx, leave)
	return &body{flight: f, ctx: ctx, source: source, left: length, end: func() {
		unwatch()
		leave()
	}}
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.err != nil {
		return 0, b.err
	}
	n, err = b.source.Read(p)
	b.left -= int64(n)
	ended := errors.Is(err, io.EOF)
	if ended || b.left == 0 && n > 0 {
		// Whoever has the whole body may exit, or ask again, and expects it to be stored.
		b.awaitStoring()
	}
	if err != nil {
		if !ended && b.ctx.Err() != nil {
			err = b.ctx.Err()
		}
		b.err = err
		b.end()
	}
	return n, err
}

func (b *body) Close() error {
	if !b.closed.Swap(true) {
		select {
		case <-b.flight.arrived:
			b.awaitStoring()
		case <-b.flight.done:
		case <-b.ctx.Done():
		case <-time.After(closeGrace):
		}
		b.end()
	}
	return nil
}

func (b *body) awaitStoring() {
	select {
	case <-b.flight.done:
	case <-b.ctx.Done():
	}
}
