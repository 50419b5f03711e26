//go:build !linux

package filestore

func (f *file) stat() (size int64, same bool) { return f.statPath() }
