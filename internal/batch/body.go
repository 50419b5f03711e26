package batch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
)

// maxInline is the size of the largest body that goes into the results file itself.
const maxInline = 1 << 20

var errBrokeOff = errors.New("the reply's body broke off")

// A body is what was kept of a reply's: its text, or the file that holds it.
type body struct {
	text   []byte
	raw    []byte // text as it came
	isJSON bool   // by its Content-Type
	file   string // from the results file's folder
	size   int64
}

// readBody reads resp's body in bounded memory, less any credential that it echoes.
func (x *exchange) readBody(resp *http.Response) (body, error) {
	if x.hideInLink(resp.Header); !x.opts.Verbatim {
		x.echoes = x.scrubber
	}
	echoes := &x.echoes
	if resp.ContentLength > x.opts.MaxBody && x.row.method != http.MethodHead {
		return body{}, x.tooLarge()
	}
	watched := &watchedBody{Reader: resp.Body}
	src := &io.LimitedReader{R: watched, N: x.opts.MaxBody + 1}

	mediaType, _, _ := strings.Cut(strings.ToLower(resp.Header.Get("Content-Type")), ";")
	kept := body{isJSON: strings.HasSuffix(mediaType, "json")}
	start, err := io.ReadAll(io.LimitReader(src, maxInline+1))
	mayBeJSON := kept.isJSON || bytes.IndexAny(bytes.TrimLeft(start[:min(len(start), 512)], " \t\r\n"), "{[") == 0
	if err == nil && len(start) <= maxInline && isText(start, mediaType) {
		kept.raw, kept.text = start, echoes.Body(start, mayBeJSON)
	} else if err == nil {
		kept.file, kept.size, err = x.saveBody(echoes.Reader(io.MultiReader(bytes.NewReader(start), src), mayBeJSON), mediaType,
			func() bool { return src.N > 0 })
	}
	switch {
	case watched.err != nil:
		return body{}, watched.brokeOff()
	case src.N == 0:
		return body{}, x.tooLarge()
	case err != nil:
		return body{}, &job.StorageError{Path: x.opts.Bodies, Err: err}
	}
	return kept, nil
}

func (x *exchange) tooLarge() error {
	return fmt.Errorf("the reply's body is larger than the limit of %d bytes: raise --max-body", x.opts.MaxBody)
}

func isText(data []byte, mediaType string) bool {
	kind, subtype, _ := strings.Cut(mediaType, "/")
	if kind == "image" || kind == "audio" || kind == "video" || subtype == "pdf" {
		return len(data) == 0
	}
	return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0
}

// saveBody writes src to a file, which is on disk before the ledger can name
// it. It keeps the file only if whole, asked at the end, says so.
func (x *exchange) saveBody(src io.Reader, mediaType string, whole func() bool) (name string, size int64, err error) {
	if err := os.MkdirAll(x.opts.Bodies, 0o700); err != nil {
		return "", 0, err
	}
	// The same item has the same partial file, so a killed run leaves nothing that the next does not replace.
	partial := filepath.Join(x.opts.Bodies, x.fileStem()+".part")
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(partial)
	size, err = io.Copy(file, src)
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil || !whole() {
		return "", 0, err
	}
	name = x.fileStem() + cmp.Or(extensions[mediaType], ".bin")
	return filepath.Base(x.opts.Bodies) + "/" + name, size, os.Rename(partial, filepath.Join(x.opts.Bodies, name))
}

// extensions is a fixed list, so that no server can choose one that a system would run.
var extensions = map[string]string{
	"application/json": ".json", "application/pdf": ".pdf", "application/xml": ".xml", "application/zip": ".zip", "application/gzip": ".gz",
	"text/csv": ".csv", "text/html": ".html", "text/plain": ".txt", "text/xml": ".xml",
	"image/gif": ".gif", "image/jpeg": ".jpg", "image/png": ".png", "image/svg+xml": ".svg", "image/webp": ".webp",
	"audio/mpeg": ".mp3", "audio/wav": ".wav", "video/mp4": ".mp4",
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN_]+`)

// fileStem names a body's file after its item. The digest keeps apart ids that
// differ only in case or punctuation, and rows that come to stand on one line.
func (x *exchange) fileStem() string {
	named := fmt.Appendf(nil, "%s\n%d\n", x.task.ID, x.task.Page)
	if x.task.Alternate { // the last round's results still name the other file
		named = append(named, '\n')
	}
	digest := sha256.Sum256(x.row.appendContent(named, isCertain))
	readable := strings.Trim(unsafeInName.ReplaceAllString(fmt.Sprintf("%.40s", x.task.ID), "-"), "-")
	return fmt.Sprintf("%s-%x", cmp.Or(readable, "item"), digest[:8])
}

// A watchedBody remembers why reading it failed.
type watchedBody struct {
	io.Reader
	err error
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

// brokeOff says how the body broke off, or returns nil.
func (w *watchedBody) brokeOff() error {
	switch {
	case w.err == nil:
		return nil
	case errors.Is(w.err, wire.ErrStalled):
		return fmt.Errorf("%w: nothing more arrived within --timeout", errBrokeOff)
	}
	return fmt.Errorf("%w: %v", errBrokeOff, w.err) //nolint:errorlint // the cause must not pass for the run's own
}
