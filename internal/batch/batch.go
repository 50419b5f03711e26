// Package batch turns a file of requests into a job's items, sends each, and
// turns its reply into a result.
package batch

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/download"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/paging"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/upload"
	"github.com/heed/heed/internal/wire"
)

// Options say how a file's rows become requests, and what is kept of the replies.
type Options struct {
	// Base, unless nil, is where relative URLs go.
	Base *url.URL
	// Header is added to each row that has no such header. A credential in it
	// goes only to Base's origin or, without a Base, to the input's only origin.
	Header http.Header
	// HeaderNames spell the names in Header and in Template as the user did.
	HeaderNames []string
	// Template, unless nil, makes a request from each row of a table.
	Template *Template
	// Sheet names a workbook's sheet.
	Sheet string
	// Check, unless nil, finds out what became of uncertain writes.
	Check *Check
	// Paging says how to go from page to page. OnForm, unless nil, is told of the first known form that is found.
	Paging paging.Settings
	OnForm func(description string)
	// Since and Poll are nil unless they are wanted.
	Since *paging.Since
	Poll  *Poll

	Transport *heed.Transport
	// Authorize adds the credentials that are configured for a request's API.
	Authorize func(*http.Request) (*http.Request, error)

	// Bodies is the folder for bodies that are too large or not text.
	Bodies string
	// Save, unless nil, keeps each body that succeeds as a file of its own.
	Save *Save
	// Folder is the input's, from which rows name the files that they send.
	Folder string
	// MaxBody is the size in bytes of the largest body that is kept.
	MaxBody int64
	// Verbatim keeps the credentials that replies echo or hand out.
	Verbatim bool
}

// A Batch is one run over one file.
type Batch struct {
	opts       Options
	givenBase  *url.URL // opts.Base before [aswritten.KeepEscapes]
	credential string   // the name of a header in opts.Header that carries one
	extra      []string // see [Save.extraFields]

	files    upload.Files
	folder   *download.Folder // nil unless bodies are being saved
	toFolder string           // the way there from the results' folder

	// What reading the input finds out, before any handler runs.
	home     string         // the origin that credentials in opts.Header are for
	template *boundTemplate // nil unless rows are a table's cells
	table    *input.Table   // nil unless the input is one
	census   census

	toldForm atomic.Bool
	shown    sync.Map // the claims that the check has borne out

	mu      sync.Mutex
	found   Findings
	resends map[string]int // by item, after a check found it missing
}

// New returns a batch with the given options.
func New(opts Options) *Batch {
	b := &Batch{opts: opts, credential: credentialIn(opts.Header), resends: map[string]int{}}
	if opts.Template != nil {
		b.template = opts.Template.bind(opts.Check, opts.Save.columns()...)
	} else {
		b.extra = opts.Save.extraFields()
	}
	if opts.Base != nil {
		b.home, b.givenBase, b.opts.Base = secret.Origin(opts.Base), opts.Base, new(*opts.Base)
		aswritten.KeepEscapes(b.opts.Base)
	}
	return b
}

// checkLine returns a line's row, and the request that it makes. After the
// first line it is safe for concurrent use.
func (b *Batch) checkLine(f *input.File, line int, data []byte) (row, *http.Request, error) {
	r, err := b.parse(data)
	if err == nil {
		err = b.admit(&r)
	}
	if err != nil {
		return r, nil, f.Errorf(line, "%w", err)
	}
	req, err := b.opts.Authorize(b.request(context.Background(), &r))
	return r, req, err
}

// parse reads an item's data.
func (b *Batch) parse(data []byte) (r row, err error) {
	if b.template != nil {
		r, err = b.template.expand(string(data), b.opts.Base, pattern.fill)
	} else {
		r, err = parseRow(data, b.opts.Base, b.extra...)
	}
	if err == nil {
		err = b.attach(&r)
	}
	return r, err
}

// admit checks a row against the options.
func (b *Batch) admit(r *row) error {
	if b.credential != "" {
		switch origin := secret.Origin(r.url); {
		case b.home == "":
			b.home = origin
		case origin == b.home:
		case b.opts.Base != nil:
			b.note(func(f *Findings) { f.Elsewhere++ })
		default:
			return fmt.Errorf("this row is for %s and earlier ones are for %s, so it is not clear whose the %s header is: "+
				"name its host with --base-url, or give each host's credential in heed.toml", origin, b.home, b.credential)
		}
	}
	if b.opts.Save != nil {
		if _, err := b.opts.Save.nameFor(r, "{filename}"); err != nil {
			return err
		}
	}
	if b.opts.Check != nil && !wire.Reads(r.method) {
		_, err := b.checkRow(r)
		return err
	}
	return nil
}
