package cache

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/heed/heed/internal/spool"
)

// How long followers wait for a body to end before they send their own
// requests. One of unknown length that cannot be stored may well be a stream.
const (
	downloadPatience = time.Minute
	streamPatience   = time.Second
)

// fetch gets the flight's reply, from the disk or else through send.
func (f *flight) fetch(req *http.Request, send func(*http.Request) Reply) {
	old := f.cache.disk.open(f.id.key)
	if old != nil {
		context.AfterFunc(f.ctx, old.close)
	}
	asked := parseDirectives(req.Header)
	switch {
	case old != nil && old.isFresh(asked, time.Now()):
		f.serve(old, old.headerAt(time.Now()), "hit")
		return
	case asked.has("only-if-cached"):
		f.release(startOver)
		f.hand(Reply{Response: new(newResponse(http.StatusGatewayTimeout, http.Header{}, 0))}, true)
		return
	}

	reply := send(conditional(req, old))
	if old != nil && reply.Err == nil && reply.Response.StatusCode == http.StatusNotModified {
		reply.Response.Body.Close()
		if old.confirmedBy(reply.Response.Header) && sentAsIs(req, reply) {
			f.refresh(req, old, reply)
			return
		}
		reply = send(req)
	}
	switch {
	case reply.GaveUp:
		f.release(startOver)
		f.hand(reply, false)
	case reply.Err != nil, !reply.Answer, !sentAsIs(req, reply):
		f.release(sendAlone)
		f.hand(reply, false)
	default:
		if old != nil {
			f.cache.disk.remove(f.id.key)
		}
		f.download(req, reply)
	}
}

// hand gives the leader its reply.
func (f *flight) hand(reply Reply, reused bool) {
	f.reply, f.reused = reply, reused
	close(f.replied)
}

// serve answers every member with a stored body.
func (f *flight) serve(e *entry, header http.Header, status string) {
	f.head, f.open = newResponse(e.status, withoutCookies(header), e.body.Size()), e.openBody
	f.release(share)
	resp := newResponse(e.status, header, e.body.Size())
	resp.Header.Add("Cache-Status", "heed; "+status)
	resp.Body = e.openBody()
	f.hand(Reply{Response: &resp}, true)
}

// refresh serves an entry that the server has just confirmed.
func (f *flight) refresh(req *http.Request, e *entry, reply Reply) {
	header := updated(e.header, reply.Response.Header)
	switch rec := newRecord(e.status, header, reply.Sent, time.Now()); {
	case !rec.isStorable(req):
		f.cache.disk.remove(f.id.key)
	case rec.saysMoreThan(e.record):
		f.store(rec, e.openBody())
	}
	f.serve(e, header, "fwd=stale; fwd-status=304")
}

// download streams a new body to the leader while keeping it for the disk and the followers.
func (f *flight) download(req *http.Request, reply Reply) {
	resp := reply.Response
	rec := newRecord(resp.StatusCode, resp.Header, reply.Sent, time.Now())
	storable := rec.isStorable(req)
	// A cookie is never passed on, and a page made for one visitor may be useless without it.
	wanted := storable || f.hasFollowers() && resp.Header.Get("Set-Cookie") == ""
	if !wanted || isStream(resp) || resp.ContentLength > f.cache.disk.largestEntry() {
		f.release(sendAlone)
		f.hand(reply, false)
		return
	}

	source, kept := resp.Body, spool.NewSpace(f.cache.disk.largestEntry()).Keep(resp.Body)
	closeSource := sync.OnceFunc(func() { source.Close() })
	context.AfterFunc(f.ctx, closeSource)
	// Not before it is stored, even if every member has left by then.
	defer func() { context.AfterFunc(f.ctx, func() { kept.Close() }) }()
	open := func() io.ReadCloser {
		r, _ := kept.Open() // it fails only once a reader has gone past what was kept
		return r
	}
	head := newResponse(resp.StatusCode, withoutCookies(resp.Header), resp.ContentLength)
	patience := downloadPatience
	if !storable && resp.ContentLength < 0 {
		patience = streamPatience
	}
	impatience := time.AfterFunc(patience, func() {
		if f.release(sendAlone); !storable {
			kept.StopKeeping()
		}
	})
	defer impatience.Stop()
	resp.Body = open()
	f.hand(reply, false)

	size, err := kept.Wait()
	close(f.arrived)
	if err != nil {
		f.release(sendAlone)
		return
	}
	closeSource()
	if storable && size <= f.cache.disk.largestEntry() {
		f.store(rec, open())
	}
	f.head, f.open = head, open
	f.release(share)
}

// store saves the reply, unless a write has overtaken it.
func (f *flight) store(rec record, body io.ReadCloser) {
	defer body.Close()
	f.cache.disk.save(f.id.key, rec, body)
	if f.outdated.Load() { // checked last, since the write's own removal may have come too soon
		f.cache.disk.remove(f.id.key)
	}
}

func newResponse(status int, header http.Header, length int64) http.Response {
	return http.Response{
		Status: strconv.Itoa(status) + " " + http.StatusText(status), StatusCode: status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, ContentLength: length, Body: http.NoBody,
	}
}
