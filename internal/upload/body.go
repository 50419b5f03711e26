package upload

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// askFirst is the size above which a body waits for 100 Continue. A server that refuses one
// while it is still being sent often drops the connection, which would leave the write uncertain.
const askFirst = 1 << 20

// A Field is a part of a form: a file, or else text.
type Field struct {
	Name, Text string
	File       *File
	// Filename and Type, unless empty, replace those that the file's path gives.
	Filename, Type string
}

// A Body is text and files, one after another.
type Body struct {
	// Summary stands for it in a row's identity. It is written as a form, with a digest for each file.
	Summary string

	pieces    []piece
	mediaType string
	boundary  string
}

// A piece is some text, and then a file unless that is nil.
type piece struct {
	text []byte
	file *File
}

// Whole returns the body that is one file.
func Whole(f *File) *Body {
	return &Body{Summary: fmt.Sprintf("sha256=%x", f.Digest), pieces: []piece{{file: f}}, mediaType: f.mediaType()}
}

// quoted escapes a name as browsers do.
var quoted = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, `\\`)

// Form returns a multipart form. The same fields give the same bytes, as a repeat under an idempotency key needs.
func Form(fields []Field) *Body {
	var summary []string
	for i, field := range fields {
		if f := field.File; f != nil {
			fields[i].Filename, fields[i].Type = cmp.Or(field.Filename, filepath.Base(f.Name)), cmp.Or(field.Type, f.mediaType())
			summary = append(summary, fmt.Sprintf("%s=@%s&sha256=%x", url.QueryEscape(field.Name), url.QueryEscape(fields[i].Filename), f.Digest))
		} else {
			summary = append(summary, url.QueryEscape(field.Name)+"="+url.QueryEscape(field.Text))
		}
	}
	b := &Body{Summary: strings.Join(summary, "&"), mediaType: "multipart/form-data"}
	b.boundary = fmt.Sprintf("%.20x", sha256.Sum256([]byte(b.Summary))) // no part can hold a digest of itself

	var text bytes.Buffer // which takes every write
	form := multipart.NewWriter(&text)
	_ = form.SetBoundary(b.boundary) // hex digits are allowed
	for _, field := range fields {
		disposition := `form-data; name="` + quoted.Replace(field.Name) + `"`
		if field.Filename != "" {
			disposition += `; filename="` + quoted.Replace(field.Filename) + `"`
		}
		header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
		if field.Type != "" {
			header.Set("Content-Type", field.Type)
		}
		part, _ := form.CreatePart(header)
		if _, _ = io.WriteString(part, field.Text); field.File != nil {
			b.pieces = append(b.pieces, piece{slices.Clone(text.Bytes()), field.File})
			text.Reset()
		}
	}
	_ = form.Close()
	b.pieces = append(b.pieces, piece{text: text.Bytes()})
	return b
}

// Attach makes b the body of req. No file is opened until it is read.
func (b *Body) Attach(req *http.Request) {
	kind := req.Header.Get("Content-Type")
	if b.boundary != "" { // commands copied from curl name the type, and leave the boundary out
		given, params, err := mime.ParseMediaType(kind)
		if err != nil || !strings.HasPrefix(given, "multipart/") {
			given, params = b.mediaType, map[string]string{}
		}
		params["boundary"] = b.boundary
		kind = mime.FormatMediaType(given, params)
	}
	req.Header.Set("Content-Type", cmp.Or(kind, b.mediaType))

	for _, p := range b.pieces {
		if req.ContentLength += int64(len(p.text)); p.file != nil {
			req.ContentLength += p.file.Size
		}
	}
	switch expect := req.Header["Expect"]; {
	case expect == nil && req.ContentLength > askFirst:
		req.Header.Set("Expect", "100-continue")
	case expect != nil && expect[0] == "":
		req.Header.Del("Expect")
	}
	if req.ContentLength > 0 {
		req.Body = &reader{pieces: slices.Clone(b.pieces)}
		req.GetBody = func() (io.ReadCloser, error) { return &reader{pieces: slices.Clone(b.pieces)}, nil }
	}
}

// Check returns an error if one of its files has changed or gone.
func (b *Body) Check() error {
	for _, p := range b.pieces {
		if p.file != nil {
			file, err := p.file.reopen()
			if err != nil {
				return err
			}
			file.Close()
		}
	}
	return nil
}

// A reader has one file open at a time. net/http may close it during a read.
type reader struct {
	mu     sync.Mutex
	pieces []piece
	open   *os.File
	left   int64 // of open
	closed bool
}

func (r *reader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n == 0 && err == nil && len(p) > 0 {
		switch {
		case r.closed:
			err = os.ErrClosed
		case len(r.pieces) == 0:
			err = io.EOF
		case len(r.pieces[0].text) > 0:
			n = copy(p, r.pieces[0].text)
			r.pieces[0].text = r.pieces[0].text[n:]
		case r.pieces[0].file == nil:
			r.pieces = r.pieces[1:]
		default:
			n, err = r.readFile(r.pieces[0].file, p)
		}
	}
	return n, err
}

// readFile holds back the last bytes of a file that has changed meanwhile, so that no server gets a whole body that is a mixture.
func (r *reader) readFile(f *File, p []byte) (n int, err error) {
	if r.open == nil {
		if r.open, err = f.reopen(); err != nil {
			return 0, err
		}
		r.left = f.Size
	}
	n, err = io.ReadFull(r.open, p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); r.left > 0 && err == nil {
		return n, nil
	}
	if err = cmp.Or(f.unchanged(r.open), err, r.open.Close()); err != nil {
		return 0, err
	}
	r.open, r.pieces = nil, r.pieces[1:]
	return n, nil
}

func (r *reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.open != nil {
		r.open.Close()
	}
	return nil
}
