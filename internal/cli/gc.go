package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// paceCollector lets the heap grow by 20 MiB and a fifth of its size between
// collections, within GOMEMLIMIT. Go's default is to let it double, which collects
// too often for the sidecar or a small job, and takes too much memory for a job of a million items.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		setAllowance([]metrics.Sample{{Name: "/gc/heap/live:bytes"}})
	}
})

// setAllowance runs again after each collection.
func setAllowance(live []metrics.Sample) {
	metrics.Read(live)
	debug.SetGCPercent(20 + int(100*20<<20/max(live[0].Value.Uint64(), 4<<20)))
	runtime.AddCleanup(new(*byte), setAllowance, live)
}
