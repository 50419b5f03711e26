package job

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrLockLost stops a run whose fleet-wide lock another host has, or may have, taken.
var ErrLockLost = errors.New("this run no longer holds the job's lock")

// A LockedError reports that the job is already running. Nothing was sent.
type LockedError struct {
	Name   string // the job
	Holder string // its process and host, when they are known
}

func (e *LockedError) Error() string {
	by := ""
	if e.Holder != "" {
		by = " (" + e.Holder + ")"
	}
	return fmt.Sprintf("%s is already running%s, so nothing was sent: wait for it to end", e.Name, by)
}

// An InputError reports input, settings or files that the job cannot start
// with. Nothing was sent.
type InputError struct {
	Line int // zero when no one item is at fault
	Err  error
}

func (e *InputError) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

// Unwrap returns the cause.
func (e *InputError) Unwrap() error { return e.Err }

func badInput(line int, format string, args ...any) error {
	return &InputError{Line: line, Err: fmt.Errorf(format, args...)}
}

// A StorageError reports that one of the job's files could not be written or
// read, most often because the disk is full. The job can be resumed.
type StorageError struct {
	Path string
	Err  error
}

func (e *StorageError) Error() string {
	return fmt.Sprintf("cannot use %s: %v: check the free space and the permissions there, then run the job again", e.Path, e.Err)
}

// Unwrap returns the cause.
func (e *StorageError) Unwrap() error { return e.Err }

// storageError returns nil for nil, and leaves the package's own errors as they are.
func storageError(path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*InputError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*StorageError](err); ok {
		return e
	}
	return &StorageError{Path: path, Err: withoutPath(err)}
}

// withoutPath is for messages that name the path themselves.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
