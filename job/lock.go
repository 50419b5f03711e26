package job

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// A Lock keeps a job from running twice at once. A killed holder needs no cleaning up after.
type Lock struct {
	name string
	file *flock.Flock
	self holder
	// killed is the last holder of the file, if it did not release it.
	killed holder
	lease  *lease
}

// A holder is one run. Its lock file and its lease both name it.
type holder struct {
	Token string `json:"token"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	Path  string `json:"path"` // of the lock file
}

func (h holder) String() string {
	if h.PID == 0 {
		return ""
	}
	return fmt.Sprintf("process %d on %q", h.PID, h.Host)
}

// Acquire takes the lock file at path for the named job, or returns a [*LockedError].
func Acquire(path, name string) (*Lock, error) {
	file, err := lockFile(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, badInput(0, "cannot create %s: %w: choose a folder that you can write to", path, withoutPath(err))
	} else if err != nil {
		return nil, storageError(path, err)
	}
	// What the file says is a courtesy: Windows lets nobody read or write it while it is locked.
	var previous holder
	if text, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(text, &previous)
	}
	if file == nil {
		return nil, &LockedError{Name: name, Holder: previous.String()}
	}
	l := &Lock{name: name, file: file, self: holder{Token: rand.Text(), Host: hostname(), PID: os.Getpid(), Path: path}}
	if previous.Host == l.self.Host && previous.Path == path { // else the file was copied here
		l.killed = previous
	}
	if text, err := json.Marshal(l.self); err == nil {
		_ = os.WriteFile(path, text, 0o600)
	}
	return l, nil
}

// lockFile returns nil if another holds the lock.
func lockFile(path string) (*flock.Flock, error) {
	for {
		file := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o600))
		if ok, err := file.TryLock(); !ok {
			return nil, err
		}
		locked, err := file.Stat()
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if named, err := os.Stat(path); err == nil && os.SameFile(locked, named) {
			return file, nil
		}
		// The last holder removed the file between our opening and locking it.
		if err := file.Close(); err != nil {
			return nil, err
		}
	}
}

// Check returns [ErrLockLost] if it is no longer safe to send a write: another
// host has taken the lease, or may have, since the store has been out of reach
// for as long as a lease lasts. It suits [heed.Call.BeforeSend].
func (l *Lock) Check() error { return l.check(true) }

// check lets a request that is safe to repeat go on while the store is out of reach.
func (l *Lock) check(unrepeatable bool) error {
	if l.lease == nil {
		return nil
	}
	return l.lease.check(unrepeatable)
}

// taken reports that another host is known to have taken the lease.
func (l *Lock) taken() bool { return l.lease != nil && l.lease.taken.Load() }

// Release gives up the lock.
func (l *Lock) Release() {
	if l.lease != nil {
		l.lease.release()
		l.lease = nil
	}
	if l.file.Locked() {
		_ = os.Remove(l.file.Path()) // while it is still ours; Windows refuses, and it stays
		_ = l.file.Close()
	}
}

func hostname() string {
	name, _ := os.Hostname() // only ever shown, or compared along with a token
	return name
}
