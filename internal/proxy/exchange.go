package proxy

import (
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/spool"
)

// An exchange is one caller's request on its way through the sidecar.
type exchange struct {
	server   *Server
	w        stallWriter
	in       *http.Request
	upstream *Upstream
	target   *url.URL
	names    []string // see [namesIn]

	queued bool
	kept   *spool.Body // nil unless the request's body is streamed and kept
	unread bool        // the caller may still be sending
	failed bool        // the reply is a refusal or an error
	broken bool        // it was not passed on to its end

	report heed.Report
}

// noLog stands in for the reverse proxy's log, which would print errors with
// their URLs. The caller is told instead.
var noLog = log.New(io.Discard, "", 0)

// ServeHTTP forwards a request, or says why it will not.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.active.Add(1)
	defer s.active.Done()
	x := &exchange{server: s, w: stallWriter{w, http.NewResponseController(w), s.Stall}, in: r, names: namesIn(r), unread: r.ContentLength != 0}
	defer x.finish()

	p := s.guard(r)
	switch {
	case p != nil:
	case strings.HasPrefix(r.URL.Path, ownPrefix):
		p = s.serveOwn(&x.w, r)
	default:
		p = x.forward()
	}
	if p != nil {
		x.refuse(p)
	}
}

func (x *exchange) forward() (p *problem) {
	if x.upstream, x.target, p = x.server.route(x.in.URL); p != nil {
		return p
	}
	call, p := readControls(x.in.Header)
	if p != nil {
		return p
	}
	if n, limited := forwardsLeft(x.in); limited && n == 0 {
		answerAsLast(&x.w, x.in)
		return nil
	}
	if p := x.joinQueue(&call); p != nil {
		return p
	}
	call.Stop, call.Report = x.server.stopping, &x.report

	r := x.in.WithContext(heed.WithCall(aswritten.WithNames(x.in.Context(), x.names...), call))
	if p := x.takeBody(r); p != nil {
		return p
	}
	x.w.Header()["Content-Type"] = nil // or net/http would guess one for a reply that has none
	reverse := httputil.ReverseProxy{
		Transport:      x,
		Rewrite:        x.rewrite,
		ModifyResponse: x.passOn,
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { x.refuse(explain(err, &x.report)) },
		BufferPool:     &x.server.buffers,
		ErrorLog:       noLog,
	}
	x.broken = true // the reverse proxy panics when the upstream breaks off its reply
	reverse.ServeHTTP(&x.w, r)
	x.broken = false
	return nil
}

// joinQueue takes a place. Once the queue is full a request may still go if it
// need not wait, so that one paused scope cannot shut out the others.
func (x *exchange) joinQueue(call *heed.Call) *problem {
	x.queued = true
	switch over := x.server.pending.Add(1) - int64(x.server.Queue); {
	case over > beyondQueue:
		return busy("the sidecar has too many requests in progress: send fewer at once, or raise --queue")
	case over > 0:
		call.MaxWait = heed.NoWait
	}
	return nil
}

func (x *exchange) leaveQueue() {
	if x.queued {
		x.queued = false
		x.server.pending.Add(-1)
	}
}

// rewrite turns the caller's request into the upstream's.
func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL, r.Out.Host, r.Out.RequestURI = x.target, "", ""
	if r.Out.Body != nil {
		r.Out.Body = r.In.Body // the transport's Close has to reach the spool
	}
	header := r.Out.Header
	maps.DeleteFunc(header, func(name string, _ []string) bool { return isControl(name) })
	if n, limited := forwardsLeft(r.In); limited {
		header.Set("Max-Forwards", strconv.FormatUint(n-1, 10))
	}
	addVia(header, r.In.Proto)
	header.Del("Expect") // answered here, by reading the body
	// h2c would open a tunnel for further requests, past the gate and the base
	// path. And a connection cannot be handed over while its body is being read.
	if httpguts.HeaderValuesContainsToken(header["Upgrade"], "h2c") || x.unread {
		header.Del("Upgrade")
		header.Del("Connection")
		header.Del("Http2-Settings")
	}
	if httpguts.HeaderValuesContainsToken(header["Accept-Encoding"], "gzip") {
		// A limit may be reported in the body, and gzip is the coding that heed reads.
		header.Set("Accept-Encoding", "gzip")
	}
	if x.upstream.Holds {
		header.Del("Accept-Encoding") // net/http then unpacks the reply, so that an echo in it can be found
	}
	if user := x.upstream.URL.User; user != nil {
		password, _ := user.Password()
		r.Out.SetBasicAuth(user.Username(), password)
	}
}

// beginReply is called once the reply is known, before its header is written.
func (x *exchange) beginReply(header http.Header) {
	x.leaveQueue()
	if x.kept != nil && x.kept.StopKeeping() {
		x.unread = false
	}
	if x.unread && x.in.ProtoMajor == 1 {
		header.Set("Connection", "close") // what is left of the body must not pass for the next request
	}
}

func (x *exchange) finish() {
	x.leaveQueue()
	if x.kept != nil {
		_ = x.kept.Close()
	}
	switch {
	case x.broken:
		// If the status stayed in the buffer, an SDK would see no reply at all, and repeat a write that was applied.
		if _ = x.w.FlushError(); x.unread {
			// After a panic net/http frees the connection's buffer without waiting
			// for a read of the body (golang.org/issue/46866). Close does wait.
			_ = x.w.control.SetReadDeadline(time.Now())
			_ = x.in.Body.Close()
		}
	case x.failed && x.unread && x.in.ProtoMajor == 1:
		x.linger()
	}
	x.w.arm() // for the last of the reply, which net/http writes next
}
