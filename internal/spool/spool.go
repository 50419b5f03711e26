// Package spool makes a stream replayable in bounded memory. It reads ahead,
// keeping the start in memory and the rest in a private temporary file, while
// any number of readers follow from the beginning.
package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// InMemory is how much of each body is kept in memory.
	InMemory = 256 << 10
	// DefaultSpace is the size of the [Space] that the commands use.
	DefaultSpace = 1 << 30

	chunkSize = 32 << 10
)

// ErrNotKept reports a body that cannot be read again, since part of it was not kept.
var ErrNotKept = errors.New("the request's body was too large to keep, so it cannot be sent again")

// A Space is an allowance of disk that bodies share.
type Space struct{ free atomic.Int64 }

// NewSpace returns a space of size bytes.
func NewSpace(size int64) *Space {
	s := new(Space)
	s.free.Store(size)
	return s
}

// Fits reports whether a body of this size could be kept whole just now.
func (s *Space) Fits(size int64) bool { return size-InMemory <= s.free.Load() }

func (s *Space) take(n int64) bool {
	if s.free.Add(-n) >= 0 {
		return true
	}
	s.free.Add(n)
	return false
}

// A Body is a stream that is being kept. When the space or the disk runs out,
// keeping stops, and one reader can still go on to the stream's end.
type Body struct {
	space *Space

	mu      sync.Mutex
	changed sync.Cond
	head    []byte
	file    *os.File // what follows head
	size    int64    // of head and file together
	readers []*reader

	stopping bool
	err      error     // why keeping ended: io.EOF, ErrNotKept or the stream's own
	rest     io.Reader // with ErrNotKept, what follows the part kept
	heir     *reader   // the reader that has begun on rest
}

// Keep starts to read src. The caller must close the Body, and unblock src.
func (s *Space) Keep(src io.Reader) *Body {
	b := &Body{space: s}
	b.changed.L = &b.mu
	go b.fill(src)
	return b
}

// Open returns a reader of the whole stream. It suits [net/http.Request.GetBody].
func (b *Body) Open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.heir != nil {
		return nil, ErrNotKept
	}
	r := &reader{body: b}
	b.readers = append(b.readers, r)
	return r, nil
}

// Wait blocks until keeping ends. It returns the stream's size, or else
// [ErrNotKept] or the stream's error.
func (b *Body) Wait() (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil {
		b.changed.Wait()
	}
	if errors.Is(b.err, io.EOF) {
		return b.size, nil
	}
	return 0, b.err
}

// StopKeeping says that the body will not be opened again, so that a long
// stream takes up no more space. It reports whether the stream had already ended.
func (b *Body) StopKeeping() (ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopping = true
	return errors.Is(b.err, io.EOF)
}

// Close fails all readers and gives back the space.
func (b *Body) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	b.space.free.Add(b.size - int64(len(b.head)))
	b.err, b.head, b.size = os.ErrClosed, nil, 0
	file := b.file
	if file == nil {
		return nil
	}
	b.file = nil
	defer os.Remove(file.Name()) // already gone, except on Windows
	return file.Close()
}

func (b *Body) fill(src io.Reader) {
	chunk := make([]byte, chunkSize)
	for more := true; more; {
		n, err := src.Read(chunk)
		more = b.add(chunk[:n], err, src)
	}
}

// add records the result of one read of src, and reports whether to read on.
func (b *Body) add(chunk []byte, err error, src io.Reader) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	switch {
	case b.err != nil: // closed meanwhile
	case !b.stopping && b.store(chunk):
		b.err = err
	default:
		if err != nil { // src has ended, and need not say so twice
			ended, w := io.Pipe()
			w.CloseWithError(err)
			src = ended
		}
		b.err, b.rest = ErrNotKept, io.MultiReader(bytes.NewReader(chunk), src)
	}
	return b.err == nil
}

func (b *Body) store(chunk []byte) bool {
	n := int64(len(chunk))
	switch {
	case n == 0:
	case b.size+n <= InMemory:
		b.head = append(b.head, chunk...)
	case !b.space.take(n):
		return false
	case b.spill(chunk) != nil:
		b.space.free.Add(n)
		return false
	}
	b.size += n
	return true
}

func (b *Body) spill(chunk []byte) (err error) {
	if b.file == nil {
		if b.file, err = os.CreateTemp("", "heed-body-"); err != nil {
			return err
		}
		// Where an open file can be unlinked, not even kill -9 leaves a body behind.
		_ = os.Remove(b.file.Name())
	}
	_, err = b.file.Write(chunk)
	return err
}

type reader struct {
	body   *Body
	offset int64
	closed bool
}

func (r *reader) Read(p []byte) (int, error) {
	n, rest, err := r.readKept(p)
	if rest != nil {
		return rest.Read(p) // may block, so not under the lock
	}
	return n, err
}

// readKept reads from the part kept or, past its end, says where to go on.
func (r *reader) readKept(p []byte) (n int, rest io.Reader, err error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	for r.offset >= b.size && b.err == nil && !r.closed {
		b.changed.Wait()
	}
	inHead := int64(len(b.head))
	switch {
	case r.closed:
		err = os.ErrClosed
	case b.heir != nil && b.heir != r:
		err = ErrNotKept
	case r.offset < inHead:
		n = copy(p, b.head[r.offset:])
	case r.offset < b.size:
		n, err = b.file.ReadAt(p[:min(int64(len(p)), b.size-r.offset)], r.offset-inHead)
	case errors.Is(b.err, ErrNotKept) && b.readers[0] == r:
		// The oldest open reader is the one being sent. A later one is only
		// looking, and must not use up what cannot be read twice.
		b.heir, rest = r, b.rest
	default:
		err = b.err
	}
	r.offset += int64(n)
	return n, rest, err
}

func (r *reader) Close() error {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	r.closed = true
	b.readers = slices.DeleteFunc(b.readers, func(other *reader) bool { return other == r })
	b.changed.Broadcast()
	return nil
}
