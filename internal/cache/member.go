package cache

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// moment is how often a follower looks at the leader's wait, and how long Close waits for
// the end of a body: a JSON decoder stops at the last brace, when the end is just behind.
const moment = 100 * time.Millisecond

// A member is one request's part in a flight.
type member struct {
	*flight
	req   *http.Request
	leave func() (last bool) // only the first call counts
}

// lead starts the flight and waits for its reply.
func (m *member) lead(caller Caller) Reply {
	out := m.req.Clone(m.ctx)
	out.Cancel = nil //nolint:staticcheck // http.Client sets it for the leader's own timeout
	waiting := func(until time.Time) { m.until.Store(until.UnixMilli()) }
	replied := make(chan Reply, 1)
	go func() {
		replied <- m.receive(m.fetch(out, func(req *http.Request) Reply { return caller.Send(req, waiting) }))
	}()
	select {
	case reply := <-replied:
		return reply
	case <-m.req.Context().Done():
		if m.leave() {
			<-replied // it is cancelled; let it tidy up, as a call that shares nothing would
		}
		return Reply{Err: m.req.Context().Err()}
	}
}

// follow reports whether the flight ends within the caller's own bounds. Past
// them the caller goes alone, and the transport defers or stops it as usual.
func (m *member) follow(caller Caller) (ended bool) {
	for m.req.Context().Err() == nil && caller.Affords(time.UnixMilli(m.until.Load())) {
		select {
		case <-m.done:
			return true
		case <-caller.Stop:
			return false
		case <-m.req.Context().Done():
		case <-time.After(moment):
		}
	}
	return false
}

// receive makes a reply the member's own. The member leaves when its body or its context ends.
func (m *member) receive(reply Reply) Reply {
	resp := reply.Response
	if resp == nil {
		m.leave()
		return reply
	}
	b := &body{member: m, source: resp.Body}
	b.end = sync.OnceFunc(func() {
		b.source.Close()
		m.leave()
	})
	b.unwatch = context.AfterFunc(m.req.Context(), b.end)
	resp.Body = b
	return reply
}

type body struct {
	*member
	source  io.ReadCloser
	err     error
	end     func()
	unwatch func() bool
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, b.err = b.source.Read(p); errors.Is(b.err, io.EOF) {
		b.finish(nil) // whoever has the whole body may exit, or ask again, and expects it to be stored
	} else if b.err != nil {
		b.err = cmp.Or(b.req.Context().Err(), b.err)
		b.Close()
	}
	return n, b.err
}

func (b *body) Close() error {
	b.finish(time.After(moment))
	return nil
}

func (b *body) finish(impatience <-chan time.Time) {
	select {
	case <-b.done:
	case <-b.req.Context().Done():
	case <-impatience:
	}
	b.unwatch()
	b.end()
}
