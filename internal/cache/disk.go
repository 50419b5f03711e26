package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// formatDir holds all that the cache writes. Another format gets another
	// folder, and nothing else in the user's folder is ever removed.
	formatDir = "heed-cache-1"
	// smallestCharge keeps tiny entries from piling up by the million.
	smallestCharge = 1 << 10
	// lockPatience is how long a reply waits to be stored behind another process.
	lockPatience = 5 * time.Second
	// abandonedAfter is the age at which a temporary file must be a dead process's.
	abandonedAfter = time.Hour
)

// A disk is a folder of entries, within a size limit that holds across processes.
// Entries appear by renaming, so readers take no lock.
type disk struct {
	dir  string
	max  int64
	warn func(error)

	tidied sync.Once

	mu    sync.Mutex // a flock does not exclude goroutines
	lock  *flock.Flock
	stuck bool
}

func newDisk(dir string, maxBytes int64, warn func(error)) *disk {
	dir = filepath.Join(dir, formatDir)
	var warned sync.Once
	return &disk{
		dir: dir, max: maxBytes, warn: func(err error) { warned.Do(func() { warn(err) }) },
		lock: flock.New(filepath.Join(dir, "lock")),
	}
}

// stem is how the names of a resource's entries begin.
func stem(resource digest) string { return fmt.Sprintf("%02x/%x-", resource[0], resource) }

func (k key) name() string { return fmt.Sprintf("%s%x", stem(k.resource), k.variant) }

// open returns the entry for k, which can be read until ctx ends, or nil.
func (d *disk) open(ctx context.Context, k key) *entry {
	// On Windows, only a file opened in a root can be replaced or removed meanwhile.
	file, err := os.OpenInRoot(d.dir, k.name())
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { file.Close() })
	_ = os.Chtimes(filepath.Join(d.dir, k.name()), time.Time{}, time.Now()) // marks it as recently used
	size, _ := file.Seek(0, io.SeekEnd)
	e, _ := readEntry(file, size) // a damaged one is fetched again
	return e
}

// remove removes the entries whose names match a pattern.
func (d *disk) remove(pattern string) {
	d.eachFile(pattern, func(path string, _ fs.FileInfo) { os.Remove(path) })
}

func (d *disk) save(k key, rec record, body io.Reader) {
	d.tidied.Do(d.removeAbandoned)
	if err := d.trySave(k, rec, body); err != nil {
		d.warn(err)
	}
}

func (d *disk) trySave(k key, rec record, body io.Reader) error {
	path, tmp := filepath.Join(d.dir, k.name()), filepath.Join(d.dir, "tmp")
	for _, dir := range []string{tmp, filepath.Dir(path)} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	file, err := os.CreateTemp(tmp, "")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(writeEntry(file, rec, body), file.Close()); err != nil {
		return err
	}

	charge := chargeFor(file.Name())
	if charge > d.max {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.lockFolder(); err != nil {
		return err
	}
	defer d.lock.Close()
	if err := d.makeRoom(charge, path); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (d *disk) lockFolder() error {
	// Once a holder has proved stuck (suspended, say), one try is enough until it lets go.
	locked, err := d.lock.TryLock()
	if !locked && !d.stuck {
		ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
		defer cancel()
		locked, err = d.lock.TryLockContext(ctx, time.Millisecond)
	}
	if d.stuck = !locked; d.stuck {
		return fmt.Errorf("cannot lock %s: %w", d.lock.Path(), cmp.Or(err, context.DeadlineExceeded))
	}
	return nil
}

// makeRoom charges for an entry that is about to replace path, evicting others
// if need be. The count on disk may run high, since removals are not subtracted
// and a process may die before its rename; that only brings a recount forward.
func (d *disk) makeRoom(charge int64, path string) error {
	// It is overwritten in place: ext4 flushes a file that is truncated and written again.
	usage, err := os.OpenFile(filepath.Join(d.dir, "usage"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer usage.Close()
	digits := make([]byte, 20)
	_, _ = usage.ReadAt(digits, 0) // too few will not parse
	used, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil || used < 0 || used-chargeFor(path)+charge > d.max {
		// Going a tenth below the limit spreads the cost of a recount over many entries.
		used = d.evictDownTo(d.max - d.max/10 - charge)
	}
	_, err = usage.WriteAt(fmt.Appendf(nil, "%020d", used-chargeFor(path)+charge), 0)
	return err
}

func chargeFor(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return max(info.Size(), smallestCharge)
}

// evictDownTo removes the entries used longest ago, and returns the size of the rest.
func (d *disk) evictDownTo(target int64) (used int64) {
	type stored struct {
		path           string
		charge, usedAt int64
	}
	var all []stored
	d.eachFile("??/*", func(path string, info fs.FileInfo) {
		all = append(all, stored{path, max(info.Size(), smallestCharge), info.ModTime().UnixNano()})
		used += all[len(all)-1].charge
	})
	slices.SortFunc(all, func(a, b stored) int { return cmp.Compare(a.usedAt, b.usedAt) })
	for _, s := range all {
		if used > target && os.Remove(s.path) == nil {
			used -= s.charge
		}
	}
	return used
}

func (d *disk) removeAbandoned() {
	d.eachFile("tmp/*", func(path string, info fs.FileInfo) {
		if time.Since(info.ModTime()) > abandonedAfter {
			os.Remove(path)
		}
	})
}

// eachFile visits the files that match a pattern.
func (d *disk) eachFile(pattern string, visit func(path string, info fs.FileInfo)) {
	names, _ := fs.Glob(os.DirFS(d.dir), pattern)
	for _, name := range names {
		path := filepath.Join(d.dir, name)
		if info, err := os.Stat(path); err == nil {
			visit(path, info)
		}
	}
}
