package filestore

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// stat is [file.statPath], but leaves out the file's times. Once those have been
// asked for, Linux journals new ones at the next write and read, which takes
// longer than all the rest of an update.
func (f *file) stat() (size int64, same bool) {
	const wanted = unix.STATX_INO | unix.STATX_SIZE
	var now unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, f.path, 0, wanted, &now)
	opened := f.id.Sys().(*syscall.Stat_t)
	device := uint64(opened.Dev) //nolint:unconvert // it has 32 bits on MIPS
	if err == nil && now.Mask&wanted == wanted && now.Ino == opened.Ino && unix.Mkdev(now.Dev_major, now.Dev_minor) == device {
		return int64(now.Size), true
	}
	return f.statPath() // old kernels and some sandboxes have no statx
}
