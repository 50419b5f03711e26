// Package source reads the places where a site lists its pages: URL lists, XML
// and text sitemaps and their indexes, RSS, Atom and robots.txt. It tells them apart by
// content, and streams them in bounded memory.
package source

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/spool"
)

// The limits on what is read. The sitemap protocol itself allows 50 MiB a file.
const (
	maxSize     = 128 << 20 // of one file, unpacked
	maxDepth    = 5         // indexes within indexes
	maxSitemaps = 50_000    // reached through indexes in one run
	sniffSize   = 32 << 10  // how much of a file decides its format
)

var (
	errTooLarge = fmt.Errorf("larger than the limit of %d MiB unpacked: split it, and list the parts in a sitemap index", maxSize>>20)
	errFormat   = errors.New("not a sitemap, feed or list of URLs")
)

// An Entry is one page that a source lists, or tries to.
type Entry struct {
	File string
	Line int
	Text string // the URL as written

	URL     site.URL
	LastMod time.Time // zero when not given
	Err     error     // why Text is not a URL
}

// A document is one file being read.
type document struct {
	*Reader
	place    place
	file     *input.File
	pages    int     // how many entries it has listed
	sitemaps []Entry // what it lists, if it is an index
	guessed  bool    // only its lines' endings say that it is one
	noted    bool    // an unreadable date has been mentioned
}

// parse reads the file in whichever format it has.
func (d *document) parse(r io.Reader) (err error) {
	whole, err := unpack(r)
	if err != nil {
		return &input.Error{File: d.place.name, Err: err}
	}
	defer whole.Close()
	kept, err := whole.Open()
	if err != nil {
		return err
	}
	if d.file, err = input.New(d.place.name, kept, d.Encoding); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.file.Close()) }()
	if d.file.IsWorkbook() {
		return d.readTable()
	}
	if x, ok := d.file.XML(true); ok {
		return x.Explain(d.readItems(x))
	}
	head, _ := d.file.Reader().Peek(sniffSize) // a read error comes back with the next read
	switch head = bytes.TrimSpace(head); {
	case len(head) == 0 && strings.HasSuffix(d.place.name, ".xml"): // unlike a list, XML is never empty
		return d.file.Errorf(0, "empty: generate it again")
	case bytes.HasPrefix(head, []byte("[")) && d.file.IsJSON():
		return d.readArray()
	case d.isRobots(head):
		return d.readRobots()
	case hasHeader(string(head)):
		return d.readTable()
	default:
		return d.readList()
	}
}

// unpack undoes gzip, into a temporary file. Reading to the end first refuses a
// file that is too large or cut short at once, before any of it has been parsed.
func unpack(r io.Reader) (*spool.Body, error) {
	raw := bufio.NewReader(r)
	magic, _ := raw.Peek(2) // a read error comes back with the next read
	if r = raw; string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, fmt.Errorf("damaged gzip: %w", err)
		}
	}
	whole := spool.NewSpace(2 * maxSize).Keep(http.MaxBytesReader(nil, io.NopCloser(r), maxSize))
	_, err := whole.Wait()
	switch {
	case err == nil:
		return whole, nil
	case errors.As(err, new(*http.MaxBytesError)):
		err = errTooLarge
	case errors.Is(err, spool.ErrNotKept):
		err = fmt.Errorf("cannot be unpacked into %s: make room there, or set TMPDIR", os.TempDir())
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("cut short: download or generate it again")
	}
	return nil, errors.Join(err, whole.Close())
}

// entry makes an Entry of a URL and a date as they are written.
func (d *document) entry(line int, text, date string) Entry {
	e := Entry{File: d.place.name, Line: line, Text: strings.TrimSpace(text)}
	e.URL, e.Err = site.ParseURL(e.Text)
	var ok bool
	if e.LastMod, ok = parseTime(date); !ok && !d.noted {
		d.noted = true
		d.Note(d.file.Errorf(line, "the date %.40q cannot be read for certain, so such pages count as undated: write it as 2006-01-31", date))
	}
	return e
}

func (d *document) addPage(e Entry) error {
	d.pages++
	d.pageErr = d.Page(e)
	return d.pageErr
}

func (d *document) addSitemap(e Entry) error {
	if len(d.sitemaps) == maxSitemaps {
		return d.file.Errorf(e.Line, "%w", errTooMany)
	}
	e.Text = fmt.Sprintf("%.100s", e.Text) // only messages need it
	d.sitemaps = append(d.sitemaps, e)
	return nil
}
