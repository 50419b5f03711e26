package cache

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/spool"
)

// How long followers wait for a body to end before they send their own
// requests. One of unknown length that cannot be stored may well be a stream.
const (
	downloadPatience = time.Minute
	streamPatience   = time.Second
)

type flightID struct {
	key   key
	asked string // the request's directives: one that wants a check must not get another's hit
	group any
}

// A flight is one read, shared by everyone who asks for the same thing while it
// lasts. The first member leads: the request goes out with its settings, and it
// gets the body as that arrives. The rest follow, and get the body once it is whole.
type flight struct {
	*Cache
	id flightID
	// ctx ends when the last member leaves, not when the leader does.
	ctx      context.Context
	cancel   context.CancelFunc
	members  atomic.Int32
	until    atomic.Int64 // the end of the leader's latest wait, in Unix milliseconds
	outdated atomic.Bool

	// Once done is closed, followers copy shared. If there is none, each sends
	// for itself, unless the leader has abandoned the read for another to lead.
	done      chan struct{}
	once      sync.Once
	shared    *entry
	abandoned bool
}

// loseMember reports whether that was the last one.
func (f *flight) loseMember() (last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last = f.members.Add(-1) == 0; last {
		f.unlist()
		f.cancel()
	}
	return last
}

// unlist stops others from joining. The caller holds mu.
func (f *flight) unlist() {
	if f.flights[f.id] == f {
		delete(f.flights, f.id)
	}
}

// release lets the followers go on. Only the first call counts.
func (f *flight) release(shared *entry, abandoned bool) {
	f.once.Do(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.unlist()
		f.shared, f.abandoned = shared, abandoned
		close(f.done)
	})
}

// fetch gets the leader's reply, from the disk or else through send.
func (f *flight) fetch(req *http.Request, send func(*http.Request) Reply) Reply {
	old := f.disk.open(f.ctx, f.id.key)
	switch asked := parseDirectives(req.Header); {
	case old != nil && old.isFresh(asked, time.Now()):
		old.header = old.headerAt(time.Now())
		f.release(old, false)
		return old.reply("hit", old.header)
	case asked.has("only-if-cached"):
		f.release(nil, true)
		return notStored.reply("detail=only-if-cached", http.Header{})
	}

	reply := send(conditional(req, old))
	if old != nil && reply.Err == nil && reply.Response.StatusCode == http.StatusNotModified {
		reply.Response.Body.Close()
		if old.confirmedBy(reply.Response.Header) && sentAsIs(req, reply) {
			return f.refresh(req, old, reply)
		}
		reply = send(req)
	}
	if reply.Err != nil || !reply.Answer || !sentAsIs(req, reply) {
		f.release(nil, reply.GaveUp)
		return reply
	}
	f.disk.remove(f.id.key.name())
	f.keep(req, reply)
	return reply
}

// refresh serves an entry that the server has just confirmed.
func (f *flight) refresh(req *http.Request, e *entry, reply Reply) Reply {
	header := updated(e.header, reply.Response.Header)
	switch rec := newRecord(e.status, header, reply.Sent, time.Now()); {
	case !rec.isStorable(req):
		f.disk.remove(f.id.key.name())
	case rec.saysMoreThan(e.record):
		f.store(rec, e.open())
	}
	e.header = header
	f.release(e, false)
	return e.reply("fwd=stale; fwd-status=304", header)
}

// keep reads a new body ahead of the leader, for the disk and the followers.
func (f *flight) keep(req *http.Request, reply Reply) {
	resp, largest := reply.Response, f.disk.max/2 // one reply must not push out all the others
	rec := newRecord(resp.StatusCode, resp.Header, reply.Sent, time.Now())
	storable := rec.isStorable(req)
	// A cookie is never passed on, and a page made for one visitor may be useless without it.
	wanted := storable || f.members.Load() > 1 && resp.Header.Get("Set-Cookie") == ""
	if !wanted || isStream(resp) || resp.ContentLength > largest {
		f.release(nil, false)
		return
	}

	source, kept := resp.Body, spool.NewSpace(largest).Keep(resp.Body)
	e := &entry{record{status: resp.StatusCode, header: resp.Header.Clone()}, resp.ContentLength, func() io.ReadCloser {
		r, _ := kept.Open() // it fails only once a reader has gone past what was kept
		return r
	}}
	resp.Body = e.open()
	patience := downloadPatience
	if !storable && resp.ContentLength < 0 {
		patience = streamPatience
	}
	impatience := time.AfterFunc(patience, func() {
		if f.release(nil, false); !storable {
			kept.StopKeeping()
		}
	})
	context.AfterFunc(f.ctx, func() { source.Close() })
	go func() {
		size, err := kept.Wait()
		if impatience.Stop(); err != nil {
			e = nil
		} else if storable && size <= largest {
			f.store(rec, e.open())
		}
		f.release(e, false)
		context.AfterFunc(f.ctx, func() { kept.Close() }) // not before it is stored, even if every member has left
	}()
}

// store saves the reply, unless a write has overtaken it.
func (f *flight) store(rec record, body io.ReadCloser) {
	defer body.Close()
	f.disk.save(f.id.key, rec, body)
	if f.outdated.Load() { // checked last, since the write's own removal may have come too soon
		f.disk.remove(f.id.key.name())
	}
}
