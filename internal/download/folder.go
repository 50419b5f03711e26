// Package download keeps replies' bodies as files in a folder. A body that breaks off can be
// gone on with, and no file is replaced unless the same job wrote it.
package download

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/heed/heed/internal/atomicfile"
)

const (
	format     = 1
	partPrefix = ".heed-"
)

// A Folder is where one job saves its files. It is safe for concurrent use.
type Folder struct {
	root *os.Root
	dir  string // as the user named it
	own  string // the job's results, as a path from the folder: all its own files begin so
	job  string // keeps its partial files apart from other jobs'

	mu    sync.Mutex
	log   *os.File
	files map[string]entry // by Name
	parts map[string]entry // by Part
	busy  map[string]bool  // the parts that are open
}

// An entry is a line of the job's log: the first has Format and Job, and each other Part or Name or both.
type entry struct {
	Format int    `json:"format,omitempty"`
	Job    string `json:"job,omitempty"`

	// Part is a partial file, of the version of a body that Validator and Length describe. With Name, it is gone.
	Part      string `json:"part,omitempty"`
	Validator string `json:"validator,omitempty"`
	Length    int64  `json:"length,omitempty"`   // less than zero if unknown
	Filename  string `json:"filename,omitempty"` // from Content-Disposition, which a later part may lack

	// Name is a file that was saved, with the Stamp that it had then. Former is that of
	// the job's file that it replaced, which a kill may have left in place.
	Name   string `json:"name,omitempty"`
	Owner  Owner  `json:"owner,omitzero"`
	Stamp  string `json:"stamp,omitempty"`
	Former string `json:"former,omitempty"`
}

// stampOf returns a file's size and time, or "" for no file.
func stampOf(info fs.FileInfo) string {
	if info == nil {
		return ""
	}
	return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano())
}

// An Owner is the row that a file is for.
type Owner struct {
	Row   string `json:"row"` // a digest
	Line  int    `json:"line"`
	Round int    `json:"round"`
}

// LogPath returns the path of the log that belongs to a results file.
func LogPath(results string) string { return results + ".saved" }

// Open makes dir if need be. The caller holds the lock of the job with the given results, and closes the folder.
func Open(dir, results string) (_ *Folder, err error) {
	f := &Folder{dir: dir, job: rand.Text(), files: map[string]entry{}, parts: map[string]entry{}, busy: map[string]bool{}}
	if err := os.MkdirAll(dir, 0o777); err != nil { //nolint:gosec // the umask decides, as for any download
		return nil, err
	}
	f.own = filepath.ToSlash(filepath.Join(Relative(dir, filepath.Dir(results)), filepath.Base(results)))
	if err := f.load(LogPath(results)); err != nil {
		return nil, err
	}
	if f.root, err = os.OpenRoot(dir); err != nil {
		return nil, errors.Join(err, f.log.Close())
	}
	return f, nil
}

// Relative returns the way from one folder to another.
func Relative(from, to string) string {
	actual := func(dir string) string {
		dir, _ = filepath.Abs(dir) // with no working directory, nothing could have been opened
		resolved, _ := filepath.EvalSymlinks(dir)
		return cmp.Or(resolved, dir)
	}
	way, _ := filepath.Rel(actual(from), actual(to)) // there is none between two drives
	return cmp.Or(way, actual(to))
}

// load reads the log, and writes it anew without the lines that later ones have outdated.
func (f *Folder) load(name string) error {
	text, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range bytes.Lines(text) {
		var e entry
		if json.Unmarshal(line, &e) != nil {
			continue // cut short by a power cut: it costs a download, and replaces nothing
		} else if e.Format > format {
			return fmt.Errorf("%s is from a newer heed: use that one", name)
		}
		f.apply(e)
	}
	var kept bytes.Buffer
	encoder := json.NewEncoder(&kept)
	err = encoder.Encode(entry{Format: format, Job: f.job})
	for _, entries := range []map[string]entry{f.files, f.parts} {
		for _, e := range entries {
			err = cmp.Or(err, encoder.Encode(e))
		}
	}
	if err == nil {
		err = atomicfile.Write(name, &kept)
	}
	if err == nil {
		f.log, err = os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	}
	return err
}

