package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// paceCollector lets the heap grow by 20 MiB and a fifth of its size between
// collections, until undo. Go's default is to let it double, which collects
// too often for the sidecar or a small job, and takes too much memory for a job of a million items.
func paceCollector() (undo func()) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" { // the allowance below would count against a limit
		return func() {}
	}
	// The runtime has no setting for a fixed allowance. This counts as heap, but is never touched and so takes no memory.
	ballast := make([]byte, 100<<20)
	percent := debug.SetGCPercent(20)
	return func() {
		debug.SetGCPercent(percent)
		runtime.KeepAlive(ballast)
	}
}
