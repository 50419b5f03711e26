package batch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/download"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// A Save says where replies' bodies are kept.
type Save struct {
	dir  string  // the template up to the last slash before a hole
	name pattern // the rest
}

// filenameColumn is what {filename} stands for, in an input that has it.
const filenameColumn = optionalMark + "filename"

// ParseSave reads the template of a file's path.
func ParseSave(text string) (*Save, error) {
	if text = filepath.ToSlash(text); text == "" {
		return nil, errors.New("it is empty: write it like 'files/{url.path}'")
	}
	if info, err := os.Stat(text); strings.HasSuffix(text, "/") || err == nil && info.IsDir() {
		text = strings.TrimSuffix(text, "/") + "/{filename}"
	}
	s := &Save{name: split(text)}
	s.dir, s.name[0].text = path.Split(s.name[0].text)
	s.dir = expandHome(cmp.Or(s.dir, "."))
	for _, piece := range s.name {
		if slices.Contains(strings.Split(piece.text, "/"), "..") {
			return nil, errors.New(`".." after a {hole} could leave the folder: remove it`)
		}
	}
	return s, s.name.checkDoubled()
}

// expandHome does what a shell does not do for a path in quotes.
func expandHome(name string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(name, "~/") {
		return filepath.Join(home, name[2:])
	}
	return name
}

// columns returns the holes that are filled from the row. s may be nil.
func (s *Save) columns() (names []string) {
	if s == nil {
		return nil
	}
	for _, name := range s.name.columns() {
		switch name {
		case "url.host", "url.path":
		case "filename":
			names = append(names, filenameColumn)
		default:
			names = append(names, name)
		}
	}
	return names
}

// extraFields returns the fields that a JSON row or a table of requests may have for s, besides its own.
func (s *Save) extraFields() (names []string) {
	for _, name := range s.columns() {
		if key := extraKey(name); !slices.Contains(rowFields[:], key) {
			names = append(names, key)
		}
	}
	return names
}

func extraKey(column string) string { return input.ColumnKey(strings.TrimPrefix(column, optionalMark)) }

// nameFor returns the path in the folder for a row's body. filename is the reply's own.
func (s *Save) nameFor(r *row, filename string) (string, error) {
	var name strings.Builder
	for _, piece := range s.name {
		name.WriteString(piece.text)
		text, err := "", error(nil)
		switch piece.column {
		case "":
		case "url.host":
			text = download.Clean(strings.ToLower(r.url.Host))
		case "url.path":
			text = download.PathOf(r.url)
		case "filename":
			if text = filename; strings.TrimSpace(r.value(filenameColumn)) != "" {
				text, err = cellAsPath(r.value(filenameColumn))
			}
		default:
			text, err = cellAsPath(r.value(piece.column))
		}
		if err != nil {
			return "", fmt.Errorf("--save: {%s} %w", piece.column, err)
		}
		name.WriteString(text)
	}
	if !filepath.IsLocal(name.String()) {
		return "", fmt.Errorf("--save: %.200q cannot be a file in %s: change the row or the template", name.String(), s.dir)
	}
	return download.Shorten(path.Clean(name.String())), nil
}

