package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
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

// open opens a file that the request names, until the Fetch is closed.
func (f *Fetch) open(name string) (io.Reader, error) {
	if name == "-" {
		return f.stdin, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, file)
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: name a file", name)
	}
	return file, nil
}

// join returns the pieces as one stream.
func (f *Fetch) join(data []Data) (io.Reader, error) {
	var readers []io.Reader
	for i, d := range data {
		r, err := f.piece(d)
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

func (f *Fetch) piece(d Data) (io.Reader, error) {
	name, isFile := strings.CutPrefix(d.Value, "@")
	switch {
	case d.Kind == Encoded:
		return f.encodedPiece(d.Value)
	case d.Kind == Raw || !isFile:
		return strings.NewReader(d.Value), nil
	}
	r, err := f.open(name)
	if d.Kind == Text {
		r = &filter{src: r, change: withoutLineBreaks}
	}
	return r, err
}

// encodedPiece reads CONTENT, [NAME]=CONTENT or [NAME]@FILE. Only the content is encoded.
func (f *Fetch) encodedPiece(value string) (r io.Reader, err error) {
	name, content, found := strings.Cut(value, "=")
	if found {
		r = strings.NewReader(content)
	} else if name, content, found = strings.Cut(value, "@"); found {
		r, err = f.open(content)
	} else {
		name, r = "", strings.NewReader(value)
	}
	if name != "" {
		name += "="
	}
	return io.MultiReader(strings.NewReader(name), &filter{src: r, change: url.QueryEscape}), err
}

var withoutLineBreaks = strings.NewReplacer("\r", "", "\n", "", "\x00", "").Replace

// A filter changes a stream byte by byte.
type filter struct {
	src    io.Reader
	change func(string) string
	ready  bytes.Buffer
	err    error
}

func (f *filter) Read(p []byte) (n int, err error) {
	if f.ready.Len() == 0 && f.err == nil {
		n, f.err = f.src.Read(p)
		f.ready.WriteString(f.change(string(p[:n])))
	}
	if f.ready.Len() == 0 {
		return 0, f.err
	}
	return f.ready.Read(p)
}

// setBody makes r the body of req, as often as need be. A regular file is read again for each attempt, and anything else is kept.
func (f *Fetch) setBody(req *http.Request, r io.Reader) error {
	if file, ok := r.(*os.File); ok {
		info, statErr := file.Stat()
		start, err := file.Seek(0, io.SeekCurrent)                                                   // the standard input may have been read in part
		if statErr == nil && err == nil && info.Mode().IsRegular() && info.Size() > spool.InMemory { // those under /proc claim to be small
			req.ContentLength = info.Size() - start
			req.GetBody = func() (io.ReadCloser, error) {
				return io.NopCloser(io.NewSectionReader(file, start, info.Size()-start)), nil
			}
			return nil
		}
	}
	kept := spool.NewSpace(spool.DefaultSpace).Keep(r)
	f.closers = append(f.closers, kept)
	if req.GetBody, req.ContentLength = kept.Open, -1; f.Upload == "-" {
		return nil // it is streamed
	}
	size, err := kept.Wait()
	if err == nil {
		req.ContentLength = size
	} else if !errors.Is(err, spool.ErrNotKept) { // that one is sent once, in chunks
		return fmt.Errorf("reading the body: %w", err)
	}
	return nil
}
