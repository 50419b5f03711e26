package download

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"
)

// A File is one body on its way to disk. It is a [heed.Download].
type File struct {
	folder *Folder
	owner  Owner
	// version is the partial file's entry, and size how much that holds.
	version entry
	size    int64
	file    *os.File // nil until a reply is written

	resumes    bool
	unfinished bool
}

// Errors of [File.Receive] after which the body is asked for again.
var (
	ErrOtherPart = errors.New("the server sent another part of the file than was asked for")
	ErrShort     = errors.New("the server sent only a part of the file")
)

// Begin returns the file for a request, with whatever an earlier try has left of it. request describes that, without
// credentials. Unless resumes is set, each reply is taken for the whole body. The caller closes the file.
func (f *Folder) Begin(request []byte, owner Owner, resumes bool) *File {
	f.mu.Lock()
	defer f.mu.Unlock()
	part := ""
	for twin := 0; part == "" || f.busy[part]; twin++ { // an input may have one row twice
		part = fmt.Sprintf("%s%.12x.part", partPrefix, sha256.Sum256(fmt.Appendf(nil, "%s %s %d %s", f.job, owner.Row, twin, request)))
	}
	f.busy[part] = true
	d := &File{folder: f, owner: owner, version: f.parts[part], resumes: resumes}
	if d.version.Part = part; d.version.Validator != "" {
		if info, err := f.root.Lstat(part); err == nil && info.Mode().IsRegular() {
			d.size = info.Size()
		}
	}
	return d
}

// Size returns how many bytes it holds.
func (d *File) Size() int64 { return d.size }

// Kept implements [heed.Download].
func (d *File) Kept() (bytes int64, validator string) {
	switch v := d.version; {
	case !d.resumes || v.Validator == "":
		return 0, ""
	case v.Length > 0: // no range begins at the end, and only a reply shows that the file is unchanged
		return min(d.size, v.Length-1), v.Validator
	default:
		return d.size, v.Validator
	}
}

// Unfinished implements [heed.Download].
func (d *File) Unfinished() (unfinished bool) {
	unfinished, d.unfinished = d.unfinished, false // the next reply may not be for Receive
	return unfinished
}

// Takes reports whether resp is for [File.Receive].
func (d *File) Takes(resp *http.Response) bool {
	kept, _ := d.Kept()
	return resp.StatusCode/100 == 2 && resp.StatusCode != http.StatusNoContent || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable && kept > 0
}

// Filename returns the name that a reply from u gives the file, or else the end of u's path.
// A server chooses it, so it has no folder and is never that of a hidden file.
func (d *File) Filename(resp *http.Response, u *url.URL) string {
	name := cmp.Or(d.given(resp), path.Base(PathOf(u)))
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		return "_" + rest
	}
	return name
}

func (d *File) given(resp *http.Response) string {
	name := nameIn(resp.Header.Get("Content-Disposition"))
	if name == "" && resp.StatusCode == http.StatusPartialContent {
		return d.version.Filename
	}
	return name
}

