// Package upload makes requests' bodies from files, which are read afresh for each attempt and never held in memory.
package upload

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A Path names a file.
type Path struct {
	// Dir is the folder that Name cannot leave, even by a link. If it is empty, Name is the user's own and may be anywhere.
	Dir, Name string
}

func (p Path) String() string { return filepath.Join(p.Dir, p.Name) }

// Within returns the path that a cell gives, which must lie in dir.
func Within(dir, cell string) (Path, error) {
	name := filepath.FromSlash(strings.ReplaceAll(strings.TrimSpace(cell), `\`, "/")) // as a sheet from Windows has it
	if name == "" {
		return Path{}, errors.New("the file's path is empty: fill it in, or remove the row")
	}
	if whole, err := filepath.Abs(dir); err == nil && filepath.IsAbs(name) {
		inside, _ := filepath.Rel(whole, name) // on another drive there is none
		name = cmp.Or(inside, name)
	}
	if !filepath.IsLocal(name) {
		return Path{}, fmt.Errorf("%.200q is outside the folder %s, which no row's path may leave: move the file into it", cell, dir)
	}
	return Path{dir, filepath.Clean(name)}, nil
}

func (p Path) open() (*os.File, fs.FileInfo, error) {
	stat, open := os.Stat, os.Open
	if p.Dir != "" {
		root, err := os.OpenRoot(p.Dir)
		if err != nil {
			return nil, nil, p.explain(err)
		}
		defer root.Close()
		stat, open = root.Stat, root.Open
	}
	info, err := stat(p.Name) // first, since opening a pipe would wait
	if err != nil {
		return nil, nil, p.explain(err)
	} else if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%.200q is a folder, a pipe or a device: name a file", p)
	}
	file, err := open(p.Name)
	return file, info, p.explain(err)
}

func (p Path) explain(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the file %.200q cannot be read (%w): correct its path, or remove the row", p, cause.Err)
	}
	return err
}

// A File is one as it was when the run first read it.
type File struct {
	Path
	Size     int64
	Digest   [sha256.Size]byte
	modified time.Time
}

// Files reads each file once in a run. It is safe for concurrent use.
type Files struct{ read sync.Map }

// Get returns the file at p.
func (files *Files) Get(p Path) (*File, error) {
	known, _ := files.read.LoadOrStore(p, sync.OnceValues(func() (*File, error) {
		file, info, err := p.open()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		hash := sha256.New()
		size, err := io.Copy(hash, file)
		return &File{p, size, [sha256.Size]byte(hash.Sum(nil)), info.ModTime()}, p.explain(err)
	}))
	return known.(func() (*File, error))()
}

// mediaType goes by the extension. It has no charset, which only the file's maker knows.
func (f *File) mediaType() string {
	kind, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(f.Name)), ";")
	return cmp.Or(kind, "application/octet-stream")
}

// reopen opens the file, provided that it is still the one that its row is known by.
func (f *File) reopen() (*os.File, error) {
	file, _, err := f.open()
	if err == nil {
		if err = f.unchanged(file); err != nil {
			file.Close()
		}
	}
	return file, err
}

func (f *File) unchanged(file *os.File) error {
	info, err := file.Stat()
	if err == nil && (info.Size() != f.Size || !info.ModTime().Equal(f.modified)) {
		return fmt.Errorf("the file %.200q has changed since the run began: run the job again, with --retry-failed", f.Path)
	}
	return err
}
