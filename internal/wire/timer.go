package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"
)

// One timer bounds each silence of an attempt: in its upload, before the
// reply's header, and in as much of the body as heed reads itself.

const (
	readTimeout  = time.Minute
	writeTimeout = 10 * time.Minute // a write that is given up on is uncertain
	// largeBody is the size from which sending a body takes long enough to count as progress.
	largeBody = 256 << 10
	// slowBody is how long a reply may be arriving before a person is told.
	slowBody = 30 * time.Second
	// lastMoments is how long a body has to end once the deadline has passed.
	lastMoments = 2 * time.Second
)

// TimeoutFor returns the bound on a silence. Given zero it is the default, and given less there is none.
func TimeoutFor(method string, given time.Duration) time.Duration {
	switch {
	case given < 0:
		return math.MaxInt64
	case given > 0:
		return given
	case Reads(method):
		return readTimeout
	}
	return writeTimeout
}

func (a *Attempt) startTimer(out *http.Request) {
	a.timing.Store(true)
	a.timer = time.AfterFunc(a.timeLeft(), a.expire)
	if hasBody(out) && (out.ContentLength <= 0 || out.ContentLength > largeBody) {
		out.Body = &upload{out.Body, a}
	}
}

// timeLeft gives up on a write just before the context's deadline. At the
// deadline itself, http.Client would replace an uncertain outcome with a plain timeout.
func (a *Attempt) timeLeft() time.Duration {
	if deadline, ok := a.ctx.Deadline(); ok && a.Once {
		left := time.Until(deadline)
		return min(a.Timeout, left-min(left/20, 50*time.Millisecond))
	}
	return a.Timeout
}

func (a *Attempt) expire() {
	if a.timing.Load() {
		a.cancel(timeoutError{time.Since(a.Sent)})
	}
}

// StopTimer keeps a silence from counting, until RestartTimer.
func (a *Attempt) StopTimer() {
	a.timing.Store(false)
	a.timer.Stop()
}

// RestartTimer begins a new silence.
func (a *Attempt) RestartTimer() { a.timeFor(a.timeLeft()) }

func (a *Attempt) timeFor(d time.Duration) {
	a.timing.Store(true)
	a.timer.Reset(d)
}

// An upload restarts the timer each time more of it is taken.
type upload struct {
	io.ReadCloser
	attempt *Attempt
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if u.attempt.sending.Load() {
		u.attempt.timer.Reset(u.attempt.timeLeft())
	}
	return n, err
}

// ErrStalled ends a body that heed was reading, and of which nothing more arrived in time.
var ErrStalled = errors.New("nothing more arrived within the timeout")

// A download restarts a timer that is running each time more of a reply's body arrives.
type download struct {
	io.ReadCloser
	*Sender
	timer *time.Timer
	began time.Time
	broke bool
}

func (d *download) Read(p []byte) (int, error) {
	running := d.timer.Stop()
	if running {
		d.timer.Reset(d.allowance())
	}
	n, err := d.ReadCloser.Read(p)
	if d.drained = err == io.EOF; err != nil && !d.drained {
		if d.broke = true; running && !d.timer.Stop() {
			err = ErrStalled
		}
	}
	return n, err
}

// allowance is how long the next part may take.
func (d *download) allowance() time.Duration {
	left := d.Timeout
	if !d.Deadline.IsZero() {
		left = min(left, time.Until(d.Deadline.Add(lastMoments)))
	}
	if d.Slow == nil {
		return left
	}
	if since := time.Since(d.began); left <= 0 || since >= min(slowBody, d.Timeout) {
		d.Slow(since)
		d.Slow, d.Deadline = nil, time.Time{}
	}
	return d.Timeout
}

type timeoutError struct{ after time.Duration }

func (e timeoutError) Error() string {
	return fmt.Sprintf("no reply within %v", e.after.Round(10*time.Millisecond))
}
func (timeoutError) Timeout() bool { return true }
func (timeoutError) Unwrap() error { return context.DeadlineExceeded }