func (f *Folder) apply(e entry) {
	switch {
	case e.Job != "":
		f.job = e.Job
	case e.Name != "":
		delete(f.parts, e.Part)
		e.Part = ""
		f.files[e.Name] = e
	default:
		f.parts[e.Part] = e
	}
}

// note adds to the log. f.mu is held. No line needs a sync, since a lost one only makes the job more careful.
func (f *Folder) note(e entry) error {
	f.apply(e)
	return json.NewEncoder(f.log).Encode(e)
}

// Close closes the folder. If no row is left that could go on with a partial file, it removes those.
func (f *Folder) Close(finished bool) error {
	if finished {
		for part := range f.parts {
			if strings.HasPrefix(part, partPrefix) {
				_ = f.root.Remove(part) // it may be gone
			}
		}
	}
	return errors.Join(f.log.Close(), f.root.Close())
}

// Vacant returns an error unless the owner may write a file of that name.
func (f *Folder) Vacant(name string, owner Owner) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.occupant(name, owner)
	return err
}

// occupant describes what has the name now, if anything. The error says why the owner must not replace it. f.mu is held.
func (f *Folder) occupant(name string, owner Owner) (fs.FileInfo, error) {
	shown := filepath.Join(f.dir, name)
	if lower := strings.ToLower(name); strings.HasPrefix(lower, partPrefix) || strings.HasPrefix(lower+".", strings.ToLower(f.own)+".") {
		return nil, fmt.Errorf("%s is a name that heed needs for the job's own files: give --save a folder of its own", shown)
	}
	info, err := f.root.Lstat(name)
	e := f.files[name]
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("%s cannot be saved (%w): move what is in its way, or change --save", shown, errors.Unwrap(err))
	case !info.Mode().IsRegular() || stampOf(info) != e.Stamp && stampOf(info) != e.Former:
		return info, fmt.Errorf("%s exists, and is not as this job saved it: move it away, or change --save", shown)
	case e.Owner.Row != owner.Row && e.Owner.Round == owner.Round:
		return info, fmt.Errorf("%s is the file of line %d: put what tells the rows apart in --save, such as {url.path} or {id}", shown, e.Owner.Line)
	}
	return info, nil
}

// place gives a partial file, which is whole and on disk, its name. A file that is in the way will do if it has the same bytes.
func (f *Folder) place(part, name string, owner Owner) error {
	info, err := f.root.Stat(part)
	if err != nil {
		return err
	}
	f.mu.Lock()
	there, err := f.occupant(name, owner)
	if err == nil {
		err = f.move(entry{Part: part, Name: name, Owner: owner, Stamp: stampOf(info), Former: stampOf(there)})
	}
	f.mu.Unlock()
	if err != nil {
		if there == nil || !there.Mode().IsRegular() || there.Size() != info.Size() || !f.same(part, name) {
			return err
		}
		return f.root.Remove(part)
	}
	if dir, err := f.root.Open(path.Dir(name)); err == nil {
		_, _ = dir.Sync(), dir.Close() // not every system can sync a folder
	}
	return nil
}

// move notes the name first, so that after a kill the job knows its file. f.mu is held.
func (f *Folder) move(e entry) error {
	if err := f.root.MkdirAll(path.Dir(e.Name), 0o777); err != nil {
		return err
	}
	if err := f.note(e); err != nil {
		return err
	}
	if e.Former == "" {
		// Unlike a rename, a link replaces nothing that another process has just put there. Some file systems have none.
		if err := f.root.Link(e.Part, e.Name); err == nil {
			return f.root.Remove(e.Part)
		} else if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s was made by another process meanwhile: move it away, or change --save", filepath.Join(f.dir, e.Name))
		}
	}
	return f.root.Rename(e.Part, e.Name)
}

func (f *Folder) same(a, b string) bool {
	digest := func(name string) (string, error) {
		file, err := f.root.Open(name)
		if err != nil {
			return "", err
		}
		defer file.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		return string(hash.Sum(nil)), err
	}
	sumA, errA := digest(a)
	sumB, errB := digest(b)
	return errA == nil && errB == nil && sumA == sumB
}
