package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// paceCollector lets the heap grow by 24 MiB and a third of its size between
// collections, until undo. Go's default is to let it double, which collects
// too often for a small job, and takes too much memory for one of a million items.
func paceCollector() (undo func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	// The runtime has no setting for a fixed allowance. This counts as heap, but is never touched and so takes no memory.
	ballast := make([]byte, 72<<20)
	percent := debug.SetGCPercent(33)
	return func() {
		debug.SetGCPercent(percent)
		runtime.KeepAlive(ballast)
	}
}
