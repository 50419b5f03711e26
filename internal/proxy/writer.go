package proxy

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"time"
)

// A stallWriter gives up on a caller that stops reading, which would otherwise
// keep its place and its share of the scope's concurrency for ever. The deadline
// runs only during a write, so a stream may be idle for any time.
//
// Setting a deadline fails only on a connection whose writes fail too.
type stallWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
}

func (w *stallWriter) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(w.stall)) }
func (w *stallWriter) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *stallWriter) Write(p []byte) (int, error) {
	w.arm()
	defer w.disarm()
	return w.ResponseWriter.Write(p)
}

func (w *stallWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *stallWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := w.control.Hijack()
	if tcp, ok := conn.(halfCloser); ok {
		conn = &stallConn{tcp, buffered.Reader, w.stall}
	}
	return conn, buffered, err
}

// A halfCloser lets the reverse proxy pass on the end of one direction.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// A stallConn does the same as a stallWriter for an upgraded connection.
type stallConn struct {
	halfCloser
	reader *bufio.Reader // begins with what the caller sent ahead of the upgrade
	stall  time.Duration
}

func (c *stallConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *stallConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.stall))
	return c.halfCloser.Write(p)
}

type copyBuffer = [32 << 10]byte

// A bufferPool saves the reverse proxy from making a buffer for every reply.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buf, ok := p.pool.Get().(*copyBuffer); ok {
		return buf[:]
	}
	return new(copyBuffer)[:]
}

func (p *bufferPool) Put(buf []byte) { p.pool.Put((*copyBuffer)(buf)) }
