//go:build !windows && (!unix || aix || solaris)

package filestore

import (
	"errors"
	"os"
)

// These systems have no flock. The other stores work on them.

func lockFile(*os.File) (bool, error) { return false, errors.ErrUnsupported }

func unlockFile(*os.File) error { return errors.ErrUnsupported }
