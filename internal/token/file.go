package token

import (
	"bytes"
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

	"github.com/heed/heed/internal/atomicfile"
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

func (f file) write(r record) error {
	text, err := json.Marshal(r) //nolint:gosec // it is sealed below
	if err != nil {
		return err
	}
	return atomicfile.Write(f.path, bytes.NewReader(f.seal.Seal(nil, nil, text, nil)))
}
