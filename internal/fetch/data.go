package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/heed/heed/internal/spool"
)

// A DataKind is one of curl's flags for a piece of a body.
type DataKind int

// The kinds of piece. In all but Raw, an @ names a file, and @- the standard input.
const (
	Text    DataKind = iota // -d: a file loses its line breaks
	Binary                  // --data-binary
	Raw                     // --data-raw
	Encoded                 // --data-urlencode
	JSON                    // --json: like Binary, but not joined with &
)

// Data is one piece of a body, as it was typed.
type Data struct {
	Kind  DataKind
	Value string
}

// A body is what a request sends, as often as need be.
type body struct {
	open func() (io.ReadCloser, error)
	size int64 // -1 if not known
}

// A sources opens the files that a request names, and closes them afterwards.
type sources struct {
	stdin  io.Reader
	opened []io.Closer
}

func (s *sources) open(name string) (io.Reader, error) {
	if name == "-" {
		return s.stdin, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, file)
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: name a file", name)
	}
	return file, nil
}

func (s *sources) close() {
	for _, c := range s.opened {
		_ = c.Close() // they were only read
	}
}

// join returns the pieces as one stream.
func (s *sources) join(data []Data) (io.Reader, error) {
	var readers []io.Reader
	for i, d := range data {
		r, err := s.piece(d)
		if err != nil || len(data) == 1 {
			return r, err
		}
		if i > 0 && d.Kind != JSON {
			readers = append(readers, strings.NewReader("&"))
		}
		readers = append(readers, r)
	}
	return io.MultiReader(readers...), nil
}

func (s *sources) piece(d Data) (io.Reader, error) {
	name, isFile := strings.CutPrefix(d.Value, "@")
	switch {
	case d.Kind == Encoded:
		return s.encodedPiece(d.Value)
	case d.Kind == Raw || !isFile:
		return strings.NewReader(d.Value), nil
	}
	r, err := s.open(name)
	if d.Kind == Text {
		r = &filter{src: r, change: withoutLineBreaks}
	}
	return r, err
}

// encodedPiece reads CONTENT, [NAME]=CONTENT or [NAME]@FILE. Only the content is encoded.
func (s *sources) encodedPiece(value string) (r io.Reader, err error) {
	name, content, found := strings.Cut(value, "=")
	if found {
		r = strings.NewReader(content)
	} else if name, content, found = strings.Cut(value, "@"); found {
		r, err = s.open(content)
	} else {
		name, r = "", strings.NewReader(value)
	}
	if name != "" {
		name += "="
	}
	escape := func(p []byte) []byte { return []byte(url.QueryEscape(string(p))) }
	return io.MultiReader(strings.NewReader(name), &filter{src: r, change: escape}), err
}

func withoutLineBreaks(p []byte) []byte {
	return slices.DeleteFunc(bytes.Clone(p), func(c byte) bool { return c == '\r' || c == '\n' || c == 0 })
}

// A filter changes a stream byte by byte.
type filter struct {
	src    io.Reader
	change func([]byte) []byte
	ready  []byte
	err    error
}

func (f *filter) Read(p []byte) (n int, err error) {
	for len(f.ready) == 0 && len(p) > 0 {
		if f.err != nil {
			return 0, f.err
		}
		n, f.err = f.src.Read(p)
		f.ready = f.change(p[:n])
	}
	n = copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

// replayable makes a body of r. A regular file is read again for each attempt,
// and anything else is kept. If sized, it waits for r's end to learn its length.
func (s *sources) replayable(r io.Reader, sized bool) (*body, error) {
	if file, ok := r.(*os.File); ok {
		if b := fileBody(file); b != nil {
			return b, nil
		}
	}
	kept := spool.NewSpace(spool.DefaultSpace).Keep(r)
	s.opened = append(s.opened, kept)
	b := &body{open: kept.Open, size: -1}
	if !sized {
		return b, nil
	}
	size, err := kept.Wait()
	if err == nil {
		b.size = size
	} else if !errors.Is(err, spool.ErrNotKept) { // that one is sent once, in chunks
		return nil, fmt.Errorf("reading the body: %w", err)
	}
	return b, nil
}

// fileBody returns nil unless the file can be read again and knows its size.
func fileBody(file *os.File) *body {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() <= spool.InMemory { // those under /proc claim to be small
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent) // the standard input may have been read in part
	if err != nil {
		return nil
	}
	size := info.Size() - start
	return &body{size: size, open: func() (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(file, start, size)), nil
	}}
}