// Receive writes a reply's body, and calls arrived with each piece's size and with how much is known to be left.
// An error from that ends it. One from the disk is an [*fs.PathError].
func (d *File) Receive(resp *http.Response, arrived func(bytes, left int64) error) (err error) {
	defer func() {
		d.unfinished = d.resumes && (errors.Is(err, ErrOtherPart) || errors.Is(err, ErrShort))
	}()
	from, version := int64(0), entry{Part: d.version.Part, Length: resp.ContentLength}
	if d.resumes {
		version.Validator, version.Filename = validatorOf(resp.Header), d.given(resp)
	}
	if d.resumes && (resp.StatusCode == http.StatusPartialContent || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable) {
		var fits bool
		if from, fits = d.fit(resp, &version); !fits {
			d.version.Validator = ""
			return ErrOtherPart
		}
	}
	if err := d.rewind(from, version); err != nil {
		return err
	}
	_, err = io.Copy(writerFunc(func(p []byte) (int, error) {
		n, err := d.file.Write(p)
		d.size += int64(n)
		return n, cmp.Or(err, arrived(int64(n), max(version.Length-d.size, 0)))
	}), resp.Body)
	if err == nil && d.size < version.Length {
		return ErrShort
	}
	return err
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(p []byte) (int, error) { return write(p) }

// fit returns where a partial reply begins, and completes its version. It must be the start of the
// file, or join on to what is kept of the same version: some servers and caches ignore If-Range.
func (d *File) fit(resp *http.Response, version *entry) (from int64, fits bool) {
	var last int64
	version.Length = -1
	// The length may be a star.
	if n, _ := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &from, &last, &version.Length); n < 2 || from < 0 {
		return 0, false
	}
	if from == 0 {
		return 0, true
	}
	kept, validator := d.Kept()
	now := resp.Header.Get("Last-Modified")
	if _, err := http.ParseTime(validator); err != nil {
		now = resp.Header.Get("ETag")
	}
	sameLength := version.Length < 0 || d.version.Length < 0 || version.Length == d.version.Length
	version.Validator, version.Length = validator, max(version.Length, d.version.Length)
	return from, from <= kept && sameLength && (now == "" || now == validator)
}

// validatorOf returns what can stand in If-Range (RFC 9110, section 13.1.5), or "".
func validatorOf(header http.Header) string {
	if tag := header.Get("ETag"); tag != "" && !strings.HasPrefix(tag, "W/") {
		return tag
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if sent, noDate := http.ParseTime(header.Get("Date")); err != nil || noDate == nil && sent.Sub(modified) < time.Second {
		return "" // it could change again within the same second
	}
	return header.Get("Last-Modified")
}

// rewind readies the partial file for a version's bytes from the given place.
func (d *File) rewind(from int64, version entry) (err error) {
	f := d.folder
	if d.file == nil && from == 0 {
		// A kill may have left it as a second name of the saved file, which must not be written through it.
		if err := f.root.Remove(version.Part); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		d.size = 0
	}
	if d.file == nil {
		if d.file, err = f.root.OpenFile(version.Part, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
			return err
		}
	}
	// One version's bytes are gone from the disk before another's validator can be on it.
	if d.size > from {
		if err := cmp.Or(d.file.Truncate(from), d.file.Sync()); err != nil {
			return err
		}
	}
	if _, err = d.file.Seek(from, io.SeekStart); err == nil && version != d.version {
		f.mu.Lock()
		defer f.mu.Unlock()
		err = f.note(version)
	}
	d.size, d.version = from, version
	return err
}

// Blocked returns the error that [File.Keep] is sure to give for a body of the given length, if there is one.
func (d *File) Blocked(name string, length int64) error {
	d.folder.mu.Lock()
	defer d.folder.mu.Unlock()
	there, err := d.folder.occupant(name, d.owner)
	if there != nil && there.Mode().IsRegular() && (length < 0 || length == there.Size()) {
		return nil // it may have the same bytes
	}
	return err
}

// Sync puts what was received on disk.
func (d *File) Sync() error { return d.file.Sync() }

// Keep gives the body, which is whole and synced, its name in the folder.
func (d *File) Keep(name string) error {
	d.file.Close() // Windows renames no file that is open
	return d.folder.place(d.version.Part, name, d.owner)
}

// Reader returns what was received. Closing the file then removes it.
func (d *File) Reader() io.Reader {
	d.version.Validator = ""
	return io.NewSectionReader(d.file, 0, d.size)
}

// Close leaves the partial file only if a later try can go on with it.
func (d *File) Close() {
	if d.file != nil {
		d.file.Close()
	}
	if kept, _ := d.Kept(); kept == 0 {
		_ = d.folder.root.Remove(d.version.Part) // there may be none
	}
	d.folder.mu.Lock()
	defer d.folder.mu.Unlock()
	delete(d.folder.busy, d.version.Part)
}
