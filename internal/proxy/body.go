package proxy

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/heed/heed/internal/spool"
)

// lingerTime bounds how long a refused upload is read and thrown away.
const lingerTime = 5 * time.Second

// takeBody gives r a body that the transport can send again. Reading ahead has
// a second use: net/http notices that a caller has hung up only once its body
// has been read.
func (x *exchange) takeBody(r *http.Request) *problem {
	trailers := len(r.Trailer) > 0 // reading the body writes to this map
	switch size := r.ContentLength; {
	case size == 0:
		return nil
	case size > 0 && size <= spool.InMemory && !trailers:
		return x.readWhole(r)
	}
	_ = x.w.control.EnableFullDuplex() // HTTP/2 always is
	if !x.server.space.Fits(r.ContentLength) {
		r.Body = io.NopCloser(x.in.Body) // too large to keep: it is sent once
		return nil
	}
	x.kept = x.server.space.Keep(x.in.Body)
	r.GetBody = x.kept.Open
	r.Body, _ = x.kept.Open() // the first cannot fail
	if !trailers {
		return nil
	}
	// Each attempt copies the request, so its trailers have to be there first.
	if _, err := x.kept.Wait(); err != nil {
		return invalid("a request with trailers is read whole before it is sent, and this one could not be: " + err.Error())
	}
	return nil
}

func (x *exchange) readWhole(r *http.Request) *problem {
	body := make([]byte, r.ContentLength)
	_ = x.w.control.SetReadDeadline(time.Now().Add(x.server.Stall))
	if _, err := io.ReadFull(r.Body, body); err != nil {
		return invalid("the request's body did not arrive in full: " + err.Error())
	}
	_ = x.w.control.SetReadDeadline(time.Time{})
	x.unread = false
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	return nil
}

// linger reads on after a refusal. Many clients look for the reply only when
// they have sent everything, and would otherwise get a broken pipe in its place.
func (x *exchange) linger() {
	if x.in.Header.Get("Expect") != "" && x.kept == nil {
		return // the caller is waiting to be asked for the body
	}
	if x.w.FlushError() == nil && x.w.control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, x.in.Body)
	}
}
