package anqicms

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/heed/heed/internal/anqicms/source"
)

// A document is a row, and what the rest of its source and earlier runs say about it.
type document struct {
	*source.Document // with no content, which is in the import's spool
	offset, size     int64

	// digest covers all that the row says, its images' bytes included, and rest all but its title.
	digest, rest string
	hasText      bool
	images       map[string]*image    // by the address that the row gives
	links        map[string]*document // likewise, to other rows
	hrefs        []string             // until links is known

	// key is the origin_url that it is sent with, and names its record.
	key string
	// repeat says that an earlier row is the same document.
	repeat bool
	// revision makes the row a new item of the job when the site is to be brought up to it.
	revision int
}

// name is what its owner knows the row by, whatever it says.
func (d *document) name() string { return cmp.Or(d.ID, d.Label) }

// A spool keeps the rows' texts out of memory.
type spool struct {
	file *os.File
	size int64
}

// keep takes the content out of d.
func (s *spool) keep(d *document) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "heed-import-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a kill leaves nothing; Windows refuses
	}
	n, err := s.file.WriteString(d.Form.Get("content"))
	d.offset, d.size, s.size = s.size, int64(n), s.size+int64(n)
	d.Form.Del("content")
	return err
}

// whole returns a copy of the row as it was read.
func (s *spool) whole(d *document) (*source.Document, error) {
	var text strings.Builder
	_, err := io.Copy(&text, io.NewSectionReader(s.file, d.offset, d.size))
	whole := *d.Document
	if whole.Form = maps.Clone(d.Form); d.size > 0 {
		whole.Form.Set("content", text.String())
	}
	return &whole, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = errors.Join(s.file.Close(), os.Remove(s.file.Name()))
	}
}

// measure works out the digests, while the row still has its content.
func (d *document) measure() error {
	form := maps.Clone(d.Form)
	form.Del("title")
	text, err := json.Marshal([]any{form, d.Categories, d.imageDigests()})
	d.rest, d.hasText = source.Digest(string(text)), d.HasText()
	d.digest = source.Digest(d.rest + d.Title())
	return err
}

func (d *document) imageDigests() (digests []string) {
	for _, address := range slices.Sorted(maps.Keys(d.images)) {
		digests = append(digests, d.images[address].digest)
	}
	return digests
}

func (d *document) noticef(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); !slices.Contains(d.Notices, notice) {
		d.Notices = append(d.Notices, notice)
	}
}
