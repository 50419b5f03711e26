package token

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A record is what the processes of one client share.
type record struct {
	grant
	Refresh string `json:"refresh_token,omitempty"` // the latest
	InBody  bool   `json:"in_body,omitempty"`
}

// A file holds a record. Its name and its key come from the credential that the
// user gave, so a new one starts afresh, and a copy of the state folder gives nothing away.
type file struct {
	path string
	seal cipher.AEAD
}

func newFile(dir string, identity []string) file {
	block, _ := aes.NewCipher(digest("token key", identity)) // neither fails with a key of this size
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return file{filepath.Join(dir, hex.EncodeToString(digest("token file", identity)[:16])), seal}
}

// lock keeps other processes from renewing, so that no refresh token is used twice.
func (f file) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(f.path + ".lock")
	_, err = lock.TryLockContext(ctx, 10*time.Millisecond)
	return func() { lock.Close() }, err
}

// read takes a damaged file for none: the user's own refresh token is then the only one to try.
func (f file) read() (r record, err error) {
	sealed, err := os.ReadFile(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if text, err := f.seal.Open(nil, nil, sealed, nil); err == nil {
		return r, json.Unmarshal(text, &r)
	}
	return r, nil
}

// write replaces the record in one step, which a kill or a power cut leaves done or undone.
func (f file) write(r record) error {
	text, err := json.Marshal(r) //nolint:gosec // it is sealed below
	if err != nil {
		return err
	}
	next, err := os.OpenFile(f.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = next.Write(f.seal.Seal(nil, nil, text, nil))
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), f.path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = dir.Sync() // Windows cannot
		dir.Close()
	}
	return nil
}
