//go:build unix && !aix && !solaris

package filestore

import (
	"errors"
	"os"
	"syscall"
)

// lockFile locks the descriptor that holds the data. Locking libraries open a
// file of their own for each lock, which takes longer than the whole update.
func lockFile(f *os.File) (bool, error) {
	err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR) {
		return false, nil
	}
	return err == nil, err
}

func unlockFile(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }
