package export

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/heed/heed/internal/input"
)

// WriteFile gives path what write writes, whole or not at all. It replaces only
// a file that it wrote and that nobody has changed: the name most easily typed by
// mistake is that of the job's input, and an earlier table may have notes in it by now.
// It knows its own by their digests, which it keeps in a hidden file beside them.
func WriteFile(path string, format Format, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir, name := filepath.Split(path)
	stamp := filepath.Join(dir, "."+name+".heed")
	if _, err := replaceable(path, stamp); err != nil {
		return err
	}
	file, err := os.CreateTemp(cmp.Or(dir, "."), "."+name+".new-")
	if err != nil {
		return &input.Error{File: path, Err: fmt.Errorf("cannot be written: %w", errors.Unwrap(err))}
	}
	defer os.Remove(file.Name())
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	digest := sha256.New()
	out := io.MultiWriter(file, digest)
	if format == CSV {
		_, err = io.WriteString(out, byteOrderMark) // without it, Excel reads the system's legacy encoding
	}
	if err = cmp.Or(err, write(out), file.Sync(), file.Close()); err != nil {
		return err
	}
	old, err := replaceable(path, stamp) // it may have been saved meanwhile
	if err != nil {
		return err
	}
	// With both digests, a kill before the rename leaves the old file known too.
	if err := os.WriteFile(stamp, fmt.Appendf(nil, "heed-export 1 %x %s\n", digest.Sum(nil), old), 0o600); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// replaceable returns the digest of the file at path, or "" if there is none.
func replaceable(path, stamp string) (string, error) {
	refusal := &input.Error{File: path, Err: errors.New("already exists, and is not as 'heed export' left it: remove it, or give another name")}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err == nil && !info.Mode().IsRegular() {
		return "", refusal
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return "", err
	}
	sum := fmt.Sprintf("%x", digest.Sum(nil))
	if known, _ := os.ReadFile(stamp); !strings.Contains(string(known), sum) {
		return "", refusal
	}
	return sum, nil
}
