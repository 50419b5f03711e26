// Package atomicfile replaces a file in one step, which a kill or a power cut leaves done or undone.
package atomicfile

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Replace gives path what write writes. A new file is private, and an old one
// keeps its mode. The caller holds a lock that covers path.
func Replace(path string, write func(*bufio.Writer) error) error {
	temp := freeTemp(path)
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	out := bufio.NewWriterSize(file, 256<<10)
	if err = write(out); err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Windows cannot, and need not
		_ = dir.Close()
	}
	return nil
}

// Write is [Replace] with all that contents holds.
func Write(path string, contents io.Reader) error {
	return Replace(path, func(out *bufio.Writer) error {
		_, err := io.Copy(out, contents)
		return err
	})
}

// Copy is [Replace] with the contents of the file from.
func Copy(from, to string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return Write(to, file)
}

// Link is [Copy] for files that are never changed in place. It takes no room where the file system has hard links.
func Link(from, to string) error {
	temp := freeTemp(to)
	if os.Link(from, temp) != nil {
		return Copy(from, to)
	}
	defer os.Remove(temp) // a rename between two names of one file leaves both
	return os.Rename(temp, to)
}

// freeTemp returns the name under which path is made ready, and removes what a killed run left there.
func freeTemp(path string) string {
	temp := path + ".heed-new"
	_ = os.Remove(temp)
	return temp
}