// cellAsPath lets a cell name folders, but none above its own.
func cellAsPath(cell string) (string, error) {
	parts := strings.Split(strings.ReplaceAll(strings.TrimSpace(cell), `\`, "/"), "/")
	switch {
	case len(parts) == 1 && parts[0] == "":
		return "", errors.New("is empty or missing, so the file would have no name: fill it in, or remove the row")
	case parts[0] == "", slices.Contains(parts, ".."):
		return "", errors.New(`begins with a slash or has ".." in it, so the file could leave its folder: correct it, or remove the row`)
	}
	for i, part := range parts {
		parts[i] = download.Clean(part)
	}
	return path.Join(parts...), nil
}

// OpenFolder readies the folder for saved files, if there is one. The caller holds the job's lock, and later calls [Batch.CloseFolder].
func (b *Batch) OpenFolder(results string) (err error) {
	if s := b.opts.Save; s != nil {
		if b.folder, err = download.Open(s.dir, results); err != nil {
			return &job.StorageError{Path: s.dir, Err: err}
		}
		b.toFolder = download.Relative(filepath.Dir(results), s.dir)
	}
	return nil
}

// CloseFolder follows a run that has ended with the given counts.
func (b *Batch) CloseFolder(counts job.Counts) {
	if b.folder != nil {
		_ = b.folder.Close(counts.Total > 0 && counts.Pending+counts.Failed == 0) // it has nothing left to write
	}
}

// A saving is a row's body on its way to its file.
type saving struct {
	*download.File
	name     string // in the folder, once a reply has been received whole
	hopBegan int64  // the file's size when the row was last sent from its own URL
}

// beginSaving has the call keep its body. A write is not sent if its reply would have nowhere to go.
func (x *exchange) beginSaving(call *heed.Call) error {
	content := x.row.appendContent(nil, isCertain)
	known := content
	if id := x.row.name(); id != "" {
		known = []byte(id)
	}
	owner := download.Owner{Row: fmt.Sprintf("%.8x", sha256.Sum256(known)), Line: x.task.Line, Round: x.task.Round}
	if x.row.method != http.MethodGet && !slices.Contains(x.opts.Save.name.columns(), "filename") {
		name, err := x.fileName("")
		if err = cmp.Or(err, x.folder.Vacant(name, owner)); err != nil {
			return fmt.Errorf("not sent, since %w", err)
		}
	}
	x.saving.File = x.folder.Begin(content, owner, x.row.method == http.MethodGet && x.row.header["Range"] == nil && x.opts.Header["Range"] == nil)
	x.saving.hopBegan, call.Download = x.saving.Size(), x.saving.File
	return nil
}

// fileName returns the path in the folder for the row's body, without any token that is in the URL.
func (x *exchange) fileName(filename string) (string, error) {
	var tokens secret.Scrubber
	for _, v := range x.hidden {
		if v.Kind >= secret.Token {
			tokens.Add(v.Text)
		}
	}
	name, err := x.opts.Save.nameFor(x.row, filename)
	return tokens.Text(name), err
}

// linkExpired reports a reply that turns down a URL that the row was redirected to, and that has
// given part of the file. Such URLs are signed for a few minutes, and the row's own gives a new one.
func (x *exchange) linkExpired(resp *http.Response) bool {
	s := &x.saving
	if s.File == nil || x.chain.Hops == 0 || resp.StatusCode/100 != 4 || s.Takes(resp) || s.Size() <= s.hopBegan {
		return false
	}
	s.hopBegan = s.Size()
	return true
}

// save is [exchange.readBody] for a body that goes to its file as it is.
func (x *exchange) save(resp *http.Response) error {
	if !x.opts.Verbatim {
		x.echoes = x.scrubber
	}
	s, stop := &x.saving, heed.CallFrom(resp.Request.Context()).Stop
	name, err := x.fileName(s.Filename(resp, x.url))
	if err == nil && resp.StatusCode == http.StatusOK && x.row.method == http.MethodGet {
		err = s.Blocked(name, resp.ContentLength)
	}
	if err != nil {
		return err
	}
	hasRanges := resp.StatusCode == http.StatusPartialContent || resp.Header.Get("Accept-Ranges") == "bytes"
	watched, toCome := &watchedBody{Reader: resp.Body}, int64(0)
	watching := *resp
	watching.Body = io.NopCloser(watched)
	err = s.Receive(&watching, func(bytes, left int64) error {
		x.task.Transferred(bytes, left-toCome)
		if toCome = left; s.Size()+left > x.opts.MaxBody {
			return x.tooLarge()
		}
		select {
		case <-stop: // the rest may take hours, and nothing is lost
			if kept, _ := s.Kept(); kept > 0 && hasRanges && left > 0 {
				return heed.ErrStopped
			}
		default:
		}
		return nil
	})
	if x.task.Transferred(0, -toCome); err == nil {
		err = s.Sync()
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk && watched.err == nil {
		return &job.StorageError{Path: x.opts.Save.dir, Err: err}
	} else if err == nil {
		s.name = name
	}
	return cmp.Or(watched.brokeOff(), err)
}

// keep gives a body that was received its name, if the row is done. Any other belongs in the row's result.
func (x *exchange) keep(resp *http.Response, outcome *job.Outcome) {
	s := &x.saving
	if outcome.State != job.Done {
		resp.Body = io.NopCloser(s.Reader())
		x.body, x.bodyErr = x.readBody(resp)
		return
	}
	err := s.Keep(s.name)
	if err != nil && x.row.method != http.MethodGet { // it cannot be had again, or not for free
		if s.name = x.fileStem() + ".bin"; s.Keep(s.name) == nil {
			outcome.Partial, outcome.Err, err = true, fmt.Errorf("saved under another name, since %w", err), nil
			x.CountFailure(x.task.Line, outcome.Err)
		}
	}
	x.body, x.bodyErr = body{file: filepath.ToSlash(filepath.Join(x.toFolder, s.name)), size: s.Size()}, err
}
